//! Types and expressions that arrive through `macro_rules!`.
//!
//! They come in invisible groups, which hide their shape from us. And the compiler ignores such
//! groups in our output, so `$sum * 2` would change its meaning. This removes them, and puts
//! parentheses where they are needed.

use proc_macro2::{Delimiter, Group, TokenTree};
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Macro, Type, parse_quote};

pub struct Ungroup;

impl VisitMut for Ungroup {
    /// `syn` prints an expression with the parentheses that it needs.
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        visit_mut::visit_expr_mut(self, expr);
        if let Expr::Group(group) = expr
            && group.attrs.is_empty()
        {
            *expr = std::mem::replace(&mut group.expr, Expr::PLACEHOLDER);
        }
    }

    fn visit_type_mut(&mut self, ty: &mut Type) {
        visit_mut::visit_type_mut(self, ty);
        match ty {
            Type::Group(group) => *ty = (*group.elem).clone(),
            Type::Reference(reference) => enclose_bounds(&mut reference.elem),
            Type::Ptr(pointer) => enclose_bounds(&mut pointer.elem),
            _ => {}
        }
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        let tokens = std::mem::take(&mut call.tokens).into_iter().collect::<Vec<_>>();
        // Groups further in are passed on untouched, and so keep their meaning.
        call.tokens = (0..tokens.len()).map(|index| enclose_operand(&tokens, index)).collect();
    }
}

/// `&dyn A + B` is an error.
fn enclose_bounds(ty: &mut Type) {
    let bounds = match ty {
        Type::TraitObject(object) => object.bounds.len(),
        Type::ImplTrait(opaque) => opaque.bounds.len(),
        _ => 0,
    };
    if bounds > 1 {
        *ty = parse_quote!((#ty));
    }
}

/// The token at `index`, in parentheses if it is an invisible group that an operator would split.
fn enclose_operand(tokens: &[TokenTree], index: usize) -> TokenTree {
    let token = &tokens[index];
    let TokenTree::Group(group) = token else { return token.clone() };
    let is_operator = |neighbour: Option<&TokenTree>, operators: &str| match neighbour {
        Some(TokenTree::Punct(mark)) => operators.contains(mark.as_char()),
        Some(TokenTree::Ident(word)) => word == "as",
        _ => false,
    };
    let (before, after) = (tokens[..index].last(), tokens.get(index + 1));
    let has_postfix = is_operator(after, ".?")
        || matches!(after, Some(TokenTree::Group(next)) if next.delimiter() == Delimiter::Bracket);
    let has_operator = [before, after].iter().any(|&it| is_operator(it, "+-*/%^!&|<>"));
    let would_split = group.delimiter() == Delimiter::None
        && match syn::parse2(group.stream()) {
            Ok(Expr::Binary(_) | Expr::Cast(_) | Expr::Range(_)) => has_postfix || has_operator,
            Ok(Expr::Unary(_) | Expr::Reference(_)) => has_postfix,
            _ => false,
        };
    if would_split {
        Group::new(Delimiter::Parenthesis, group.stream()).into()
    } else {
        token.clone()
    }
}
