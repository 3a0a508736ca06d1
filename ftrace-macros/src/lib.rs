//! The procedural macros of `ftrace-sdk`, which re-exports and documents them.
//!
//! They emit a static and thin calls; the logic lives in the SDK.

#![forbid(unsafe_code)]

mod event;
mod names;
mod printk;
mod scope;
mod sdk;
mod traced;

use proc_macro::TokenStream;

/// Whether the macros only check their input, and record nothing.
const OFF: bool = cfg!(feature = "off");

#[allow(missing_docs, reason = "rustdoc would append this to the SDK's text")]
#[proc_macro_attribute]
pub fn traced(options: TokenStream, item: TokenStream) -> TokenStream {
    let item = proc_macro2::TokenStream::from(item);
    // On an error the item is still emitted, so that its callers do not fail as well.
    traced::expand(options.into(), item.clone())
        .unwrap_or_else(|error| error.into_compile_error().into_iter().chain(item).collect())
        .into()
}

#[allow(missing_docs, reason = "rustdoc would append this to the SDK's text")]
#[proc_macro_derive(Event, attributes(event))]
pub fn event(item: TokenStream) -> TokenStream {
    expand(item, event::expand)
}

/// Implements `trace_printk!`. The input is the SDK's path, a comma, and the user's input.
#[doc(hidden)]
#[proc_macro]
pub fn printk(input: TokenStream) -> TokenStream {
    expand(input, printk::expand)
}

/// Implements `trace_scope!`. The input is the SDK's path, a comma, and the name.
#[doc(hidden)]
#[proc_macro]
pub fn scope(input: TokenStream) -> TokenStream {
    expand(input, scope::expand)
}

fn expand<T: syn::parse::Parse>(
    input: TokenStream,
    with: fn(T) -> syn::Result<proc_macro2::TokenStream>,
) -> TokenStream {
    syn::parse(input).and_then(with).unwrap_or_else(syn::Error::into_compile_error).into()
}
