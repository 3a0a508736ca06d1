//! The layouts of the `ftrace` system. Readers know these by their names and their fields' names.

use super::layout::Form::{Signed, Symbol, Tail, Text, Unsigned};
use super::layout::Layout;

pub struct Builtin {
    pub function: Layout,
    pub stack: Layout,
    pub print: Layout,
    pub exit: Layout,
    pub entry: Layout,
    pub raw_marker: Layout,
    pub spawn: Layout,
}

impl Default for Builtin {
    /// The kernel's fields come first. Ours follow them, so readers that expect none skip them.
    fn default() -> Self {
        Self {
            function: Layout::new(
                1,
                "function",
                [("ip", Symbol), ("parent_ip", Symbol), ("arguments", Text)],
                None,
            ),
            stack: Layout::new(
                4,
                "kernel_stack",
                [("size", Signed(8)), ("caller", Tail("unsigned long"))],
                Some(r#""%lld callers", REC->size"#),
            ),
            print: Layout::print(),
            exit: Layout::new(
                10,
                "funcgraph_exit",
                [
                    ("func", Symbol),
                    ("depth", Signed(4)),
                    ("overrun", Unsigned(4)),
                    ("calltime", Unsigned(8)),
                    ("rettime", Unsigned(8)),
                    ("outcome", Text),
                ],
                None,
            ),
            entry: Layout::new(
                11,
                "funcgraph_entry",
                [
                    ("func", Symbol),
                    ("depth", Signed(4)),
                    ("arguments", Text),
                    ("call", Unsigned(8)),
                ],
                None,
            ),
            raw_marker: Layout::new(
                18,
                "raw_data",
                [("id", Unsigned(4)), ("buf", Tail("char"))],
                Some(r#""id=%x", REC->id"#),
            ),
            spawn: Layout::new(30, "spawn", [("call", Unsigned(8))], None),
        }
    }
}

impl Builtin {
    pub fn all(&self) -> [&Layout; 7] {
        let Self { function, stack, print, exit, entry, raw_marker, spawn } = self;
        [function, stack, print, exit, entry, raw_marker, spawn]
    }
}
