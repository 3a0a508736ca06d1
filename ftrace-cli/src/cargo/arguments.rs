//! The arguments that the user has given for Cargo. A few of them matter to this command too.

use std::ffi::OsString;

/// Options of `cargo run` that take a value. Any other plain word begins the program's arguments.
const WITH_VALUE: &str = "-p --package --bin --example -F --features -j --jobs --profile -Z \
    --lockfile-path --message-format --color";

/// Short options can share a dash, as in `-rp app`. The first that takes a value ends the word, or
/// else the rest of the word is that value.
fn takes_a_value(option: &str) -> bool {
    let is_listed = |option: &str| WITH_VALUE.split(' ').any(|it| it == option);
    let letters = option.strip_prefix('-').filter(|letters| !letters.starts_with('-'));
    letters.map_or(is_listed(option), |letters| {
        letters.find(|letter| is_listed(&format!("-{letter}")))
            == Some(letters.len().wrapping_sub(1))
    })
}

#[derive(Debug, Default, PartialEq)]
pub struct Arguments {
    /// All but `--config` and `--target-dir`, which the command gives anew.
    pub passed_on: Vec<OsString>,
    pub configs: Vec<String>,
    pub target_dir: Option<String>,
    pub manifest_path: Option<String>,
    pub targets: Vec<String>,
    pub is_offline: bool,
    pub is_quiet: bool,
    pub wants_help: bool,
}

impl Arguments {
    /// Leaves mistakes for Cargo to find. With `is_run`, a plain word ends Cargo's own arguments.
    pub fn parse(arguments: &[OsString], is_run: bool) -> Self {
        let mut parsed = Self::default();
        let mut rest = arguments;
        while let [first, after @ ..] = rest {
            let word = first.to_str().unwrap_or_default();
            if word == "--" || is_run && !word.starts_with('-') {
                break;
            }
            let next = after.first().and_then(|next| next.to_str());
            let (name, value) = word.split_once('=').map_or((word, next), |it| (it.0, Some(it.1)));
            let mut has_value = true;
            match (name, value.map(str::to_owned)) {
                ("--config", Some(value)) => parsed.configs.push(value),
                ("--target-dir", Some(value)) => parsed.target_dir = Some(value),
                ("--manifest-path", Some(value)) => parsed.manifest_path = Some(value),
                ("--target", Some(value)) => parsed.targets.push(value),
                _ => has_value = value.is_some() && takes_a_value(name),
            }
            parsed.is_offline |= matches!(word, "--offline" | "--frozen");
            parsed.is_quiet |= matches!(word, "-q" | "--quiet");
            parsed.wants_help |= matches!(word, "-h" | "--help");
            let (option, after) = rest.split_at(1 + usize::from(has_value && name == word));
            if !(has_value && matches!(name, "--config" | "--target-dir")) {
                parsed.passed_on.extend_from_slice(option);
            }
            rest = after;
        }
        parsed.passed_on.extend_from_slice(rest);
        parsed
    }

    pub fn config_options(&self) -> impl Iterator<Item = &str> {
        self.configs.iter().flat_map(|config| ["--config", config])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(OsString::from).collect()
    }

    #[test]
    fn options_are_found_in_both_spellings() {
        let line =
            "--target a --target=b --config k=v --config=l=w -q --target-dir=t filter --frozen";
        let expected = Arguments {
            passed_on: words("--target a --target=b -q filter --frozen"),
            configs: vec!["k=v".into(), "l=w".into()],
            target_dir: Some("t".into()),
            targets: vec!["a".into(), "b".into()],
            is_offline: true,
            is_quiet: true,
            ..Arguments::default()
        };
        assert_eq!(Arguments::parse(&words(line), false), expected);
    }

    #[test]
    fn the_programs_arguments_and_mistakes_are_passed_on_as_they_are() {
        for line in ["--bin app -- --config x --help", "-p app serve --target-dir x -q", "--config"]
        {
            let expected = Arguments { passed_on: words(line), ..Arguments::default() };
            assert_eq!(Arguments::parse(&words(line), true), expected);
        }
        for line in ["--bin app --target a", "-rp app --target a", "-papp --target a"] {
            assert_eq!(Arguments::parse(&words(line), true).targets, ["a"], "{line}");
        }
    }
}
