//! Chooses how a function is traced, and rewrites its body.
//!
//! The output must hold no `#[allow]`, which is an error in a crate that forbids the lint.

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use syn::{Attribute, Block, Error, Expr, ItemFn, ReturnType, Signature, Stmt, Type, parse_quote};

use super::block::{guard_with, prepend, replace};
use super::hooks::Hooks;
use super::moved::{Moved, fix_result_type};
use super::options::Options;
use super::returned::{Returned, future_output, sole_async_block};
use super::{awaits, wrapped};
use crate::OFF;
use crate::sdk::{Sdk, local, local_at};

/// Fails for a function that cannot call a hook.
pub fn check(attributes: &[Attribute], signature: &Signature) -> syn::Result<()> {
    if let Some(token) = signature.constness {
        let message = "a `const fn` cannot be traced; remove `const` or `#[traced]`";
        return Err(Error::new(token.span, message));
    }
    let is_naked = |attribute: &&Attribute| {
        attribute.path().is_ident("unsafe")
            && attribute.parse_args::<Ident>().is_ok_and(|name| name == "naked")
    };
    match attributes.iter().find(is_naked) {
        Some(naked) => Err(Error::new_spanned(naked, "a naked function cannot be traced")),
        None => Ok(()),
    }
}

fn tracks_caller(function: &ItemFn) -> bool {
    function.attrs.iter().any(|attribute| attribute.path().is_ident("track_caller"))
}

/// Fails if `option`, which needs the function's result, cannot get it.
fn check_result(function: &ItemFn, option: &str, span: Span) -> syn::Result<()> {
    if matches!(&function.sig.output, ReturnType::Type(_, ty) if matches!(**ty, Type::Never(_))) {
        return Err(Error::new(span, format!("this function never returns; remove `{option}`")));
    }
    if tracks_caller(function) {
        let message = format!(
            "`{option}` runs the body in a closure, which `#[track_caller]` does not reach; \
             remove one of them"
        );
        return Err(Error::new(span, message));
    }
    Ok(())
}

