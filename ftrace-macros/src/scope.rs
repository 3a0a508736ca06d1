//! `trace_scope!`: a site for the rest of a block.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::{Parse, ParseStream};
use syn::{LitStr, Token};

use crate::sdk::{Sdk, Site, local};
use crate::{OFF, names};

pub struct Input {
    sdk: Sdk,
    name: LitStr,
}

impl Parse for Input {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let sdk = input.parse()?;
        input.parse::<Token![,]>()?;
        Ok(Self { sdk, name: input.parse()? })
    }
}

pub fn expand(Input { sdk, name }: Input) -> syn::Result<TokenStream> {
    names::check_site(&name)?;
    if OFF {
        return Ok(TokenStream::new());
    }
    let site = sdk.site(Site {
        name: Some(&name),
        place: name.span(),
        args: Vec::new(),
        has_retval: false,
        is_async: false,
        is_root: false,
        by: None,
        is_scope: true,
    });
    let guard = local("scope");
    Ok(quote!(let #guard = #sdk::enter(#site);))
}
