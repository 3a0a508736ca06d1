//! The hooks around one function's body.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, Block, Error, FnArg, ItemFn, ReturnType, Signature, Type, parse_quote};

use super::block::{prepend, replace, sole_future};
use super::moved::{Moved, take_variables};
use super::options::Options;
use crate::OFF;
use crate::sdk::{Sdk, Site, local};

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

fn check_ret(function: &ItemFn, ret: Span) -> syn::Result<()> {
    if matches!(&function.sig.output, ReturnType::Type(_, ty) if matches!(**ty, Type::Never(_))) {
        return Err(Error::new(ret, "this function never returns; remove `ret`"));
    }
    if function.attrs.iter().any(|attribute| attribute.path().is_ident("track_caller")) {
        let message = "`ret` runs the body in a closure, which `#[track_caller]` does not reach; \
                       remove one of them";
        return Err(Error::new(ret, message));
    }
    Ok(())
}

pub fn trace(function: &mut ItemFn, options: &Options, sdk: &Sdk) -> syn::Result<()> {
    check(&function.attrs, &function.sig)?;
    options.ret.map_or(Ok(()), |ret| check_ret(function, ret))?;
    let ItemFn { sig, block, .. } = function;
    let hooks = Hooks { options, sdk, place: sig.ident.span() };
    if OFF {
        keep_used(sig, block, options);
    } else if sig.asyncness.is_some() {
        let Moved { captured, body } = Moved::new(sig, block, options);
        // A function may well return a future, such as the handle of a task.
        let call = hooks.call(quote!(#[allow(clippy::async_yields_async)] async move #body));
        // A variable that was ever borrowed takes room in the future for as long as it is in
        // scope, even once moved. So those that `args` borrows go out of scope before the await.
        replace(block, quote!({ #(let #captured = #captured;)* #call }.await));
    } else if let Some(future) = sole_future(block) {
        let call = hooks.call(future.to_token_stream());
        replace(&mut future.block, quote!(#call.await));
    } else if let Some(ret) = options.ret {
        let Moved { body, .. } = Moved::new(sig, block, options);
        let (enter, guard) = (hooks.enter(), local("guard"));
        let (result, encoder) = (local("result"), local("encoder"));
        let capture = hooks.capture(&result, ret);
        let statements = quote! {
            #enter
            let #result = #sdk::call_once(move || #body);
            #guard.returned(|#encoder| { #capture });
            #result
        };
        replace(block, statements);
    } else {
        prepend(block, hooks.enter());
    }
    Ok(())
}

/// Keeps what only `args` reads from becoming unused. It does so in code that cannot be reached,
/// since a borrow under a mere `if false` would still keep a variable in a future.
fn keep_used(signature: &mut Signature, block: &mut Block, options: &Options) {
    if options.args.is_empty() {
        return;
    }
    for parameter in &mut signature.inputs {
        if let FnArg::Typed(parameter) = parameter
            && take_variables(&mut parameter.pat.clone()).iter().any(|it| options.mentions(&it.1))
        {
            parameter.attrs.push(parse_quote!(#[allow(unused_variables)]));
        }
    }
    let values = options.args.iter().map(|arg| &arg.value);
    let statement = quote! {
        if false {
            loop {}
            #[allow(unreachable_code)]
            let _ = (#(&(#values),)*);
        }
    };
    prepend(block, statement);
}

struct Hooks<'a> {
    options: &'a Options,
    sdk: &'a Sdk,
    place: Span,
}

impl Hooks<'_> {
    /// A statement that opens a call until the end of its block.
    fn enter(&self) -> TokenStream {
        let (sdk, site, guard) = (self.sdk, self.site(false), local("guard"));
        match self.args() {
            Some(args) => quote!(let #guard = #sdk::enter_with(#site, #args);),
            None => quote!(let #guard = #sdk::enter(#site);),
        }
    }

    /// An expression: a future that records the polls of `future`.
    fn call(&self, future: TokenStream) -> TokenStream {
        let (sdk, site) = (self.sdk, self.site(true));
        let call = match self.args() {
            Some(args) => quote!(#sdk::Call::begin_with(#site, #args)),
            None => quote!(#sdk::Call::begin(#site)),
        };
        let Some(ret) = self.options.ret else { return quote!(#call.run(#future)) };
        let (result, encoder) = (local("result"), local("encoder"));
        let capture = self.capture(quote!(*#result), ret);
        quote!(#call.run_with(#future, |#result, #encoder| { #capture }))
    }

    fn site(&self, is_async: bool) -> TokenStream {
        self.sdk.site(Site {
            name: self.options.name.as_ref(),
            place: self.place,
            args: self.options.args.iter().map(|arg| arg.name.to_string()).collect(),
            has_retval: self.options.ret.is_some(),
            is_async,
            is_scope: false,
        })
    }

    /// A closure that encodes the captured arguments, if there are any.
    fn args(&self) -> Option<TokenStream> {
        let (args, encoder) = (&self.options.args, local("encoder"));
        let captures = args.iter().map(|arg| self.capture(&arg.value, arg.value.span()));
        (!args.is_empty()).then(|| quote!(|#encoder| { #(#captures)* }))
    }

    /// A statement that encodes `value`. If it has no `Debug`, the error points at `blame`.
    fn capture(&self, value: impl ToTokens, blame: Span) -> TokenStream {
        let (sdk, encoder, it) = (self.sdk, local("encoder"), local("value"));
        let mut blamed = it.clone();
        blamed.set_span(it.span().located_at(blame));
        let debug = quote_spanned!(blamed.span()=> &#blamed);
        quote! {
            match &(#value) {
                #it => match #sdk::Probe(#it).scalar().or(#sdk::Probe(#it).byte_slice()) {
                    ::core::option::Option::Some(#it) => #encoder.value(#it),
                    ::core::option::Option::None => #encoder.debug(#debug),
                }
            }
        }
    }
}
