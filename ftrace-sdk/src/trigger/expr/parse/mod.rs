//! The grammar:
//!
//! ```text
//! any  = all { "||" all }
//! all  = term { "&&" term }
//! term = { "!" } ( "(" any ")" | FIELD OPERATOR CONSTANT | FIELD )
//! ```

mod constant;

use self::constant::{Constant, Operator};
use super::operand::Operand;
use super::test::{Check, Relation, Test};
use super::{MAX_DEPTH, number};
use crate::error::{Error, Quoted, Result};
use crate::value::{Field, Kind};

pub enum Node {
    Test(Test),
    Not(Box<Node>),
    /// One or more parts, joined by `&&` if `all`, else by `||`.
    Chain {
        all: bool,
        parts: Vec<Node>,
    },
}

impl Node {
    pub fn tests(&self) -> usize {
        match self {
            Self::Test(_) => 1,
            Self::Not(inner) => inner.tests(),
            Self::Chain { parts, .. } => parts.iter().map(Self::tests).sum(),
        }
    }
}

/// An operator comes before any that is a prefix of it.
const OPERATORS: [(&str, Operator); 8] = [
    ("==", Operator::Compare(Relation::EQUAL)),
    ("!=", Operator::Compare(Relation::UNEQUAL)),
    ("<=", Operator::Compare(Relation::AT_MOST)),
    (">=", Operator::Compare(Relation::AT_LEAST)),
    ("<", Operator::Compare(Relation::LESS)),
    (">", Operator::Compare(Relation::GREATER)),
    ("&", Operator::Bits),
    ("~", Operator::Glob),
];

pub fn parse(text: &str, fields: &[Field]) -> Result<Node> {
    let mut parser = Parser { text, rest: text, fields };
    let node = parser.chain(false, 0)?;
    match parser.rest {
        "" => Ok(node),
        rest if rest.starts_with(')') => Err(parser.refuse(rest, "this \")\" closes nothing")),
        _ => Err(parser.stray()),
    }
}

struct Parser<'a> {
    text: &'a str,
    /// What is still to be read. It never starts with a blank.
    rest: &'a str,
    fields: &'a [Field],
}

impl<'a> Parser<'a> {
    fn chain(&mut self, all: bool, depth: usize) -> Result<Node> {
        let mut parts = Vec::new();
        loop {
            parts.push(if all { self.term(depth)? } else { self.chain(true, depth)? });
            if !self.take(if all { "&&" } else { "||" }) {
                return Ok(Node::Chain { all, parts });
            }
        }
    }

    fn term(&mut self, depth: usize) -> Result<Node> {
        let mut negated = false;
        while self.take("!") {
            negated = !negated;
        }
        let start = self.rest;
        let node = if self.take("(") {
            if depth == MAX_DEPTH {
                return Err(self.refuse(start, format!("brackets nest at most {MAX_DEPTH} deep")));
            }
            let inner = self.chain(false, depth + 1)?;
            if self.rest.is_empty() {
                return Err(self.refuse(start, "this \"(\" is never closed"));
            }
            if !self.take(")") {
                return Err(self.stray());
            }
            inner
        } else {
            Node::Test(self.test()?)
        };
        Ok(if negated { Node::Not(Box::new(node)) } else { node })
    }

    fn test(&mut self) -> Result<Test> {
        let name = self.word(|c| c.is_alphanumeric() || "_$.".contains(c));
        if name.is_empty() {
            return Err(self.refuse(name, "a field's name is missing").hint(EXAMPLE));
        }
        let (operand, kind) =
            Operand::find(name, self.fields).map_err(|error| error.at_part(self.text, name))?;
        let after_name = self.rest;
        let ends = after_name.is_empty() || [")", "&&", "||"].iter().any(|end| self.sees(end));
        if ends && matches!(kind, Kind::Bool | Kind::Any) {
            return Ok(Test { operand, check: Check::Whole(Relation::UNEQUAL, 0) });
        }
        let found = OPERATORS.iter().find(|(sign, _)| !ends && self.take(sign));
        let Some(&(_, operator)) = found else {
            if self.sees("=") {
                let error = self.refuse(after_name, "\"=\" is not an operator");
                return Err(error.hint(constant::operators_of(kind)));
            }
            let error = self.refuse(after_name, format!("{} needs an operator", Quoted(name)));
            return Err(error.hint(constant::operators_of(kind)));
        };
        operator.check_kind(name, kind).map_err(|error| error.at_part(self.text, after_name))?;
        let after_operator = self.rest;
        let check = operator.check(name, kind, self.constant()?);
        Ok(Test {
            operand,
            check: check.map_err(|error| error.at_part(self.text, after_operator))?,
        })
    }

    fn constant(&mut self) -> Result<Constant<'a>> {
        let start = self.rest;
        if let Some(quote) = start.chars().next().filter(|c| matches!(c, '"' | '\'')) {
            let Some((text, rest)) = start[1..].split_once(quote) else {
                return Err(self.refuse(start, "this quote is never closed"));
            };
            self.rest = rest.trim_start();
            return Ok(Constant::Quoted(text));
        }
        match self.word(|c| !c.is_whitespace() && !"()&|<>=!~\"'".contains(c)) {
            "" => Err(self.refuse(start, "a value is missing").hint(EXAMPLE)),
            word => Ok(Constant::Bare(self.with_unit(start, word))),
        }
    }

    /// `word`, which begins `start`, along with any unit that follows it after a blank.
    fn with_unit(&mut self, start: &'a str, word: &'a str) -> &'a str {
        let after_word = self.rest;
        let unit = self.word(char::is_alphabetic);
        if word.ends_with(|c: char| c.is_ascii_digit()) && number::is_unit(unit) {
            return &start[..start.len() - after_word.len() + unit.len()];
        }
        self.rest = after_word;
        word
    }

    fn sees(&self, sign: &str) -> bool {
        self.rest.starts_with(sign)
    }

    fn take(&mut self, sign: &str) -> bool {
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn word(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let (word, rest) =
            self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        self.rest = rest.trim_start();
        word
    }

    fn stray(&self) -> Error {
        self.refuse(self.rest, format!("{} follows a whole comparison", Quoted(self.rest)))
            .hint("join comparisons with && or ||")
    }

    fn refuse(&self, part: &str, message: impl Into<String>) -> Error {
        Error::invalid(message).at_part(self.text, part)
    }
}

const EXAMPLE: &str = "a comparison looks like rows > 10 or table == \"users\"";
