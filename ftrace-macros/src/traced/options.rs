//! The options of `#[traced(..)]`.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream, Parser};
use syn::visit_mut::VisitMut;
use syn::{Error, Expr, LitStr, Member, Token, parenthesized};

use super::fragments::Ungroup;
use crate::names;
use crate::sdk::Sdk;

const MAX_ARGS: usize = 16;

#[derive(Default)]
pub struct Options {
    pub name: Option<LitStr>,
    pub args: Vec<Arg>,
    pub ret: Option<Span>,
    pub err: Option<Span>,
    pub root: bool,
    /// The index in `args` of the value that `by` gives.
    pub by: Option<u8>,
    pub future: Option<Span>,
    pub skip: bool,
    pub sdk: Option<Sdk>,
    /// The options as they were written.
    keys: Vec<Ident>,
}

/// One captured value.
pub struct Arg {
    pub name: Ident,
    pub value: Expr,
}

impl Options {
    pub fn parse(tokens: TokenStream) -> syn::Result<Self> {
        let (mut options, mut by) = (Self::default(), None);
        let parser = syn::meta::parser(|meta| {
            let key = meta.path.require_ident()?;
            if options.keys.contains(key) {
                return Err(meta.error(format!("`{key}` is given twice")));
            }
            options.keys.push(key.clone());
            match key.to_string().as_str() {
                "name" => names::check_site(options.name.insert(meta.value()?.parse()?))?,
                "args" => options.args = parse_args(meta.input)?,
                "ret" => options.ret = Some(key.span()),
                "err" => options.err = Some(key.span()),
                "root" => options.root = true,
                "by" => by = Some((key.clone(), parse_value(meta.value()?)?)),
                "future" => options.future = Some(key.span()),
                "skip" => options.skip = true,
                "crate" => options.sdk = Some(meta.value()?.parse()?),
                _ => {
                    return Err(meta.error(
                        "unknown option; there are `name = \"..\"`, `args(..)`, `ret`, `err`, `root`, \
                         `by = ..`, `future`, `skip` and `crate = path`",
                    ));
                }
            }
            Ok(())
        });
        parser.parse2(tokens)?;
        by.map_or(Ok(()), |(key, value)| options.split_by(key, value))?;
        if options.skip {
            options.refuse_function_options("has no effect beside `skip`; remove one of them")?;
        }
        Ok(options)
    }

    /// Makes `value` a captured one, unless it is already, and notes which that is.
    fn split_by(&mut self, key: Ident, value: Expr) -> syn::Result<()> {
        if !self.root {
            return Err(Error::new(key.span(), "`by` tells a root's requests apart; add `root`"));
        }
        let text = value.to_token_stream().to_string();
        let known =
            self.args.iter().position(|arg| arg.value.to_token_stream().to_string() == text);
        self.by = Some(known.unwrap_or(self.args.len()) as u8);
        if known.is_none() {
            let name = own_name(&value).map_or(key, IdentExt::unraw);
            add(&mut self.args, Arg { name, value })?;
        }
        Ok(())
    }

    /// The option that needs the function's result, if there is one, and where it is written.
    pub fn result(&self) -> Option<(&'static str, Span)> {
        self.ret.map(|span| ("ret", span)).or(self.err.map(|span| ("err", span)))
    }

    /// Fails if there is an option that describes one traced function.
    pub fn refuse_function_options(&self, why: &str) -> syn::Result<()> {
        match self.keys.iter().find(|&key| key != "skip" && key != "crate") {
            Some(key) => Err(Error::new(key.span(), format!("`{key}` {why}"))),
            None => Ok(()),
        }
    }

    /// Whether a captured value may read `variable`.
    pub fn mentions(&self, variable: &Ident) -> bool {
        self.args.iter().any(|arg| has_ident(arg.value.to_token_stream(), variable))
    }
}

fn has_ident(tokens: TokenStream, wanted: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident.unraw() == wanted.unraw(),
        TokenTree::Group(group) => has_ident(group.stream(), wanted),
        // A format string, as in `format!("{id}")`.
        TokenTree::Literal(text) => {
            ["}", ":"].iter().any(|end| text.to_string().contains(&format!("{{{wanted}{end}")))
        }
        TokenTree::Punct(_) => false,
    })
}

fn parse_args(input: ParseStream) -> syn::Result<Vec<Arg>> {
    let list;
    parenthesized!(list in input);
    let mut args: Vec<Arg> = Vec::new();
    for arg in list.parse_terminated(Arg::parse, Token![,])? {
        add(&mut args, arg)?;
    }
    Ok(args)
}

fn add(args: &mut Vec<Arg>, arg: Arg) -> syn::Result<()> {
    let name = &arg.name;
    if args.iter().any(|earlier| earlier.name == *name) {
        let message = format!("two values are named `{name}`; rename one: `other = ..`");
        return Err(Error::new(name.span(), message));
    }
    if args.len() == MAX_ARGS {
        return Err(Error::new(name.span(), format!("at most {MAX_ARGS} values fit a call")));
    }
    args.push(arg);
    Ok(())
}

impl Parse for Arg {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        if input.peek(Ident::peek_any) && input.peek2(Token![=]) && !input.peek2(Token![==]) {
            let name = Ident::parse_any(input)?.unraw();
            input.parse::<Token![=]>()?;
            return Ok(Self { name, value: parse_value(input)? });
        }
        let value = parse_value(input)?;
        match own_name(&value) {
            Some(name) => Ok(Self { name: name.unraw(), value }),
            None => Err(Error::new_spanned(value, "this value needs a name: `name = ..`")),
        }
    }
}

fn parse_value(input: ParseStream) -> syn::Result<Expr> {
    let mut value = input.parse()?;
    Ungroup.visit_expr_mut(&mut value);
    Ok(value)
}

/// The default name of a value: that of the variable or field that it is.
fn own_name(value: &Expr) -> Option<&Ident> {
    match value {
        Expr::Path(path) => path.path.get_ident(),
        Expr::Field(syn::ExprField { member: Member::Named(name), .. }) => Some(name),
        _ => None,
    }
}
