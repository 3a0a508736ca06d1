//! Looking into a function's block, and changing it. Its braces stay the user's.

use proc_macro2::TokenStream;
use syn::{Block, Expr, ExprAsync, Stmt};

/// The future of a body that is only `async move { .. }`, or that in `Box::pin`, which is what
/// `#[async_trait]` makes of a method. Its polls are the function's work.
pub fn sole_future(block: &mut Block) -> Option<&mut ExprAsync> {
    let [Stmt::Expr(expr, None)] = block.stmts.as_mut_slice() else { return None };
    let is_box_pin = |function: &Expr| {
        let Expr::Path(function) = function else { return false };
        let path = function.path.segments.iter().rev().take(2);
        path.map(|segment| &segment.ident).eq(["pin", "Box"].iter())
    };
    let expr = match expr {
        Expr::Call(call) => call.args.first_mut().filter(|_| is_box_pin(&call.func))?,
        expr => expr,
    };
    match expr {
        Expr::Async(future) if future.capture.is_some() => Some(future),
        _ => None,
    }
}

/// Puts `statements` first, but for leading items, which Clippy wants to stay in front.
pub fn prepend(block: &mut Block, statements: TokenStream) {
    let items = block.stmts.iter().take_while(|stmt| matches!(stmt, Stmt::Item(_))).count();
    block.stmts.insert(items, Stmt::Expr(Expr::Verbatim(statements), None));
}

pub fn replace(block: &mut Block, statements: TokenStream) {
    block.stmts = vec![Stmt::Expr(Expr::Verbatim(statements), None)];
}
