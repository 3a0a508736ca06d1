//! Wraps an async body in a second future, which sees its polls. This is for a body whose awaits
//! cannot all be hooked, or whose result is wanted.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{ItemFn, ReturnType, Type, parse_quote};

use super::awaits::{await_in_call, is_known_attribute};
use super::block::replace;
use super::hooks::Hooks;
use super::moved::{Moved, forget_parameters, reads_a_pattern};
use super::options::Options;
use crate::sdk::local;

/// An expression: a future whose first poll runs `first`, begins the call and builds `body`.
/// `capture` is `move` or nothing.
pub fn future(
    capture: Option<TokenStream>,
    first: Option<TokenStream>,
    begin: &TokenStream,
    body: impl ToTokens,
    hooks: &Hooks,
) -> TokenStream {
    let (sdk, call) = (hooks.sdk, local("call"));
    let start = quote!(#capture |#call| {
        #first
        *#call = ::core::option::Option::Some(#begin);
        #body
    });
    match hooks.retval() {
        Some(retval) => quote!(#sdk::Wrapped::capturing(#start, #retval)),
        None => quote!(#sdk::Wrapped::new(#start)),
    }
}

/// A statement for the start of an async body. It never runs, and only changes the future's layout.
///
/// With only one await, the compiler puts the awaited future between the captures and the state. The
/// optimiser then misses that it is still uninitialised when the new future is moved, and copies all
/// of it over the stack.
pub fn spare_await(before: Option<TokenStream>) -> TokenStream {
    quote!(if false { #before ::core::future::ready(false).await; loop {} })
}

/// Whether the `async fn` means the same as a plain function that returns its future.
///
/// An attribute macro that is still to run may need the `async`. `Output = !` is not stable. And a
/// plain function would drop what a parameter's pattern leaves unbound as soon as it returns.
pub fn may_drop_async(ItemFn { attrs, sig, .. }: &ItemFn, options: &Options) -> bool {
    attrs.iter().all(is_known_attribute)
        && sig.abi.is_none()
        && !matches!(&sig.output, ReturnType::Type(_, ty) if matches!(**ty, Type::Never(_)))
        && !reads_a_pattern(sig, options)
}

/// Makes the `async fn` a plain function that returns the wrapper.
pub fn as_returned_future(ItemFn { attrs, sig, block, .. }: &mut ItemFn, hooks: &Hooks) {
    let Moved { body, .. } = Moved::new(sig, block, hooks.options);
    // A closure drops its captures in the order in which it first uses them, which must be that of
    // the parameters.
    let forget = forget_parameters(sig);
    let first = quote!(if false { #forget loop {} });
    let spare_await = spare_await(None);
    let body = quote!(async move { #spare_await #body });
    replace(block, future(Some(quote!(move)), Some(first), &hooks.begin(), body, hooks));

    let output = match &sig.output {
        ReturnType::Type(_, ty) => ty.to_token_stream(),
        ReturnType::Default => quote!(()),
    };
    // This `impl` is of the edition 2024, so it captures every lifetime, as an `async fn` does.
    (sig.asyncness, sig.output) =
        (None, parse_quote!(-> impl ::core::future::Future<Output = #output>));
    // Unless it is inlined, the whole future is returned on the caller's stack.
    if !attrs.iter().any(|attribute| attribute.path().is_ident("inline")) {
        attrs.push(parse_quote!(#[inline]));
    }
}

/// Keeps the `async fn`, and has it await its body as an async block. This takes twice as much of
/// the recursion limit as the untraced function.
pub fn as_inner_block(ItemFn { sig, block, .. }: &mut ItemFn, hooks: &Hooks) {
    let Moved { captured, body } = Moved::new(sig, block, hooks.options);
    let (begin, call, future) = (hooks.begin(), local("call"), local("future"));
    let awaiting = await_in_call(hooks.retval(), Default::default());
    // The body is built in the variable in which it is polled, as each move of it would take its
    // size of stack. With no hook before it, the arguments too move there directly.
    let build = if hooks.options.args.is_empty() {
        quote!(let mut #future = async move { #body }; #call = #begin;)
    } else {
        // A variable that was ever borrowed takes room in a future for as long as it is in scope,
        // even once moved. So those that `args` borrows go out of scope before the await.
        let captured = quote!(#(let mut #captured = #captured;)*);
        quote!(let mut #future = { #captured #call = #begin; async move { #body } };)
    };
    let spare_await = spare_await(Some(forget_parameters(sig)));
    let statements = quote! {
        #spare_await
        let mut #call;
        #build
        #awaiting
    };
    replace(block, statements);
}
