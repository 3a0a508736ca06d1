//! Reads a path as `type_name` or a demangler writes it, in either mangling scheme.

/// Types nest no deeper than this in a name, which bounds the recursion.
const MAX_DEPTH: usize = 16;

const PRIMITIVES: [&str; 19] = [
    "bool", "char", "str", "f16", "f32", "f64", "f128", "i8", "i16", "i32", "i64", "i128", "isize",
    "u8", "u16", "u32", "u64", "u128", "usize",
];

/// A function's name, and the trait that can be added to make it unique.
#[derive(Clone, Default)]
pub struct Parsed<'a> {
    pub name: String,
    /// The trait that it implements, and where in `name` the type ends.
    pub of_trait: Option<(&'a str, usize)>,
}

impl<'a> Parsed<'a> {
    pub fn new(raw: &'a str) -> Self {
        let mut parsed = Self { name: String::with_capacity(raw.len().min(64)), of_trait: None };
        parsed.path(without_hash(raw), 0);
        if parsed.name.is_empty() {
            parsed.name.push_str("_unnamed");
        }
        parsed
    }

    pub fn trait_name(&self) -> Option<&'a str> {
        self.of_trait.map(|(name, _)| name)
    }

    /// `Type::Trait::method`.
    pub fn with_trait(self) -> String {
        match self.of_trait.and_then(|(name, at)| Some((name, self.name.split_at_checked(at)?))) {
            Some((name, (ty, method))) => format!("{ty}::{name}{method}"),
            None => self.name,
        }
    }

    fn path(&mut self, path: &'a str, depth: usize) {
        for (index, segment) in segments(path).enumerate() {
            match segment.strip_prefix('<').map(|it| it.strip_suffix('>').unwrap_or(it)) {
                None => self.push(word(segment)),
                Some(_) if depth == MAX_DEPTH => {}
                Some(inner) => match inner.strip_prefix("impl ") {
                    Some(header) => match split(header, " for ") {
                        (of_trait, Some(ty)) => self.owner(ty, Some(of_trait), depth + 1),
                        (ty, None) => self.owner(ty, None, depth + 1),
                    },
                    None if index == 0 => {
                        let (ty, of_trait) = split(inner, " as ");
                        self.owner(ty, of_trait, depth + 1);
                    }
                    // Generic arguments, as in `drop_in_place::<T>`.
                    None => {}
                },
            }
        }
    }

    /// Restarts the name at the type that an impl block is for. The block's own module is left out,
    /// since only one of the mangling schemes has it.
    fn owner(&mut self, ty: &'a str, of_trait: Option<&'a str>, depth: usize) {
        self.name.clear();
        let ty = referent(ty);
        match (shape(ty), of_trait) {
            (Some(shape), _) => self.push(shape),
            // An impl for every `T` is named after its trait.
            (None, Some(of_trait)) if is_parameter(ty) => {
                self.path(of_trait, depth);
                self.of_trait = None;
                return;
            }
            (None, _) => self.path(split(ty, "+").0, depth),
        }
        let name = of_trait.and_then(|path| segments(path).last()).map(word);
        self.of_trait = name.filter(|name| !name.is_empty()).map(|name| (name, self.name.len()));
    }

    /// Closures, async bodies, shims and `const _` have no identifier, so they get their function's
    /// name.
    fn push(&mut self, word: &str) {
        if !word.is_empty() && word != "_" {
            self.name.push_str(if self.name.is_empty() { "" } else { "::" });
            self.name.push_str(word);
        }
    }
}

/// `raw` without the legacy scheme's hash and what LLVM appends to a local symbol.
fn without_hash(raw: &str) -> &str {
    let raw =
        raw.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(".llvm.").unwrap_or(raw);
    let unhashed = || {
        let (path, hash) = raw.split_at_checked(raw.len().checked_sub(16)?)?;
        path.strip_suffix("::h").filter(|_| hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    unhashed().unwrap_or(raw)
}

/// The identifier that a segment starts with.
fn word(segment: &str) -> &str {
    let segment = segment.strip_prefix("r#").unwrap_or(segment);
    let ends = |c: char| match c {
        '_' | '.' | '$' | '@' | '~' => false,
        _ if c.is_ascii() => !c.is_ascii_alphanumeric(),
        _ => c.is_whitespace() || ftrace_format::render::escape::is_needed(c),
    };
    segment.split(ends).next().unwrap_or_default()
}

/// `ty` without the references, lifetimes and `dyn` in front of it.
fn referent(mut ty: &str) -> &str {
    loop {
        let prefixes = ["&", "mut ", "dyn ", "unsafe "];
        ty = if let Some(rest) = prefixes.iter().find_map(|prefix| ty.strip_prefix(prefix)) {
            rest
        } else if let Some(bounds) = ty.strip_prefix("(dyn ").filter(|it| it.ends_with(')')) {
            &bounds[..bounds.len() - 1]
        } else if ty.starts_with('\'') || ty.starts_with("for<") {
            split(ty, " ").1.unwrap_or_default()
        } else {
            return ty;
        };
    }
}

/// The word for a type that has no path. These are the standard library's.
fn shape(ty: &str) -> Option<&'static str> {
    Some(match ty.as_bytes() {
        b"()" => "unit",
        b"!" => "never",
        [b'(', ..] => "tuple",
        [b'*', ..] => "pointer",
        [b'[', ..] if split(&ty[1..], ";").1.is_some() => "array",
        [b'[', ..] => "slice",
        _ if ty.starts_with("fn(") || ty.starts_with("extern ") => "fn",
        _ => return None,
    })
}

fn is_parameter(ty: &str) -> bool {
    !ty.contains("::") && !PRIMITIVES.contains(&ty)
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(path);
    std::iter::from_fn(move || {
        let segment;
        (segment, rest) = split(rest?, "::");
        Some(segment)
    })
}

/// Splits `text` at the first `separator` that is outside all brackets.
fn split<'a>(text: &'a str, separator: &str) -> (&'a str, Option<&'a str>) {
    let (mut rest, separator, mut depth) = (text.as_bytes(), separator.as_bytes(), 0_usize);
    loop {
        if depth == 0 && rest.first() == separator.first() && rest.starts_with(separator) {
            let (before, after) = text.split_at(text.len() - rest.len());
            return (before, after.get(separator.len()..));
        }
        rest = match rest {
            [] => return (text, None),
            // An arrow, which the legacy scheme spells `.>`, and a constant such as `'>'`.
            [b'-' | b'.', b'>', rest @ ..] | [b'\'', _, b'\'', rest @ ..] => rest,
            [b'<' | b'(' | b'[' | b'{', rest @ ..] => {
                depth += 1;
                rest
            }
            [b'>' | b')' | b']' | b'}', rest @ ..] => {
                depth = depth.saturating_sub(1);
                rest
            }
            [_, rest @ ..] => rest,
        };
    }
}
