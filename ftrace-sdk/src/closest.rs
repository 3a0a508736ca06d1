//! The name that a mistyped word was probably meant to be.

/// Longer words are not worth the quadratic comparison.
const LONGEST: usize = 128;

/// The nearest of `names` to `word`, if it is near enough to be a slip of the fingers.
pub fn closest<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let near = (word.len() / 3).max(1);
    let alike = |name: &&str| word.len() <= LONGEST && name.len().abs_diff(word.len()) <= near;
    let scored = names.into_iter().filter(alike).map(|name| (distance(word, name), name));
    scored.min_by_key(|&(edits, _)| edits).filter(|&(edits, _)| edits <= near).map(|(_, name)| name)
}

/// Insertions, deletions, changes and swaps of neighbours, with case ignored.
fn distance(a: &str, b: &str) -> usize {
    let (a, b) = (a.to_ascii_lowercase().into_bytes(), b.to_ascii_lowercase().into_bytes());
    let mut above: Vec<usize> = (0..=b.len()).collect();
    let mut two_above = above.clone();
    for i in 0..a.len() {
        let mut row = vec![i + 1];
        for j in 0..b.len() {
            let mut best = (above[j] + usize::from(a[i] != b[j])).min(above[j + 1].min(row[j]) + 1);
            if i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j] {
                best = best.min(two_above[j - 1] + 1);
            }
            row.push(best);
        }
        two_above = std::mem::replace(&mut above, row);
    }
    above[b.len()]
}

#[test]
fn slips_are_recognised_and_strangers_are_not() {
    let names = ["rows", "table", "micros"];
    assert_eq!(closest("rwos", names), Some("rows"));
    assert_eq!(closest("TABLE", names), Some("table"));
    assert_eq!(closest("micro", names), Some("micros"));
    assert_eq!(closest("bytes", names), None);
}
