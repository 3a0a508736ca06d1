//! The arguments of `trace_printk!`. Each is evaluated once, in the same order as in `format!`.

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{Expr, LitStr, Token, parse_quote};

use super::format::ArgumentRef;
use crate::sdk::{Sdk, local};

pub struct Input {
    pub sdk: Sdk,
    /// The format and its arguments.
    pub written: TokenStream,
}

impl Parse for Input {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let sdk = input.parse()?;
        input.parse::<Token![,]>()?;
        Ok(Self { sdk, written: input.parse()? })
    }
}

struct Argument {
    name: Option<Ident>,
    value: Expr,
}

impl Parse for Argument {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let mut name = None;
        if input.peek(Ident::peek_any) && input.peek2(Token![=]) && !input.peek2(Token![==]) {
            name = Some(Ident::parse_any(input)?);
            input.parse::<Token![=]>()?;
        }
        Ok(Self { name, value: input.parse()? })
    }
}

pub struct Arguments {
    pub format: LitStr,
    /// Those that follow the format, and then those that it captures.
    all: Vec<Argument>,
    written: usize,
}

impl Arguments {
    /// `None` unless the input is a string literal and a list of arguments.
    pub fn new(input: &Input) -> Option<Self> {
        let parser = |input: ParseStream| {
            let format = input.parse()?;
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
            let all = Vec::from_iter(input.parse_terminated(Argument::parse, Token![,])?);
            Ok(Self { format, written: all.len(), all })
        };
        parser.parse2(input.written.clone()).ok()
    }

    /// The variable that will hold a reference to the value of `source`.
    pub fn variable(&mut self, source: &ArgumentRef) -> Option<Ident> {
        let index = match source {
            ArgumentRef::Index(index) => (*index < self.written).then_some(*index)?,
            ArgumentRef::Name(name) => {
                let is_it = |it: &Argument| it.name.as_ref().is_some_and(|it| it.unraw() == name);
                self.all.iter().position(is_it).or_else(|| self.capture(name))?
            }
        };
        Some(self.variable_at(index))
    }

    fn capture(&mut self, name: &str) -> Option<usize> {
        let spelled = if name == "self" { name.to_owned() } else { format!("r#{name}") };
        let mut name = Ident::parse_any.parse_str(&spelled).ok()?;
        name.set_span(self.format.span());
        self.all.push(Argument { value: parse_quote!(#name), name: Some(name) });
        Some(self.all.len() - 1)
    }

    /// Placed at the argument, so that errors point there.
    fn variable_at(&self, index: usize) -> Ident {
        let mut variable = local(index);
        variable.set_span(variable.span().located_at(self.all[index].value.span()));
        variable
    }

    /// An expression that evaluates the arguments, and then `body`.
    pub fn bind(&self, body: TokenStream) -> TokenStream {
        let format = &self.format;
        let values = self.all.iter().map(|argument| &argument.value);
        let variables: Vec<_> = (0..self.all.len()).map(|index| self.variable_at(index)).collect();
        let checked = self.all.iter().zip(&variables).take(self.written).map(|(it, variable)| {
            let name = it.name.iter();
            quote::quote_spanned!(variable.span()=> #(#name =)* *#variable)
        });
        quote! {
            match (#(&(#values),)*) {
                (#(#variables,)*) => {
                    // Never runs: it lets the compiler report errors in the format.
                    if false {
                        let _ = ::core::format_args!(#format #(, #checked)*);
                    }
                    #body
                }
            }
        }
    }
}
