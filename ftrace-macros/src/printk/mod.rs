//! `trace_printk!`.
//!
//! Each placeholder records its width and precision, if arguments give them, and then its value:
//! raw if that is a number or a string, else as finished text. The reader applies the format.

mod arguments;
pub mod format;

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};

use crate::OFF;
use crate::sdk::{Sdk, local, nested_item};
use arguments::Arguments;
pub use arguments::Input;
use format::{Count, Piece, Placeholder};

/// With more values than this, a message is formatted whole, which keeps room for its text.
const MAX_VALUES: usize = 32;

pub fn expand(input: Input) -> syn::Result<TokenStream> {
    let (sdk, written) = (&input.sdk, &input.written);
    if OFF {
        return Ok(quote!(if false {
            let _ = ::core::format_args!(#written);
        }));
    }
    // Input that is not understood here, such as a `concat!` or a mistake, goes to `format_args!`.
    Ok(by_value(&input).unwrap_or_else(|| {
        let (text, encoder) = (local("text"), local("encoder"));
        let message = Message { format: "{0}".to_owned(), values: 1 };
        let record = message.record(sdk, quote!(#encoder.debug(&#text);));
        quote!(match ::core::format_args!(#written) { #text => #record })
    }))
}

fn by_value(input: &Input) -> Option<TokenStream> {
    let mut arguments = Arguments::new(input)?;
    let mut message = Message::default();
    let mut stores = TokenStream::new();
    for piece in format::parse(&arguments.format.value())? {
        match piece {
            Piece::Text(text) => message.format += &text,
            Piece::Placeholder(it) => {
                stores.extend(message.add(&it, &mut arguments, &input.sdk)?)
            }
        }
    }
    (message.values <= MAX_VALUES).then(|| arguments.bind(message.record(&input.sdk, stores)))
}

/// What a reader needs to print a message.
#[derive(Default)]
struct Message {
    /// Refers to the recorded values by index.
    format: String,
    /// How many values it records.
    values: usize,
}

impl Message {
    /// Adds a placeholder, and gives the statements that store its values.
    fn add(
        &mut self,
        placeholder: &Placeholder,
        arguments: &mut Arguments,
        sdk: &Sdk,
    ) -> Option<TokenStream> {
        let Placeholder { value, flags, width, precision, style } = placeholder;
        let (encoder, raw, first) = (local("encoder"), local("raw"), self.values);
        let mut counts: Vec<Ident> = Vec::new();
        // The same specification twice: for the reader, and for formatting in place.
        let (mut later, mut now) = (flags.clone(), flags.clone());
        for (prefix, count) in [("", width), (".", precision)] {
            match count {
                None => {}
                Some(Count::Fixed(number)) => {
                    later += &format!("{prefix}{number}");
                    now += &format!("{prefix}{number}");
                }
                Some(Count::From(source)) => {
                    later += &format!("{prefix}{}$", first + counts.len());
                    now += &format!("{prefix}{}$", 1 + counts.len());
                    counts.push(arguments.variable(source)?);
                    self.values += 1;
                }
            }
        }
        let value = arguments.variable(value)?;
        let now = format!("{{0:{now}{style}}}");
        let place = quote_spanned!(value.span()=> *#value);
        let in_place = quote! {
            #encoder.debug(&::core::format_args!(#now, #place #(, #sdk::count(#counts))*))
        };
        let raw_value = match *style {
            "p" => quote!(::core::option::Option::None),
            "x" | "X" | "x?" | "X?" | "o" | "b" => quote!(#sdk::ByType(#value).scalar_bits()),
            _ => quote!(#sdk::ByType(#value).scalar()),
        };
        let style = if *style == "p" { "" } else { style };
        self.format += &format!("{{{}:{later}{style}}}", self.values);
        self.values += 1;
        Some(quote! {
            #(#encoder.value(#sdk::FieldType::store(&#sdk::count(#counts)));)*
            match #raw_value {
                ::core::option::Option::Some(#raw) => #encoder.value(#raw),
                ::core::option::Option::None => #in_place,
            }
        })
    }

    /// An expression that registers the message and records it, with the values of `stores`.
    fn record(&self, sdk: &Sdk, stores: TokenStream) -> TokenStream {
        let (Self { format, values }, encoder) = (self, local("encoder"));
        let (item, path) = nested_item();
        let message = quote!(#sdk::Message { function: #path, values: #values, format: #format });
        let message = sdk.linked(quote!(MESSAGES), quote!(Message), message);
        quote!(#sdk::record_message({ #item #message }, |#encoder| { #stores }))
    }
}
