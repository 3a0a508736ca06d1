//! `#[derive(Event)]`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Attribute, Data, DeriveInput, Error, Fields, GenericParam, Lifetime, LitStr, Type};

use crate::printk::format::{self, ArgumentRef, Count, Piece, Placeholder};
use crate::sdk::Sdk;
use crate::{OFF, names};

const MAX_FIELDS: usize = 32;

#[derive(Default)]
struct Options {
    system: Option<LitStr>,
    name: Option<LitStr>,
    print: Option<LitStr>,
    sdk: Option<Sdk>,
}

struct Field {
    name: Ident,
    /// With `'static` for each lifetime, as a static cannot name the struct's own.
    ty: Type,
}

pub fn expand(item: DeriveInput) -> syn::Result<TokenStream> {
    let Options { system, name, print, sdk } = options(&item.attrs)?;
    let (sdk, fields, ident) = (sdk.unwrap_or_default(), fields(&item)?, &item.ident);
    let name = name.unwrap_or_else(|| {
        LitStr::new(&names::snake_case(&ident.unraw().to_string()), ident.span())
    });
    let system = system.map_or_else(crate_name, Ok)?;
    names::check_segment(&name)?;
    names::check_segment(&system)?;
    if system.value() == "ftrace" {
        let message = "the system \"ftrace\" is the tracer's own; choose another";
        return Err(Error::new(system.span(), message));
    }

    let described = fields.iter().map(|Field { name, ty }| {
        let name = name.unraw().to_string();
        quote!(#sdk::Field { name: #name, kind: <#ty as #sdk::FieldType>::KIND })
    });
    let (check, print) = match print {
        Some(format) => {
            let numbered = numbered(&format, &fields, &sdk)?;
            (check(&format, &fields, &sdk), quote!(::core::option::Option::Some(#numbered)))
        }
        None => (TokenStream::new(), quote!(::core::option::Option::None)),
    };
    let point = quote!(#sdk::Tracepoint::new(#system, #name, &[#(#described),*], #print));
    let point = if OFF {
        quote!({ static __FTRACE: #sdk::Tracepoint = #point; &__FTRACE })
    } else {
        sdk.linked(quote!(EVENTS), quote!(Tracepoint), point)
    };
    let values = fields.iter().map(|Field { name, ty }| {
        let field = quote_spanned!(Span::call_site().located_at(ty.span())=> &self.#name);
        quote!(#sdk::FieldType::store(#field))
    });
    let (parameters, arguments, bounds) = item.generics.split_for_impl();
    Ok(quote! {
        #check

        #[automatically_derived]
        impl #parameters #sdk::Event for #ident #arguments #bounds {
            #[inline(always)]
            fn tracepoint() -> &'static #sdk::Tracepoint #point

            #[inline]
            fn record(&self) {
                #sdk::record_event(<Self as #sdk::Event>::tracepoint(), &[#(#values),*]);
            }
        }
    })
}

fn options(attributes: &[Attribute]) -> syn::Result<Options> {
    let mut options = Options::default();
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("event")) {
        attribute.parse_nested_meta(|meta| {
            let key = meta.path.require_ident()?;
            let is_repeated = match key.to_string().as_str() {
                "system" => options.system.replace(meta.value()?.parse()?).is_some(),
                "name" => options.name.replace(meta.value()?.parse()?).is_some(),
                "print" => options.print.replace(meta.value()?.parse()?).is_some(),
                "crate" => options.sdk.replace(meta.value()?.parse()?).is_some(),
                _ => {
                    let message = "unknown option; there are `system`, `name`, `print` and `crate`";
                    return Err(meta.error(message));
                }
            };
            if is_repeated { Err(meta.error(format!("`{key}` is given twice"))) } else { Ok(()) }
        })?;
    }
    Ok(options)
}

fn crate_name() -> syn::Result<LitStr> {
    let span = Span::call_site();
    std::env::var("CARGO_CRATE_NAME").map(|name| LitStr::new(&name, span)).map_err(|_| {
        Error::new(span, "the crate's name is unknown; add `#[event(system = \"..\")]`")
    })
}

fn fields(item: &DeriveInput) -> syn::Result<Vec<Field>> {
    let fields = match &item.data {
        Data::Struct(data) if !matches!(data.fields, Fields::Unnamed(_)) => &data.fields,
        _ => return Err(Error::new(item.ident.span(), "an event is a struct with named fields")),
    };
    let mut parameters = item.generics.params.iter();
    if let Some(generic) = parameters.find(|it| !matches!(it, GenericParam::Lifetime(_))) {
        let message = "an event has one format, so only lifetimes can be its parameters";
        return Err(Error::new_spanned(generic, message));
    }
    if let Some(extra) = fields.iter().nth(MAX_FIELDS) {
        return Err(Error::new_spanned(extra, format!("at most {MAX_FIELDS} fields fit an event")));
    }
    let mut attributes = fields.iter().flat_map(|field| &field.attrs);
    if let Some(stray) = attributes.find(|attribute| attribute.path().is_ident("event")) {
        return Err(Error::new_spanned(stray, "`#[event(..)]` goes on the struct"));
    }
    let field = |field: &syn::Field| {
        let mut ty = field.ty.clone();
        MakeStatic.visit_type_mut(&mut ty);
        Some(Field { name: field.ident.clone()?, ty })
    };
    Ok(fields.iter().filter_map(field).collect())
}

/// A closure that returns `format` as readers apply it: with each field given by its number, and
/// each constant replaced by its text. A format that is not understood here comes out wrong, but
/// the compiler then rejects it in [`check`].
fn numbered(format: &LitStr, fields: &[Field], sdk: &Sdk) -> syn::Result<TokenStream> {
    // Each constant with the text before it, and the text since the last one.
    let (mut constants, mut numbered) = (Vec::new(), String::new());
    for piece in format::parse(&format.value()).unwrap_or_default() {
        let Placeholder { value, flags, width, precision, style } = match piece {
            Piece::Placeholder(placeholder) => placeholder,
            Piece::Text(text) => {
                numbered += &text;
                continue;
            }
        };
        let count = |prefix: &str, count: Option<Count>| match count {
            None => Ok(String::new()),
            Some(Count::Fixed(number)) => Ok(format!("{prefix}{number}")),
            Some(Count::From(_)) => {
                let message = "a field cannot be a width or a precision; write a number";
                Err(Error::new(format.span(), message))
            }
        };
        let specification =
            format!("{flags}{}{}{style}", count("", width)?, count(".", precision)?);
        let is_it = |field: &Field| value == ArgumentRef::Name(field.name.unraw().to_string());
        match (fields.iter().position(is_it), value) {
            (Some(index), _) => numbered += &format!("{{{index}:{specification}}}"),
            (None, ArgumentRef::Name(name)) => {
                let before = std::mem::take(&mut numbered);
                let constant = LitStr::new(&format!("{{{name}:{specification}}}"), format.span());
                constants.push(quote!((#before, ::core::format_args!(#constant))));
            }
            (None, ArgumentRef::Index(_)) => {}
        }
    }
    Ok(match &constants[..] {
        [] => quote!(|| #numbered),
        _ => quote!(|| #sdk::with_constants(&[#(#constants),*], #numbered)),
    })
}

/// An item in which the compiler checks `format` against the fields' types. It never runs.
fn check(format: &LitStr, fields: &[Field], sdk: &Sdk) -> TokenStream {
    let variables = fields.iter().map(|Field { name, ty }| {
        // The format can only see variables that have its own hygiene.
        let mut name = name.clone();
        name.set_span(format.span());
        quote! {
            let #name = #sdk::printed::<#ty>()?;
            let _ = &#name;
        }
    });
    quote! {
        const _: fn() -> ::core::option::Option<()> = || {
            #(#variables)*
            let _ = ::core::format_args!(#format);
            ::core::option::Option::None
        };
    }
}

struct MakeStatic;

impl VisitMut for MakeStatic {
    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        *lifetime = Lifetime::new("'static", Span::call_site().located_at(lifetime.span()));
    }
}
