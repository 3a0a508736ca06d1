//! A function's body as the body of an `async move` block or a `move` closure.
//!
//! By default such a block captures only what it uses, and drops that in a different order. One
//! without `move` does the same to what it consumes, and borrows the rest, so the future is not
//! `Send` unless they are `Sync`. So every parameter is moved in and bound again, in order, as the
//! compiler does for an `async fn`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, FnArg, Meta, Pat, PatIdent, PatType, ReturnType, Signature, Type, parse_quote};

use super::block::justify_braces;
use super::options::Options;
use crate::sdk::local;

pub struct Moved {
    /// The variables that `args` reads, but for any that an attribute might configure away.
    pub captured: Vec<Ident>,
    /// Statements, without braces.
    pub body: TokenStream,
}

impl Moved {
    /// Also simplifies the parameter patterns of `signature`, as far as the new body needs.
    pub fn new(signature: &mut Signature, block: &Block, options: &Options) -> Self {
        let mut captured = Vec::new();
        let parameters = signature.inputs.iter_mut().enumerate();
        let bindings: TokenStream = parameters
            .map(|(index, parameter)| match parameter {
                // `self` cannot be bound again. As a capture it is dropped last, as it would be
                // anyway.
                FnArg::Receiver(syn::Receiver { self_token, .. }) => quote!(let _ = &#self_token;),
                FnArg::Typed(parameter) => bind_again(parameter, index, options, &mut captured),
            })
            .collect();

        let mut block = block.clone();
        // The braces must keep the user's span, since their edition decides when temporaries are
        // dropped.
        justify_braces(&mut block);
        let output = match &signature.output {
            ReturnType::Type(_, ty) => (**ty).clone(),
            ReturnType::Default => parse_quote!(()),
        };
        if matches!(output, Type::Never(_)) {
            return Self { captured, body: quote!(#bindings #block) };
        }
        // With `return`, Clippy does not object to an async block that yields a future. With the
        // first arm, that `return` is not unreachable code after a block that diverges.
        let (hint, result) = (fix_result_type(&output), local("result"));
        let body = quote! {
            #bindings
            #hint
            return match ::core::option::Option::None {
                ::core::option::Option::Some(#result) => #result,
                ::core::option::Option::None => #block,
            };
        };
        Self { captured, body }
    }
}

fn bind_again(
    parameter: &mut PatType,
    index: usize,
    options: &Options,
    captured: &mut Vec<Ident>,
) -> TokenStream {
    // The lint may now fire on either binding, so neither can expect it.
    for attribute in &mut parameter.attrs {
        match &mut attribute.meta {
            Meta::List(list) if list.path.is_ident("expect") => list.path = parse_quote!(allow),
            _ => {}
        }
    }
    let attributes = &parameter.attrs;
    let attributes = quote!(#(#attributes)*);
    let mut plain = (*parameter.pat).clone();
    let variables = take_variables(&mut plain);

    let is_variable = is_variable(&plain);
    if !is_variable && !variables.iter().any(|(_, name)| options.mentions(name)) {
        // Move the whole value, so that the parts that the pattern ignores keep their drop order.
        let whole = local(format_args!("arg{index}"));
        let pattern = std::mem::replace(&mut *parameter.pat, parse_quote!(#whole));
        return quote! {
            #attributes let mut #whole = #whole;
            #attributes let #pattern = #whole;
        };
    }
    if let Pat::Ident(PatIdent { ident: name, .. }) = &mut plain
        && is_variable
        && name.to_string().strip_prefix('_').is_some_and(|rest| !rest.starts_with('_'))
        && !options.mentions(name)
    {
        // Clippy objects to a use of `_name` unless the variable is a macro's own, and to binding
        // one without a call.
        name.set_span(Span::mixed_site());
        let pattern = std::mem::replace(&mut *parameter.pat, plain.clone());
        return quote!(#attributes let #pattern = ::core::convert::identity(#plain););
    }
    // A token of ours in the pattern keeps Clippy from reporting the variable as shadowed.
    *parameter.pat = if is_variable { parse_quote!(mut #plain) } else { plain };
    let mut statements = TokenStream::new();
    for (mutability, name) in variables {
        statements.extend(quote!(#attributes let #mutability #name = #name;));
        if options.mentions(&name) {
            statements.extend(quote!(#attributes let _ = &#name;));
            captured.extend(attributes.is_empty().then_some(name));
        }
    }
    statements
}

type Variable = (Option<syn::token::Mut>, Ident);

/// Returns the variables of `pattern`, each with its `mut`, which this removes from the pattern.
fn take_variables(pattern: &mut Pat) -> Vec<Variable> {
    let mut variables = Variables(Vec::new());
    variables.visit_pat_mut(pattern);
    variables.0
}

struct Variables(Vec<Variable>);

impl VisitMut for Variables {
    fn visit_pat_ident_mut(&mut self, pattern: &mut PatIdent) {
        let mutability = pattern.mutability.take_if(|_| pattern.by_ref.is_none());
        self.0.push((mutability, pattern.ident.clone()));
        visit_mut::visit_pat_ident_mut(self, pattern);
    }
}

/// Whether `args` reads a variable that is only a part of a parameter.
pub fn reads_a_pattern(signature: &Signature, options: &Options) -> bool {
    signature.inputs.iter().any(|parameter| match parameter {
        FnArg::Typed(PatType { pat, .. }) if !is_variable(pat) => {
            take_variables(&mut pat.clone()).iter().any(|(_, name)| options.mentions(name))
        }
        _ => false,
    })
}

fn is_variable(pattern: &Pat) -> bool {
    matches!(pattern, Pat::Ident(PatIdent { by_ref: None, subpat: None, .. }))
}

/// Statements that move each parameter of a signature that [`Moved::new`] has simplified.
pub fn forget_parameters(signature: &Signature) -> TokenStream {
    let forget = |parameter: &FnArg| match parameter {
        FnArg::Receiver(syn::Receiver { self_token, .. }) => {
            quote!(let _ = ::core::mem::ManuallyDrop::new(#self_token);)
        }
        FnArg::Typed(PatType { attrs, pat, .. }) => match &**pat {
            Pat::Ident(PatIdent { ident, by_ref: None, subpat: None, .. }) => {
                quote!(#(#attrs)* let _ = ::core::mem::ManuallyDrop::new(#ident);)
            }
            _ => TokenStream::new(),
        },
    };
    signature.inputs.iter().map(forget).collect()
}

/// A `return` that never runs. As the first in a block or closure it fixes the type of the result,
/// so that the user's values are coerced to `ty`.
pub fn fix_result_type(ty: &Type) -> TokenStream {
    if matches!(ty, Type::Never(_)) {
        return TokenStream::new();
    }
    let (mut ty, result) = (ty.clone(), local("result"));
    InferOpaque.visit_type_mut(&mut ty);
    quote! {
        if let ::core::option::Option::Some(#result) = ::core::option::Option::None::<#ty> {
            return #result;
        }
    }
}

/// Puts `_` for each `impl Trait`.
struct InferOpaque;

impl VisitMut for InferOpaque {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        match ty {
            Type::ImplTrait(_) => *ty = parse_quote!(_),
            Type::Paren(inner) if matches!(*inner.elem, Type::ImplTrait(_)) => {
                *ty = parse_quote!(_)
            }
            _ => visit_mut::visit_type_mut(self, ty),
        }
    }
}
