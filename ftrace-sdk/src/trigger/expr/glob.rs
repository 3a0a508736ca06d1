//! Shell patterns: `*`, `?`, `[a-z]`, `[!a-z]`, and `\` to take the next character as it is.

/// Whether `pattern` matches nothing but itself.
pub fn is_literal(pattern: &str) -> bool {
    !pattern.contains(['*', '?', '[', '\\'])
}

/// A compiled pattern. Matching takes at most the product of the two lengths in steps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Glob {
    pieces: Box<[Piece]>,
    /// The text of a pattern that has no wildcards but stars at its ends, as most do.
    plain: Option<Box<str>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Piece {
    Star,
    AnyOne,
    Char(char),
    Class { negated: bool, ranges: Box<[(char, char)]> },
}

impl Glob {
    /// Any text is a pattern: a `[` that is never closed, and a last `\`, stand for themselves.
    pub fn new(pattern: &str) -> Self {
        let (mut pieces, mut chars) = (Vec::new(), pattern.chars());
        // Once a class finds no end, no later one will; not looking again keeps this linear.
        let mut may_close = true;
        while let Some(c) = chars.next() {
            let piece = match c {
                '*' if pieces.last() == Some(&Piece::Star) => continue,
                '*' => Piece::Star,
                '?' => Piece::AnyOne,
                '\\' => Piece::Char(chars.next().unwrap_or('\\')),
                '[' if may_close => match class(chars.as_str()) {
                    Some((class, rest)) => {
                        chars = rest.chars();
                        class
                    }
                    None => {
                        may_close = false;
                        Piece::Char('[')
                    }
                },
                c => Piece::Char(c),
            };
            pieces.push(piece);
        }
        let inner = pieces.strip_prefix(&[Piece::Star]).unwrap_or(&pieces);
        let inner = inner.strip_suffix(&[Piece::Star]).unwrap_or(inner);
        Self { plain: inner.iter().map(Piece::literal).collect(), pieces: pieces.into() }
    }

    /// Whether the whole of `text` matches.
    pub fn matches(&self, text: &str) -> bool {
        self.matches_counting(text, &mut 0)
    }

    /// Like `matches`, and adds the work that it took to `steps`.
    pub fn matches_counting(&self, text: &str, steps: &mut usize) -> bool {
        *steps += 1;
        match (self.plain.as_deref(), &*self.pieces) {
            (None, _) => self.matches_chars(text.chars(), steps),
            (Some(plain), [Piece::Star, .., Piece::Star]) => {
                contains(text.as_bytes(), plain.as_bytes())
            }
            (Some(plain), [Piece::Star, ..]) => text.ends_with(plain),
            (Some(plain), [.., Piece::Star]) => text.starts_with(plain),
            (Some(plain), _) => text == plain,
        }
    }

    /// Like `matches`, with each byte that is not UTF-8 counted as one character.
    pub fn matches_bytes(&self, bytes: &[u8]) -> bool {
        match str::from_utf8(bytes) {
            Ok(text) => self.matches(text),
            Err(_) => {
                let chars = bytes.utf8_chunks().flat_map(|chunk| {
                    let strays = chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER);
                    chunk.valid().chars().chain(strays)
                });
                self.matches_chars(chars, &mut 0)
            }
        }
    }

    /// The longest text that every match must contain.
    pub fn longest_literal(&self) -> String {
        let runs = self.pieces.split(|piece| piece.literal().is_none());
        let longest = runs.max_by_key(|run| run.len()).unwrap_or_default();
        longest.iter().filter_map(Piece::literal).collect()
    }

    fn matches_chars(
        &self,
        mut text: impl Iterator<Item = char> + Clone,
        steps: &mut usize,
    ) -> bool {
        // Only the latest star needs backtracking: it can consume whatever an earlier one could.
        let (mut at, mut star) = (0, None);
        loop {
            *steps += 1;
            let fits = match self.pieces.get(at) {
                Some(Piece::Star) if at + 1 == self.pieces.len() => return true,
                Some(Piece::Star) => {
                    star = Some((at, text.clone()));
                    true
                }
                Some(piece) => text.next().is_some_and(|c| piece.takes(c, steps)),
                None if text.next().is_none() => return true,
                None => false,
            };
            if !fits {
                let Some((star_at, after_star)) = &mut star else { return false };
                if after_star.next().is_none() {
                    return false;
                }
                (at, text) = (*star_at, after_star.clone());
            }
            at += 1;
        }
    }
}

impl Piece {
    fn literal(&self) -> Option<char> {
        if let Self::Char(c) = self { Some(*c) } else { None }
    }

    #[inline]
    fn takes(&self, c: char, steps: &mut usize) -> bool {
        match self {
            Self::Star | Self::AnyOne => true,
            Self::Char(own) => *own == c,
            Self::Class { negated, ranges } => {
                *steps += ranges.len();
                ranges.iter().any(|&(low, high)| (low..=high).contains(&c)) != *negated
            }
        }
    }
}

/// Faster than `str::contains` on short names and fields, where that spends most of its time on
/// set-up.
fn contains(text: &[u8], part: &[u8]) -> bool {
    let Some(first) = part.first() else { return true };
    text.windows(part.len()).any(|window| window[0] == *first && window == part)
}

/// The class whose `[` comes just before `text`, and what follows it. A first `]` is a member.
fn class(text: &str) -> Option<(Piece, &str)> {
    let (negated, text) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest));
    let (end, _) = text.char_indices().skip(1).find(|&(_, c)| c == ']')?;
    let members: Vec<char> = text[..end].chars().collect();
    let (mut members, mut ranges) = (members.as_slice(), Vec::new());
    while let [low, '-', high, rest @ ..] | [low @ high, rest @ ..] = members {
        ranges.push((*low, *high));
        members = rest;
    }
    Some((Piece::Class { negated, ranges: ranges.into() }, &text[end + 1..]))
}
