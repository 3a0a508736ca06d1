//! The SDK's path in the user's crate, and the statics that the macros register with it.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::{Parse, ParseStream};
use syn::{LitStr, Path, parse_quote};

/// The SDK's path. As tokens, it is the module that holds what macros call.
#[derive(Clone)]
pub struct Sdk(pub Path);

impl Default for Sdk {
    fn default() -> Self {
        Self(parse_quote!(::ftrace_sdk))
    }
}

impl Parse for Sdk {
    /// A path, bare or in quotes.
    fn parse(input: ParseStream) -> syn::Result<Self> {
        match input.parse::<Option<LitStr>>()? {
            Some(quoted) => quoted.parse_with(Path::parse_mod_style).map(Self),
            None => Path::parse_mod_style(input).map(Self),
        }
    }
}

impl ToTokens for Sdk {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let path = &self.0;
        tokens.extend(quote!(#path::__private));
    }
}

/// The description of a site.
pub struct Site<'a> {
    pub name: Option<&'a LitStr>,
    /// The span whose file and line the site gets.
    pub place: Span,
    pub args: Vec<String>,
    pub has_retval: bool,
    pub is_async: bool,
    pub is_root: bool,
    /// The index in `args` of the value that splits its requests.
    pub by: Option<u8>,
    /// Whether it stands for a part of its function, not the whole.
    pub is_scope: bool,
}

impl Sdk {
    /// An expression: a reference to a new static that the linker gathers into `slice`.
    pub fn linked(&self, slice: TokenStream, ty: TokenStream, value: TokenStream) -> TokenStream {
        // This is what linkme's attribute expands to, less a type check. That check comes with
        // `#[allow]`s of Clippy's lints, which are errors in a crate that forbids them.
        quote!({
            #self::#slice! {
                #![linkme_macro = #self::#slice]
                static __FTRACE: #self::#ty = #value;
            }
            &__FTRACE
        })
    }

    /// An expression: a reference to a new site.
    pub fn site(
        &self,
        Site { name, place, args, has_retval, is_async, is_root, by, is_scope }: Site,
    ) -> TokenStream {
        let (item, path) = nested_item();
        let (item, name) = match name {
            Some(name) if is_scope => (None, quote!(Given(#name))),
            Some(name) => (Some(item), quote!(Renamed(#name, #path))),
            None => (Some(item), quote!(Nested(#path))),
        };
        let by = by.map_or(quote!(None), |index| quote!(Some(#index)));
        let place = quote_spanned!(place=> file: ::core::file!(), line: ::core::line!());
        let value = quote!(#self::Site::new(#self::Info {
            name: #self::Name::#name,
            module: ::core::module_path!(),
            #place,
            address: 0,
            args: &[#(#args),*],
            has_retval: #has_retval,
            is_async: #is_async,
            is_root: #is_root,
            by: ::core::option::Option::#by,
        }));
        let site = self.linked(quote!(SITES), quote!(Site), value);
        quote!({ #item #site })
    }
}

/// Declares a type, and gives an expression: a function that returns that type's path, and so the
/// path of the function around it. A type is quicker to compile than a function of our own.
pub fn nested_item() -> (TokenStream, TokenStream) {
    (
        quote!(
            struct __FtraceItem;
        ),
        quote!(::core::any::type_name::<__FtraceItem>),
    )
}

/// A variable that the user's code cannot see. The prefix keeps it clear of their constants,
/// which hygiene does not hide.
pub fn local(name: impl std::fmt::Display) -> Ident {
    Ident::new(&format!("__ftrace_{name}"), Span::mixed_site())
}

/// As [`local`], for a use of the variable whose errors are to point at `place`.
pub fn local_at(name: &str, place: Span) -> Ident {
    let mut variable = local(name);
    variable.set_span(variable.span().located_at(place));
    variable
}
