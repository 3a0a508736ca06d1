//! Conditions on values: events' filters, and the `if` of every trigger.
//!
//! Text is compiled once into a list of tests, each of which names the test to go to next. Jumps
//! only go forwards, so evaluating needs no stack and ends within the length of the list.

pub mod glob;
mod least;
pub mod number;
pub mod operand;
mod parse;
#[cfg(test)]
mod properties;
mod quota;
mod test;

use std::hash::{DefaultHasher, Hash, Hasher};

use self::operand::Operand;
use self::parse::Node;
use self::quota::{Quota, Share};
use self::test::Test;
use crate::error::{Errno, Error, Result};
use crate::value::{Field, Value};

/// The longest expression, in bytes.
pub const MAX_LENGTH: usize = 4096;
/// How deep brackets may nest.
pub const MAX_DEPTH: usize = 32;

/// All compiled expressions together take at most this many bytes.
const MAX_MEMORY: u64 = 64 << 20;

static MEMORY: Quota = Quota::new();

/// Jumps that leave the list.
const HOLDS: u16 = u16::MAX;
const FAILS: u16 = u16::MAX - 1;

/// A compiled condition.
#[derive(Debug)]
pub struct Expr {
    steps: Box<[Step]>,
    text: Box<str>,
    key: Key,
    _memory: Share,
}

/// A hash of a condition's text, which leaves out the blanks outside its strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub u64);

impl Key {
    pub fn of(text: &str) -> Self {
        let (mut hasher, mut quote) = (DefaultHasher::new(), None);
        for character in text.chars() {
            match quote {
                None if character.is_whitespace() => continue,
                None if matches!(character, '"' | '\'') => quote = Some(character),
                Some(open) if open == character => quote = None,
                _ => {}
            }
            character.hash(&mut hasher);
        }
        Self(hasher.finish())
    }
}

#[derive(Clone, Debug)]
struct Step {
    test: Test,
    /// Where to go if the test fails, and if it passes.
    next: [u16; 2],
}

impl Expr {
    /// Checks `text` against `fields`. Blanks around it are left out.
    pub fn compile(text: &str, fields: &[Field]) -> Result<Self> {
        let text = text.trim();
        if text.len() > MAX_LENGTH {
            let message =
                format!("the expression has {} bytes, and the limit is {MAX_LENGTH}", text.len());
            return Err(Error::new(Errno::E2BIG, message));
        }
        let mut steps = Vec::new();
        flatten(parse::parse(text, fields)?, [FAILS, HOLDS], &mut steps);
        // Text is kept twice, and a pattern also has a piece for each character.
        let per_byte = if text.contains('~') { 32 } else { 2 };
        let bytes = size_of::<Self>() + size_of_val(&*steps) + text.len() * per_byte;
        let limit = MAX_MEMORY.min(crate::sys::memory::share());
        let _memory = MEMORY.take(bytes as u64, |total| total <= limit).ok_or_else(|| {
            let message = format!("filters and conditions take their {} MiB", limit >> 20);
            Error::new(Errno::ENOMEM, message).hint("remove some, or shorten them")
        })?;
        Ok(Self { steps: steps.into(), text: text.into(), key: Key::of(text), _memory })
    }

    /// Whether it holds for `values`, which are in the order of the fields. A comparison with a
    /// value that is missing, or of another type, is false. Takes no lock and allocates nothing.
    #[inline]
    pub fn holds(&self, values: &[Value<'_>]) -> bool {
        let mut at = 0;
        while let Some(step) = self.steps.get(usize::from(at)) {
            at = step.next[usize::from(step.test.passes(values))];
        }
        at == HOLDS
    }

    /// Whether it reads the field with this index.
    pub fn uses(&self, field: usize) -> bool {
        self.steps.iter().any(|step| step.test.operand == Operand::Field(field))
    }

    pub fn key(&self) -> Key {
        self.key
    }

    /// The expression as it was written.
    pub fn text(&self) -> &str {
        &self.text
    }
}

fn flatten(node: Node, [fail, pass]: [u16; 2], steps: &mut Vec<Step>) {
    match node {
        Node::Test(test) => steps.push(Step { test, next: [fail, pass] }),
        Node::Not(inner) => flatten(*inner, [pass, fail], steps),
        Node::Chain { all, parts } => {
            let last = parts.len() - 1;
            for (index, part) in parts.into_iter().enumerate() {
                // `MAX_LENGTH` keeps the number of tests far below the jumps that leave the list.
                let onwards = (steps.len() + part.tests()) as u16;
                let next = match all {
                    _ if index == last => [fail, pass],
                    true => [fail, onwards],
                    false => [onwards, pass],
                };
                flatten(part, next, steps);
            }
        }
    }
}
