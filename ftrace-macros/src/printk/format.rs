//! A parser of `format!` strings. Reporting errors in them is left to the compiler.

/// Where a placeholder takes a value from.
#[derive(Clone, Debug, PartialEq)]
pub enum ArgumentRef {
    Index(usize),
    Name(String),
}

/// A width or a precision.
#[derive(Debug, PartialEq)]
pub enum Count {
    Fixed(usize),
    From(ArgumentRef),
}

#[derive(Debug, PartialEq)]
pub struct Placeholder {
    pub value: ArgumentRef,
    /// The fill, the alignment, the sign, `#` and `0`.
    pub flags: String,
    pub width: Option<Count>,
    pub precision: Option<Count>,
    /// Which trait formats it: nothing, `?`, `x` and so on.
    pub style: &'static str,
}

#[derive(Debug, PartialEq)]
pub enum Piece {
    /// With its braces still doubled.
    Text(String),
    Placeholder(Placeholder),
}

/// `None` if `format` is not understood.
pub fn parse(format: &str) -> Option<Vec<Piece>> {
    let mut parser = Parser { rest: format, next_index: 0 };
    let mut pieces = Vec::new();
    while !parser.rest.is_empty() {
        pieces.push(if let Some(brace) = parser.one_of(&["{{", "}}"]) {
            Piece::Text(brace.to_owned())
        } else if parser.eat("{") {
            Piece::Placeholder(parser.placeholder()?)
        } else {
            Piece::Text(parser.run(|c| c != '{' && c != '}')?.to_owned())
        });
    }
    Some(pieces)
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    rest: &'a str,
    /// The argument that the next `{}` or `.*` takes.
    next_index: usize,
}

impl<'a> Parser<'a> {
    fn placeholder(&mut self) -> Option<Placeholder> {
        let value = self.source();
        self.run(char::is_whitespace);
        let (mut flags, mut width, mut precision, mut style) = (String::new(), None, None, "");
        if self.eat(":") {
            flags = self.flags().to_owned();
            width = self.count();
            if self.eat(".") {
                let count = if self.eat("*") { Count::From(self.next()) } else { self.count()? };
                precision = Some(count);
            }
            let styles = ["x?", "X?", "?", "x", "X", "o", "b", "e", "E", "p"];
            style = self.one_of(&styles).unwrap_or_default();
            self.run(char::is_whitespace);
        }
        let value = value.unwrap_or_else(|| self.next());
        self.eat("}").then_some(Placeholder { value, flags, width, precision, style })
    }

    fn flags(&mut self) -> &'a str {
        let start = self.rest;
        let mut after_fill = self.rest.chars();
        after_fill.next();
        if after_fill.as_str().starts_with(['<', '^', '>']) {
            self.rest = after_fill.as_str();
        }
        self.one_of(&["<", "^", ">"]);
        self.one_of(&["+", "-"]);
        self.eat("#");
        // `0$` is a width that the first argument gives.
        if !self.rest.starts_with("0$") {
            self.eat("0");
        }
        &start[..start.len() - self.rest.len()]
    }

    fn count(&mut self) -> Option<Count> {
        let mut ahead = *self;
        let count = match (ahead.source()?, ahead.eat("$")) {
            (source, true) => Count::From(source),
            (ArgumentRef::Index(number), false) => Count::Fixed(number),
            (ArgumentRef::Name(_), false) => return None,
        };
        *self = ahead;
        Some(count)
    }

    fn source(&mut self) -> Option<ArgumentRef> {
        match self.run(|c| c.is_ascii_digit()) {
            Some(digits) => Some(ArgumentRef::Index(digits.parse().unwrap_or(usize::MAX))),
            None => {
                self.run(|c| c.is_alphanumeric() || c == '_').map(|it| ArgumentRef::Name(it.into()))
            }
        }
    }

    fn next(&mut self) -> ArgumentRef {
        self.next_index += 1;
        ArgumentRef::Index(self.next_index - 1)
    }

    /// Takes one or more characters that are `wanted`.
    fn run(&mut self, wanted: fn(char) -> bool) -> Option<&'a str> {
        let run;
        (run, self.rest) =
            self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        (!run.is_empty()).then_some(run)
    }

    fn one_of(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|choice| self.eat(choice))
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }
}
