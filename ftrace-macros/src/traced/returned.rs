//! Recognising a function that is not `async` but returns a future.

use syn::visit_mut::{self, VisitMut};
use syn::{
    AssocType, Block, Expr, ExprCall, ExprReturn, GenericArgument, Ident, Local, Pat,
    PathArguments, PathSegment, ReturnType, Stmt, Type, TypeParamBound,
};

use super::block::after_items;

/// What a function's return type says about the future.
#[derive(Clone, Copy, PartialEq)]
pub enum Returned {
    /// `impl Future`, which a wrapper can stand in for.
    Opaque,
    /// A boxed `dyn Future`, which a box around a wrapper can stand in for.
    Boxed,
    /// Perhaps an alias of a boxed future. Only the compiler can tell.
    PerhapsBoxed,
}

impl Returned {
    /// For a function that has the option `future`.
    pub fn declared(output: &ReturnType) -> Self {
        if matches!(bare(output), Some(Type::ImplTrait(_))) { Self::Opaque } else { Self::Boxed }
    }

    /// For a function without that option. One that only passes on a future that something else
    /// made, such as the handle of a task, is a plain function.
    pub fn inferred(output: &ReturnType, block: &Block) -> Option<Self> {
        let made = made_by_block(block)?;
        match bare(output)? {
            Type::ImplTrait(ty) => is_only_future(&ty.bounds).then_some(Self::Opaque),
            ty if is_boxed_future(ty) => Some(Self::Boxed),
            ty => {
                let name = last_segment(ty)?.ident.to_string();
                (made == Made::AsyncBlock || name.ends_with("Future") || name.ends_with("Fut"))
                    .then_some(Self::PerhapsBoxed)
            }
        }
    }
}

/// How a function builds its result. A later variant is stronger evidence of a future.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Made {
    PinnedBox,
    AsyncBlock,
}

fn made_by_block(block: &Block) -> Option<Made> {
    let (last, before) = block.stmts.split_last()?;
    match last {
        Stmt::Expr(expr, None) | Stmt::Expr(expr @ Expr::Return(_), _) => made_by(expr, before),
        _ => None,
    }
}

/// `before` holds the statements that may have bound a variable in `expr`.
fn made_by(expr: &Expr, before: &[Stmt]) -> Option<Made> {
    let of = |expr: &Expr| made_by(expr, before);
    match expr {
        Expr::Async(_) => Some(Made::AsyncBlock),
        Expr::Block(inner) => made_by_block(&inner.block),
        Expr::Paren(inner) => of(&inner.expr),
        Expr::Cast(inner) => of(&inner.expr),
        Expr::Return(inner) => of(inner.expr.as_ref()?),
        Expr::If(branches) => {
            let otherwise = branches.else_branch.as_ref().and_then(|(_, branch)| of(branch));
            made_by_block(&branches.then_branch).max(otherwise)
        }
        Expr::Match(branches) => branches.arms.iter().filter_map(|arm| of(&arm.body)).max(),
        Expr::MethodCall(call) => {
            let is_boxing = call.method == "boxed" || call.method == "boxed_local";
            of(&call.receiver).max(is_boxing.then_some(Made::PinnedBox))
        }
        Expr::Call(call) => {
            let is_pinning = boxing_function(call)? == "pin";
            of(call.args.first()?).max(is_pinning.then_some(Made::PinnedBox))
        }
        Expr::Path(variable) => {
            before.iter().enumerate().rev().find_map(|(index, statement)| {
                let Stmt::Local(Local { pat: Pat::Ident(name), init: Some(init), .. }) = statement
                else {
                    return None;
                };
                variable.path.is_ident(&name.ident).then(|| made_by(&init.expr, &before[..index]))
            })?
        }
        _ => None,
    }
}

