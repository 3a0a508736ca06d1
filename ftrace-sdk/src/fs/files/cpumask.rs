//! The syntax of `tracing_cpumask`.

use crate::error::{Error, Quoted, Result};
use crate::fs::input::decimal;

/// Groups of 32 CPUs, the highest first, with commas between them.
pub fn format(mask: &[bool]) -> String {
    let groups = mask.chunks(32).rev().map(|group| {
        let bits = group.iter().rev().fold(0, |bits: u32, &on| bits << 1 | u32::from(on));
        format!("{bits:0width$x}", width = group.len().div_ceil(4))
    });
    groups.collect::<Vec<_>>().join(",")
}

/// For each of `cpus` CPUs, whether the hexadecimal mask `text` has it.
pub fn parse(text: &str, cpus: usize) -> Result<Vec<bool>> {
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
    // A shorter group after a comma is far more likely a list, as in `0,1`.
    let is_group = |(index, group): (usize, &str)| {
        (if index == 0 { !group.is_empty() } else { group.len() == 8 })
            && group.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    if !digits.split(',').enumerate().all(is_group) {
        return Err(not_a_mask(text, cpus));
    }
    let mut mask = vec![false; cpus];
    for (place, bits) in digits.chars().rev().filter_map(|digit| digit.to_digit(16)).enumerate() {
        for cpu in (0..4).filter(|bit| bits >> bit & 1 == 1).map(|bit| place * 4 + bit) {
            *mask.get_mut(cpu).ok_or_else(|| {
                Error::invalid(format!("the mask has CPU {cpu}, and the highest is {}", cpus - 1))
            })? = true;
        }
    }
    Ok(mask)
}

fn not_a_mask(text: &str, cpus: usize) -> Error {
    let quoted = Quoted(text);
    match list(text, cpus) {
        Some(mask) => Error::invalid(format!(
            "{quoted} looks like a list of CPUs, but this file takes a hexadecimal mask; \
             for those CPUs write {}",
            format(&mask)
        )),
        None => Error::invalid(format!(
            "{quoted} is not a hexadecimal mask, such as 3 for CPUs 0 and 1; \
             in a long one, each comma is followed by 8 digits"
        )),
    }
}

/// Reads a list such as `0,2-3`, as `taskset -c` takes it. CPUs that do not exist are left out.
fn list(text: &str, cpus: usize) -> Option<Vec<bool>> {
    let mut mask = vec![false; cpus];
    let number = |word| usize::try_from(decimal(word).ok()?).ok();
    for item in text.split([',', ' ']).filter(|item| !item.is_empty()).take(cpus.max(64)) {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let range = number(first)?..=number(last)?.min(cpus - 1);
        mask.get_mut(range).unwrap_or_default().fill(true);
    }
    mask.contains(&true).then_some(mask)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_mask_is_read_as_it_is_shown() {
        let mask: Vec<_> = (0..72).map(|cpu| [0, 33, 71].contains(&cpu)).collect();
        assert_eq!(format(&mask), "80,00000002,00000001");
        for text in ["80,00000002,00000001", "0x800000000200000001"] {
            assert_eq!(parse(text, 72), Ok(mask.clone()));
        }
    }

    #[test]
    fn a_list_is_refused_with_its_mask() {
        for (text, mask) in [("0,1", "03"), ("0, 2", "05"), ("1-3,7", "8e"), ("0 1", "03")] {
            let refusal = parse(text, 8).unwrap_err().to_string();
            assert!(refusal.contains("list of CPUs") && refusal.ends_with(mask), "{refusal}");
        }
        for text in ["", ",", "f,f", "9-3", "-1", "100"] {
            assert!(!parse(text, 8).unwrap_err().to_string().contains("list"), "{text}");
        }
    }
}
