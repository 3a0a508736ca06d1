//! Symbols as paths. Start-up demangles every function's, and in the v0 scheme most of the work
//! would go to generic arguments, which no name keeps.

use std::fmt::{self, Write};

/// The path of `symbol`, without its hash. Generic arguments may be left out, but for the type
/// that a `drop_in_place` drops.
pub fn path(symbol: &str) -> String {
    let demangled = rustc_demangle::demangle(symbol);
    let mut outline = Outline { text: String::with_capacity(128), open: 0, skipped: 0 };
    // An error only says that the rest is of no use.
    let _ = if symbol.starts_with("_R") {
        write!(outline, "{demangled:#}")
    } else {
        write!(outline.text, "{demangled:#}")
    };
    outline.text
}

/// Takes a v0 path, whose angle brackets come as pieces of their own.
struct Outline {
    text: String,
    /// Brackets that are open in `text`, as in `<Type as Trait>`.
    open: usize,
    /// Brackets that are open in the arguments being left out.
    skipped: usize,
}

impl Write for Outline {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        match (piece.as_bytes(), self.skipped) {
            (b"<", 0) => match self.text.as_bytes() {
                [] | [.., b'<' | b' ' | b'&' | b'(' | b'['] | b"core::ptr::drop_in_place::" => {
                    self.open += 1;
                    self.text.push('<');
                }
                // The function's own arguments. Only closures and shims can follow.
                [.., b':'] if self.open == 0 => {
                    self.text.truncate(self.text.trim_end_matches(':').len());
                    return Err(fmt::Error);
                }
                _ => self.skipped = 1,
            },
            (b"<", _) => self.skipped += 1,
            (b">", 1..) => self.skipped -= 1,
            (_, 1..) => {}
            (bytes, 0) => {
                self.open = self.open.saturating_sub(usize::from(bytes == b">"));
                self.text.push_str(piece);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generic_arguments_go_and_the_rest_stays() {
        for (symbol, expected) in [
            ("_RNvC3app3run", "app::run"),
            ("_RNCINvC3app3runhE0", "app::run"),
            ("_RINvMC3appINtC3app2DbINtC3app3KeyhEE3gettE", "<app::Db>::get"),
            ("_RNvXC3appINtC3app2DbhEINtC4core4FromtE4from", "<app::Db as core::From>::from"),
            (
                "_RINvNtC4core3ptr13drop_in_placeINtC3app2DbhEE",
                "core::ptr::drop_in_place::<app::Db>",
            ),
            ("_ZN3app11Db$LT$T$GT$3get17h0123456789abcdefE", "app::Db<T>::get"),
            ("memcpy", "memcpy"),
        ] {
            assert_eq!(path(symbol), expected);
        }
    }
}