pub fn trace(function: &mut ItemFn, options: &Options, sdk: &Sdk) -> syn::Result<()> {
    check(&function.attrs, &function.sig)?;
    options.result().map_or(Ok(()), |(option, span)| check_result(function, option, span))?;
    let is_async = function.sig.asyncness.is_some();
    let is_async_block = !is_async && sole_async_block(&mut function.block).is_some();
    let returned = if is_async || is_async_block { None } else { returned(function, options)? };
    let hooks = Hooks { options, sdk, place: function.sig.ident.span() };
    if OFF {
        keep_used(&mut function.block, options);
        return Ok(());
    }
    if is_async {
        trace_async_fn(function, &hooks);
    } else if is_async_block {
        trace_async_block(function, &hooks);
    } else if let Some(returned) = returned {
        trace_returned_future(function, returned, &hooks);
    } else {
        trace_plain(function, &hooks);
    }
    if function.sig.ident == "main" && function.sig.inputs.is_empty() {
        prepend(&mut function.block, quote!(#sdk::before_main(::core::module_path!());));
    }
    Ok(())
}

/// The kind of future that `function` returns, if it is to be traced by that future's polls.
fn returned(function: &ItemFn, options: &Options) -> syn::Result<Option<Returned>> {
    if let Some(span) = options.future {
        check_result(function, "future", span)?;
        return Ok(Some(Returned::declared(&function.sig.output)));
    }
    let inferred = Returned::inferred(&function.sig.output, &function.block);
    // `ret` records the result of a future, so it has to be sure that there is one.
    let is_unsure = inferred == Some(Returned::PerhapsBoxed) && options.result().is_some();
    Ok(inferred.filter(|_| !is_unsure && !tracks_caller(function)))
}

fn trace_plain(ItemFn { sig, block, .. }: &mut ItemFn, hooks: &Hooks) {
    let (enter, sdk, guard) = (hooks.enter(), hooks.sdk, local("guard"));
    let (result, encoder) = (local("result"), local("encoder"));
    let Some(inspect) = hooks.inspect(&result) else { return guard_with(block, &guard, &enter) };
    let Moved { body, .. } = Moved::new(sig, block, hooks.options);
    let statements = quote! {
        let #guard = #enter;
        let #result = #sdk::call_once(move || { #body });
        #guard.returned(|#encoder| { #inspect });
        #result
    };
    replace(block, statements);
}

fn trace_async_fn(function: &mut ItemFn, hooks: &Hooks) {
    let ItemFn { attrs, block, .. } = function;
    if hook_awaits(block, attrs, &hooks.begin(), hooks) {
        return;
    }
    if wrapped::may_drop_async(function, hooks.options) {
        wrapped::as_returned_future(function, hooks);
    } else {
        wrapped::as_inner_block(function, hooks);
    }
}

/// For a function whose body is one async block. The call begins at that block's first poll.
fn trace_async_block(ItemFn { attrs, sig, block, .. }: &mut ItemFn, hooks: &Hooks) {
    let saved = local("saved");
    // The block must not capture more than it does untraced, so arguments are read outside it.
    let save = hooks.save_args();
    let begin = if save.is_some() { quote!(#saved.begin()) } else { hooks.begin() };
    let Some(expr) = sole_async_block(block) else { return };
    let Expr::Async(body) = expr else { return };
    if !hook_awaits(&mut body.block, attrs, &begin, hooks) {
        if let Some(output) = future_output(&sig.output) {
            prepend(&mut body.block, fix_result_type(&output));
        }
        prepend(&mut body.block, wrapped::spare_await(None));
        let capture = body.capture.map(|_| quote!(move));
        *expr = Expr::Verbatim(wrapped::future(capture, None, &begin, &*body, hooks));
    }
    if let Some(save) = save {
        prepend(block, quote!(let #saved = #save;));
    }
}

/// Traces `block` at its awaits, if all can be found and its result is not wanted.
fn hook_awaits(block: &mut Block, attrs: &[Attribute], begin: &TokenStream, hooks: &Hooks) -> bool {
    let Some(hooked) = awaits::hook(block, attrs).filter(|_| hooks.options.result().is_none())
    else {
        return false;
    };
    *block = hooked;
    guard_with(block, &local("call"), begin);
    true
}

/// The function's body is recorded as the call's first poll, and the returned future's polls follow
/// it.
fn trace_returned_future(function: &mut ItemFn, returned: Returned, hooks: &Hooks) {
    let ItemFn { attrs, sig, block, .. } = function;
    let is_deferred = returned == Returned::Opaque && defer_last_async_block(block);
    // The hooks would keep a small function from being inlined, and its future would then be
    // returned on the caller's stack.
    if is_deferred && !attrs.iter().any(|attribute| attribute.path().is_ident("inline")) {
        attrs.push(parse_quote!(#[inline]));
    }
    let Moved { body, .. } = Moved::new(sig, block, hooks.options);
    let (sdk, begin, call, future) = (hooks.sdk, hooks.begin(), local("call"), local("future"));
    let retval = match hooks.retval() {
        Some(retval) => quote!(::core::option::Option::Some(#retval)),
        None => quote!(::core::option::Option::None),
    };
    let result = match returned {
        Returned::Opaque => {
            // With no hook after it, the optimiser can build the future in its final place.
            let build = is_deferred.then(|| quote!(let #future = #sdk::call_once(#future);));
            quote!(let #call = #call.suspend(); #build #call.run_with(#future, #retval))
        }
        Returned::Boxed => {
            let future = local_at("future", hooks.options.future.unwrap_or(hooks.place));
            quote!(#call.continue_in_box(#future, #retval))
        }
        Returned::PerhapsBoxed => quote!(#sdk::IfBoxed::of(&#future).continue_in(#call, #future)),
    };
    let statements = quote! {
        let #call = #begin;
        let #future = #sdk::call_once(move || { #body });
        #result
    };
    replace(block, statements);
}

/// If `block` ends in `async move { .. }`, makes it return a closure that builds that future
/// instead. No other `return` can have the future's type, so none needs the same change.
fn defer_last_async_block(block: &mut Block) -> bool {
    let Some(Stmt::Expr(last, None)) = block.stmts.last_mut() else { return false };
    let is_async_move = matches!(last, Expr::Async(future) if future.capture.is_some());
    if is_async_move {
        *last = parse_quote!(move || #last);
    }
    is_async_move
}

/// Keeps variables that only `args` reads from becoming unused. The loop keeps the borrows from
/// reaching an await, where they would make the future larger.
fn keep_used(block: &mut Block, options: &Options) {
    if !options.args.is_empty() {
        let values = options.args.iter().map(|arg| &arg.value);
        prepend(block, quote!(if false { let _ = (#(&(#values),)*); loop {} }));
    }
}