/// The function's name, if `call` is one like `Box::pin(..)` or `Pin::from(..)`.
fn boxing_function(call: &ExprCall) -> Option<&Ident> {
    let Expr::Path(function) = &*call.func else { return None };
    let mut names = function.path.segments.iter().rev().map(|segment| &segment.ident);
    let (name, owner) = (names.next()?, names.next()?);
    ["Box", "FutureExt", "Pin"].iter().any(|known| owner == known).then_some(name)
}

/// The async block that is all of `block`, boxed or not. `#[async_trait]` makes such bodies.
pub fn sole_async_block(block: &mut Block) -> Option<&mut Expr> {
    let [statement] = after_items(block) else { return None };
    match statement {
        Stmt::Expr(expr, None) | Stmt::Expr(expr @ Expr::Return(_), _) => unboxed(expr),
        _ => None,
    }
}

fn unboxed(expr: &mut Expr) -> Option<&mut Expr> {
    const METHODS: [&str; 4] = ["boxed", "boxed_local", "fuse", "into"];
    if let Expr::Async(_) = expr {
        return Some(expr);
    }
    match expr {
        Expr::Block(inner) => sole_async_block(&mut inner.block),
        Expr::Paren(inner) => unboxed(&mut inner.expr),
        Expr::Cast(inner) => unboxed(&mut inner.expr),
        Expr::Return(ExprReturn { expr: Some(inner), .. }) => unboxed(inner),
        Expr::MethodCall(call) if METHODS.iter().any(|name| call.method == name) => {
            unboxed(&mut call.receiver)
        }
        Expr::Call(call) if boxing_function(call).is_some() => unboxed(call.args.first_mut()?),
        _ => None,
    }
}

/// The type of the returned future's result, if the signature spells it out.
pub fn future_output(output: &ReturnType) -> Option<Type> {
    struct Finder(Option<Type>);
    impl VisitMut for Finder {
        fn visit_assoc_type_mut(&mut self, binding: &mut AssocType) {
            if binding.ident == "Output" {
                self.0.get_or_insert_with(|| binding.ty.clone());
            }
        }

        fn visit_type_mut(&mut self, ty: &mut Type) {
            match last_segment(ty) {
                Some(segment) if segment.ident != "Pin" && segment.ident != "Box" => {}
                _ => visit_mut::visit_type_mut(self, ty),
            }
        }
    }
    let mut finder = Finder(None);
    finder.visit_type_mut(&mut bare(output)?.clone());
    finder.0
}

/// The return type, without parentheses.
fn bare(output: &ReturnType) -> Option<&Type> {
    let ReturnType::Type(_, ty) = output else { return None };
    let mut ty = &**ty;
    while let Type::Paren(inner) = ty {
        ty = &inner.elem;
    }
    Some(ty)
}

/// Whether the bounds are `Future`, and otherwise only ones that a wrapper passes on.
fn is_only_future<'a>(bounds: impl IntoIterator<Item = &'a TypeParamBound>) -> bool {
    let traits = bounds.into_iter().filter_map(|bound| match bound {
        TypeParamBound::Trait(bound) => bound.path.segments.last(),
        _ => None,
    });
    let names = traits.map(|segment| &segment.ident);
    names.filter(|name| !["Send", "Sync", "Unpin"].iter().any(|auto| name == auto)).eq(&["Future"])
}

/// Whether `ty` is `Pin<Box<dyn Future>>`.
fn is_boxed_future(ty: &Type) -> bool {
    let inside = |ty, name| last_argument(last_segment(ty).filter(|it| it.ident == name)?);
    let boxed = inside(ty, "Pin").and_then(|ty| inside(ty, "Box"));
    matches!(boxed, Some(Type::TraitObject(object)) if is_only_future(&object.bounds))
}

fn last_segment(ty: &Type) -> Option<&PathSegment> {
    let Type::Path(ty) = ty else { return None };
    ty.path.segments.last()
}

fn last_argument(segment: &PathSegment) -> Option<&Type> {
    let PathArguments::AngleBracketed(list) = &segment.arguments else { return None };
    let GenericArgument::Type(ty) = list.args.last()? else { return None };
    Some(ty)
}
