//! The counts of all cases, and their form in `instructions.txt`.

use std::fmt;
use std::str::FromStr;

/// A count has changed if it differs by more than both this part of it and [`SLACK`].
const TOLERANCE: f64 = 0.01;
/// Turning a page of the ring is spread over many calls, so counts are not whole numbers.
const SLACK: f64 = 0.5;

/// What one call executes, with the loop that repeats it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Count {
    pub instructions: f64,
    pub stores: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Same,
    Fell,
    Grew,
    New,
}

impl Count {
    pub fn change_from(self, was: Self) -> Change {
        let pairs = [(self.instructions, was.instructions), (self.stores, was.stores)];
        let margin = |was: f64| (was * TOLERANCE).max(SLACK);
        if pairs.iter().any(|&(now, was)| now > was + margin(was)) {
            Change::Grew
        } else if pairs.iter().any(|&(now, was)| now < was - margin(was)) {
            Change::Fell
        } else {
            Change::Same
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Same => "",
            Self::Fell => "fell",
            Self::Grew => "GREW",
            Self::New => "NEW",
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct Counts {
    /// The compiler and the kind of machine.
    pub machine: String,
    /// Each case's name and count.
    pub rows: Vec<(String, Count)>,
}

impl Counts {
    pub fn of(&self, name: &str) -> Option<Count> {
        self.rows.iter().find(|row| row.0 == name).map(|row| row.1)
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Generated: docs/performance.md says how. The counts hold for:")?;
        writeln!(f, "{}\n\n# for each call: instructions, stores", self.machine)?;
        self.rows.iter().try_for_each(|(name, Count { instructions, stores })| {
            writeln!(f, "{name:32} {instructions:7.1} {stores:6.1}")
        })
    }
}

impl FromStr for Counts {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let last_number = |text: &str| {
            let (rest, number) = text.rsplit_once(' ')?;
            let number = number.parse().ok().filter(|number: &f64| number.is_finite())?;
            Some((rest.trim_end().to_owned(), number))
        };
        let row = |line: &str| {
            let (rest, stores) = last_number(line)?;
            let (name, instructions) = last_number(&rest)?;
            Some((name, Count { instructions, stores }))
        };
        let mut lines =
            text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let machine = lines.next().filter(|line| line.starts_with("rustc "));
        let machine = machine.ok_or("instructions.txt does not begin with a compiler")?.to_owned();
        let rows = lines.map(|line| {
            row(line).ok_or_else(|| format!("instructions.txt: not a name and two counts: {line}"))
        });
        Ok(Self { machine, rows: rows.collect::<Result<_, _>>()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn count(instructions: f64, stores: f64) -> Count {
        Count { instructions, stores }
    }

    #[test]
    fn one_more_instruction_or_store_is_growth_until_it_is_within_the_tolerance() {
        let was = count(80.2, 12.0);
        assert_eq!(count(80.6, 12.1).change_from(was), Change::Same);
        assert_eq!(count(81.2, 12.0).change_from(was), Change::Grew);
        assert_eq!(count(70.0, 13.0).change_from(was), Change::Grew);
        assert_eq!(count(79.2, 12.0).change_from(was), Change::Fell);
        assert_eq!(count(1005.0, 12.0).change_from(count(1000.0, 12.0)), Change::Same);
    }

    #[test]
    fn the_file_reads_back_and_a_damaged_one_is_refused() {
        let rows = vec![("event, rejected by 1 filter".to_owned(), count(80.5, 12.0))];
        let counts = Counts { machine: "rustc 1.95.0; x86_64".into(), rows };
        let text = counts.to_string();
        assert_eq!(text.replace('\n', "\r\n").parse(), Ok(counts));
        assert!(text.replace("80.5", "NaN").parse::<Counts>().is_err());
        assert!(format!("{text}<<<<<<< HEAD\n").parse::<Counts>().is_err());
        assert!("call 1.0 1.0".parse::<Counts>().is_err());
    }
}
