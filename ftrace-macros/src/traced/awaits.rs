//! Hooks at each `.await` of an async body.
//!
//! This adds no future around the body, so it costs no stack, no copy of the arguments and none
//! of the recursion limit. But it must find every await, and cannot look into other macros.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Block, Expr, ExprAwait, Item, Macro, Stmt, Token, parse_quote};

use super::block::justify_braces;
use crate::sdk::local;

/// Macros of the standard library and of the SDK. None adds an await.
const KNOWN_MACROS: &str = "assert assert_eq assert_ne cfg column concat dbg debug_assert \
    debug_assert_eq debug_assert_ne env eprint eprintln file format format_args include_bytes \
    include_str line matches module_path option_env panic pin print println stringify todo \
    unimplemented unreachable vec write writeln trace_event trace_printk trace_scope";
/// Crates whose macros add no await.
const KNOWN_CRATES: &str = "anyhow log serde_json tracing";
/// Attributes that are not macros, and the tools that have such attributes.
const KNOWN_ATTRIBUTES: &str = "allow cfg clippy cold deny deprecated doc expect forbid inline \
    must_use rustfmt target_feature track_caller warn";

fn is_among(names: &str, name: &Ident) -> bool {
    names.split(' ').any(|known| name == known)
}

/// `block` with its awaits hooked to the variable `call`. `None` if a macro inside it, or one
/// among the function's `attributes`, might add an await.
pub fn hook(block: &Block, attributes: &[Attribute]) -> Option<Block> {
    let (mut block, mut awaits) = (block.clone(), Awaits { has_found_all: true });
    awaits.visit_block_mut(&mut block);
    (awaits.has_found_all && attributes.iter().all(is_known_attribute)).then_some(block)
}

/// An expression that awaits the variable `future` as a part of the variable `call`.
///
/// The caller must leave `future` where it is until it is dropped, since this pins it.
pub fn await_in_call(retval: Option<TokenStream>, keyword: Token![await]) -> TokenStream {
    let (call, future) = (local("call"), local("future"));
    let retval = retval.map(|retval| quote!(.capturing(#retval)));
    let span = Span::call_site().located_at(keyword.span);
    quote_spanned!(span=> unsafe { #call.awaiting(&mut #future) } #retval.#keyword)
}

struct Awaits {
    has_found_all: bool,
}

impl VisitMut for Awaits {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            // Their awaits belong to another body.
            Expr::Async(_) | Expr::Closure(_) => return,
            Expr::Verbatim(_) => self.has_found_all = false,
            _ => visit_mut::visit_expr_mut(self, expr),
        }
        if let Expr::Await(awaited) = expr {
            *expr = hooked(awaited);
        }
    }

    fn visit_stmt_mut(&mut self, statement: &mut Stmt) {
        let is_await = matches!(statement, Stmt::Expr(Expr::Await(_), Some(_)));
        visit_mut::visit_stmt_mut(self, statement);
        // Clippy would call the semicolon after a `match` of the user's unnecessary.
        if is_await && let Stmt::Expr(Expr::Match(hooked), _) = statement {
            hooked.match_token.span = Span::call_site().located_at(hooked.match_token.span);
        }
    }

    fn visit_item_mut(&mut self, item: &mut Item) {
        // It might define a macro under a known name.
        self.has_found_all &= !matches!(item, Item::Macro(_));
    }

    fn visit_macro_mut(&mut self, Macro { path, tokens, .. }: &mut Macro) {
        let mut names = path.segments.iter().map(|segment| &segment.ident);
        let is_known = match (names.next(), names.next_back()) {
            (Some(name), None) => is_among(KNOWN_MACROS, name),
            (Some(first), Some(name)) => {
                is_among(KNOWN_CRATES, first)
                    || is_among("std core alloc ftrace_sdk", first) && is_among(KNOWN_MACROS, name)
            }
            (None, _) => false,
        };
        self.has_found_all &= is_known && !might_await(tokens.clone());
    }

    fn visit_attribute_mut(&mut self, attribute: &mut Attribute) {
        self.has_found_all &= is_known_attribute(attribute);
    }
}

/// Whether `attribute` is sure not to be a macro.
pub fn is_known_attribute(attribute: &Attribute) -> bool {
    attribute.path().segments.first().is_some_and(|first| is_among(KNOWN_ATTRIBUTES, &first.ident))
}

/// Whether a macro's input has an await, or calls a macro that is not known.
fn might_await(tokens: TokenStream) -> bool {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    (0..tokens.len()).any(|index| match &tokens[index..] {
        [TokenTree::Ident(name), ..] if name == "await" => true,
        [TokenTree::Ident(name), TokenTree::Punct(mark), TokenTree::Group(_), ..] => {
            mark.as_char() == '!' && !is_among(KNOWN_MACROS, name)
        }
        [TokenTree::Group(group), ..] => might_await(group.stream()),
        _ => false,
    })
}

/// The `match` is the compiler's own form of an await: the operand's temporaries live to the end
/// of the statement, and the future is dropped as soon as it is ready.
fn hooked(ExprAwait { attrs, base, await_token, .. }: &mut ExprAwait) -> Expr {
    // As an argument, the operand needs no parentheses or braces, and lints would say so.
    let start = base.span();
    let mut operand = &mut **base;
    while let Expr::Paren(inner) = operand {
        operand = &mut inner.expr;
    }
    if let Expr::Block(inner) = operand {
        justify_braces(&mut inner.block);
    }
    let (future, awaiting) = (local("future"), await_in_call(None, *await_token));
    let blamed = Span::call_site().located_at(await_token.span);
    let operand = quote_spanned!(blamed=> ::core::future::IntoFuture::into_future(#operand));
    let arm = quote!(mut #future => #awaiting,);
    // The user's spans at both ends keep errors and lints about the result in the user's code.
    let (keyword, arms) = (Token![match](start), quote_spanned!(await_token.span=> { #arm }));
    parse_quote!(#(#attrs)* #keyword #operand #arms)
}
