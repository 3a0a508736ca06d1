//! The name that a mistyped word was probably meant to be.

/// Longer words are not worth the quadratic comparison.
const LONGEST: usize = 128;
/// The search stops after comparing this many pairs of bytes.
const MAX_PAIRS: usize = 1 << 24;

/// The nearest of `names` to `word`, if it is near enough to be a typo.
pub fn closest<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if word.len() > LONGEST {
        return None;
    }
    let letters = Letters::of(word);
    let (mut best, mut to_beat, mut pairs) = (None, (word.len() / 3).max(1) + 1, 0);
    for name in names {
        if name.len().abs_diff(word.len()) >= to_beat || letters.least_edits(name) >= to_beat {
            continue;
        }
        let (ours, theirs) = differing(word.as_bytes(), name.as_bytes());
        let edits = distance(ours, theirs);
        if edits < to_beat {
            (best, to_beat) = (Some(name), edits);
        }
        pairs += ours.len() * theirs.len();
        if pairs > MAX_PAIRS {
            break;
        }
    }
    best
}

/// How often a word has each byte, with case ignored.
struct Letters {
    counts: [u8; 256],
    len: usize,
}

impl Letters {
    fn of(word: &str) -> Self {
        let mut counts = [0; 256];
        word.bytes().for_each(|byte| counts[usize::from(byte.to_ascii_lowercase())] += 1);
        Self { counts, len: word.len() }
    }

    /// A cheap lower bound of the distance: each byte that the other lacks takes an edit.
    fn least_edits(&self, name: &str) -> usize {
        let (mut left, mut shared) = (self.counts, 0);
        for byte in name.bytes() {
            let count = &mut left[usize::from(byte.to_ascii_lowercase())];
            shared += usize::from(*count > 0);
            *count = count.saturating_sub(1);
        }
        self.len.max(name.len()) - shared
    }
}

/// `a` and `b` without their common prefix and suffix.
fn differing<'a>(a: &'a [u8], b: &'a [u8]) -> (&'a [u8], &'a [u8]) {
    let same = |(a, b): &(&u8, &u8)| a.eq_ignore_ascii_case(b);
    let start = a.iter().zip(b).take_while(same).count();
    let (a, b) = (&a[start..], &b[start..]);
    let end = a.iter().rev().zip(b.iter().rev()).take_while(same).count();
    (&a[..a.len() - end], &b[..b.len() - end])
}

/// The edit distance: insertions, deletions, changes and swaps of neighbours, with case ignored.
fn distance(a: &[u8], b: &[u8]) -> usize {
    let (a, b) = (a.to_ascii_lowercase(), b.to_ascii_lowercase());
    let mut above: Vec<usize> = (0..=b.len()).collect();
    let (mut two_above, mut row) = (above.clone(), above.clone());
    for i in 0..a.len() {
        row[0] = i + 1;
        for j in 0..b.len() {
            let mut best = (above[j] + usize::from(a[i] != b[j])).min(above[j + 1].min(row[j]) + 1);
            if i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j] {
                best = best.min(two_above[j - 1] + 1);
            }
            row[j + 1] = best;
        }
        (two_above, above, row) = (above, row, two_above);
    }
    above[b.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_are_recognised_and_strangers_are_not() {
        let names = ["rows", "table", "micros"];
        assert_eq!(closest("rwos", names), Some("rows"));
        assert_eq!(closest("TABLE", names), Some("table"));
        assert_eq!(closest("micro", names), Some("micros"));
        assert_eq!(closest("bytes", names), None);
    }

    #[test]
    fn the_short_cuts_agree_with_the_whole_comparison() {
        let word = |number: u32| (0..number.ilog(3)).map(move |at| number / 3_u32.pow(at) % 3);
        let words: Vec<String> = (1..243)
            .map(|n| word(n).map(|digit| ['a', 'B', 'c'][digit as usize]).collect())
            .collect();
        for (a, b) in words.iter().flat_map(|a| words.iter().map(move |b| (a, b))) {
            let whole = distance(a.as_bytes(), b.as_bytes());
            let (ours, theirs) = differing(a.as_bytes(), b.as_bytes());
            assert_eq!(distance(ours, theirs), whole, "{a} {b}");
            assert!(Letters::of(a).least_edits(b) <= whole, "{a} {b}");
        }
    }
}
