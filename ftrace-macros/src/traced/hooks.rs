//! The calls into the SDK that a traced function makes.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;

use super::options::Options;
use crate::sdk::{Sdk, Site, local, local_at};

pub struct Hooks<'a> {
    pub options: &'a Options,
    pub sdk: &'a Sdk,
    /// The function's name, which gives the site its file and line.
    pub place: Span,
}

impl Hooks<'_> {
    /// An expression that begins a plain call.
    pub fn enter(&self) -> TokenStream {
        let (sdk, site) = (self.sdk, self.site(false));
        match self.args() {
            Some(args) => quote!(#sdk::enter_with(#site, #args)),
            None => quote!(#sdk::enter(#site)),
        }
    }

    /// An expression that begins an async call and its first poll.
    pub fn begin(&self) -> TokenStream {
        let (sdk, site) = (self.sdk, self.site(true));
        match self.args() {
            Some(args) => quote!(#sdk::AsyncGuard::begin_with(#site, #args)),
            None => quote!(#sdk::AsyncGuard::begin(#site)),
        }
    }

    /// An expression that saves the captured arguments, if any, for a call that begins later.
    pub fn save_args(&self) -> Option<TokenStream> {
        let (sdk, args, site) = (self.sdk, self.args()?, self.site(true));
        Some(quote!(#sdk::SavedArgs::new(#site, #args)))
    }

    /// A closure that judges and encodes a future's result, if the site looks at that.
    pub fn retval(&self) -> Option<TokenStream> {
        let (result, encoder) = (local("result"), local("encoder"));
        let inspect = self.inspect(quote!(*#result))?;
        Some(quote!(|#result, #encoder| { #inspect }))
    }

    /// Statements that give the verdict on `result`, and encode it if `encoder` is `Some`.
    pub fn inspect(&self, result: impl ToTokens) -> Option<TokenStream> {
        let (sdk, encoder, error) = (self.sdk, local("encoder"), local("error"));
        let error_of = self.options.err.map(|span| {
            let result = quote_spanned!(local_at("result", span).span()=> &(#result));
            quote!(#sdk::Fallible::error(#result))
        });
        let has_failed = error_of.as_ref().map_or(quote!(false), |error| quote!(#error.is_some()));
        let (capture, is_captured) = match (self.options.ret, error_of) {
            (Some(ret), _) => (self.capture(&result, ret), quote!(true)),
            (None, error_of) => {
                let (error_of, record) =
                    (error_of?, quote!(#sdk::ByDisplay::new(#error).record(#encoder)));
                (
                    quote!(if let ::core::option::Option::Some(#error) = #error_of { #record; }),
                    has_failed.clone(),
                )
            }
        };
        Some(quote! {
            if let ::core::option::Option::Some(#encoder) = #encoder { #capture }
            #sdk::Verdict { has_failed: #has_failed, is_captured: #is_captured }
        })
    }

    /// A statement that encodes `value`. If it has no `Debug`, the error points at `blame`.
    pub fn capture(&self, value: impl ToTokens, blame: Span) -> TokenStream {
        let (sdk, encoder, it) = (self.sdk, local("encoder"), local("value"));
        let blamed = local_at("value", blame);
        let debug = quote_spanned!(blamed.span()=> &#blamed);
        quote! {
            match &(#value) {
                #it => match #sdk::ByType(#it).scalar().or(#sdk::ByType(#it).byte_slice()) {
                    ::core::option::Option::Some(#it) => #encoder.value(#it),
                    ::core::option::Option::None => #sdk::ByType(#it).debug(#debug, #encoder),
                }
            }
        }
    }

    fn site(&self, is_async: bool) -> TokenStream {
        self.sdk.site(Site {
            name: self.options.name.as_ref(),
            place: self.place,
            args: self.options.args.iter().map(|arg| arg.name.to_string()).collect(),
            has_retval: self.options.result().is_some(),
            is_async,
            is_root: self.options.root,
            by: self.options.by,
            is_scope: false,
        })
    }

    /// A closure that encodes the captured arguments, if there are any.
    fn args(&self) -> Option<TokenStream> {
        let (args, encoder) = (&self.options.args, local("encoder"));
        let captures = args.iter().map(|arg| self.capture(&arg.value, arg.value.span()));
        (!args.is_empty()).then(|| quote!(|#encoder| { #(#captures)* }))
    }
}
