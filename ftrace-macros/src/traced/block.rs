//! Changes to a function's block. Its braces keep the user's span.

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::{Block, Expr, Stmt};

/// The statements of `block` after its leading items.
pub fn after_items(block: &mut Block) -> &mut [Stmt] {
    let items = block.stmts.iter().take_while(|stmt| matches!(stmt, Stmt::Item(_))).count();
    &mut block.stmts[items..]
}

/// Inserts `statements` at the start, after any leading items, which Clippy wants to stay in front.
pub fn prepend(block: &mut Block, statements: TokenStream) {
    let index = block.stmts.len() - after_items(block).len();
    block.stmts.insert(index, Stmt::Expr(Expr::Verbatim(statements), None));
}

/// Makes `statements` all of `block`. They get braces of this crate's edition, so that the
/// user's edition does not decide when their temporaries are dropped.
pub fn replace(block: &mut Block, statements: TokenStream) {
    block.stmts = vec![Stmt::Expr(Expr::Verbatim(quote!({ #statements })), None)];
}

/// Begins `block` by setting `guard`, which is dropped after its variables and temporaries.
pub fn guard_with(block: &mut Block, guard: &Ident, value: &TokenStream) {
    prepend(block, quote!(#guard = #value;));
    replace(block, quote!(let mut #guard; #block));
}

/// Adds an empty statement, so that `unused_braces` accepts the block wherever it is moved to.
pub fn justify_braces(block: &mut Block) {
    prepend(block, quote!(let () = ();));
}
