//! `#[traced]`.
//!
//! On an impl block, a trait or a module, it only adds an attribute to each member. That attribute
//! comes last, so a member's own `#[traced]`, under whatever name or `cfg_attr`, runs first and
//! removes it.

mod awaits;
mod block;
mod fragments;
mod function;
mod hooks;
mod moved;
mod options;
mod returned;
mod wrapped;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::visit_mut::VisitMut;
use syn::{Attribute, Error, ImplItem, Item, TraitItem, TraitItemFn, parse_quote};

use crate::sdk::Sdk;
use fragments::Ungroup;
use options::Options;

pub fn expand(options: TokenStream, tokens: TokenStream) -> syn::Result<TokenStream> {
    let mut options = Options::parse(options)?;
    let mut item: Item = syn::parse2(tokens.clone())?;
    Ungroup.visit_item_mut(&mut item);
    let handed_down = attributes(&mut item).map(take_handed_down).transpose()?.flatten();
    if options.skip {
        return Ok(item.into_token_stream());
    }
    let sdk = options.sdk.take().or(handed_down).unwrap_or_default();
    if let Item::Fn(function) = &mut item {
        let documented = function.sig.asyncness.map(|_| function.clone());
        function::trace(function, &options, &sdk)?;
        // Tracing may turn an `async fn` into one that returns a future, which rustdoc must not show.
        if let Some(documented) = documented.filter(|_| function.sig.asyncness.is_none()) {
            return Ok(quote!(#[cfg(doc)] #documented #[cfg(not(doc))] #function));
        }
        return Ok(item.into_token_stream());
    }
    let Some(members) = members(&mut item) else {
        let message = match syn::parse2::<TraitItemFn>(tokens) {
            Ok(_) => "a function without a body cannot be traced; trace its implementations",
            Err(_) => "`#[traced]` goes on a function, an impl block, a trait or an inline module",
        };
        return Err(Error::new_spanned(item, message));
    };
    options.refuse_function_options("describes one function; put it on that function")?;
    let path = &sdk.0;
    for attributes in members {
        attributes.push(parse_quote!(#[#sdk::traced(crate = #path)]));
    }
    Ok(item.into_token_stream())
}

/// The attributes of an item that is of a kind that can be traced.
fn attributes(item: &mut Item) -> Option<&mut Vec<Attribute>> {
    match item {
        Item::Fn(item) => Some(&mut item.attrs),
        Item::Impl(item) => Some(&mut item.attrs),
        Item::Trait(item) => Some(&mut item.attrs),
        Item::Mod(item) if item.content.is_some() => Some(&mut item.attrs),
        _ => None,
    }
}

/// The attributes of each member that can be traced, if `item` has members.
fn members(item: &mut Item) -> Option<Vec<&mut Vec<Attribute>>> {
    let can_trace = |attrs: &[Attribute], sig: &_| function::check(attrs, sig).is_ok();
    Some(match item {
        Item::Impl(item) => (item.items.iter_mut())
            .filter_map(|member| match member {
                ImplItem::Fn(f) if can_trace(&f.attrs, &f.sig) => Some(&mut f.attrs),
                _ => None,
            })
            .collect(),
        Item::Trait(item) => (item.items.iter_mut())
            .filter_map(|member| match member {
                TraitItem::Fn(f) if f.default.is_some() && can_trace(&f.attrs, &f.sig) => {
                    Some(&mut f.attrs)
                }
                _ => None,
            })
            .collect(),
        Item::Mod(item) => (item.content.as_mut()?.1.iter_mut())
            .filter(|member| !matches!(member, Item::Fn(f) if !can_trace(&f.attrs, &f.sig)))
            .filter_map(attributes)
            .collect(),
        _ => return None,
    })
}

/// Removes the attribute that the enclosing item's `#[traced]` added, and returns its SDK path.
fn take_handed_down(attributes: &mut Vec<Attribute>) -> syn::Result<Option<Sdk>> {
    let is_ours = |attribute: &Attribute| {
        let path = attribute.path().segments.iter().rev().take(2);
        path.map(|segment| &segment.ident).eq(["traced", "__private"].iter())
    };
    let Some(index) = attributes.iter().position(is_ours) else { return Ok(None) };
    Ok(Options::parse(attributes.remove(index).meta.require_list()?.tokens.clone())?.sdk)
}
