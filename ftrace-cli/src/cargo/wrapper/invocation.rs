//! One run of the compiler, as Cargo has asked for it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The compiler's command line.
pub struct Invocation {
    /// The wrappers that come after this one, then `rustc`, then its arguments.
    words: Vec<OsString>,
    /// The index of `rustc` in `words`.
    compiler: usize,
    /// The arguments, with those of any `@FILE` in its place.
    arguments: Vec<String>,
}

impl Invocation {
    /// `None` without a compiler.
    pub fn new(words: Vec<OsString>) -> Option<Self> {
        let is_option = |word: &OsString| matches!(word.as_encoded_bytes(), [b'-' | b'@', ..]);
        let compiler = words.iter().position(is_option).unwrap_or(words.len()).checked_sub(1)?;
        let expand = |word: &OsString| {
            let word = word.to_string_lossy();
            match word.strip_prefix('@').map(std::fs::read_to_string) {
                Some(Ok(file)) => file.lines().map(str::to_owned).collect(),
                _ => vec![word.into_owned()],
            }
        };
        let arguments = words[compiler + 1..].iter().flat_map(expand).collect();
        Some(Self { words, compiler, arguments })
    }

    /// The command as it was asked for.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        command
    }

    /// The compiler alone, with no wrapper and no argument.
    pub fn compiler(&self) -> Command {
        Command::new(&self.words[self.compiler])
    }

    pub fn has(&self, flag: &str) -> bool {
        self.arguments.iter().any(|argument| argument == flag)
    }

    /// Each value of `option`, as in `--target T`, `--target=T`, `-C V` or `-CV`.
    pub fn values<'a>(&'a self, option: &'a str) -> impl Iterator<Item = &'a str> {
        self.arguments.iter().enumerate().filter_map(move |(at, argument)| {
            match argument.strip_prefix(option)? {
                "" => self.arguments.get(at + 1).map(String::as_str),
                rest if option.starts_with("--") => rest.strip_prefix('='),
                rest => Some(rest),
            }
        })
    }

    pub fn value<'a>(&'a self, option: &'a str) -> Option<&'a str> {
        self.values(option).last()
    }

    /// The value that `-C NAME=VALUE` has in the end.
    pub fn codegen(&self, name: &str) -> Option<&str> {
        self.values("-C").filter_map(|it| it.strip_prefix(name)?.strip_prefix('=')).last()
    }

    pub fn name(&self) -> &str {
        self.value("--crate-name").unwrap_or_default()
    }

    pub fn source(&self) -> Option<&str> {
        self.arguments.iter().map(String::as_str).find(|argument| argument.ends_with(".rs"))
    }

    pub fn out_dir(&self) -> &Path {
        Path::new(self.value("--out-dir").unwrap_or_default())
    }

    /// The path of an output, such as the library with `"lib"` and `"rlib"`.
    pub fn output(&self, prefix: &str, extension: &str) -> PathBuf {
        let hash = self.codegen("extra-filename").unwrap_or_default();
        self.out_dir().join(format!("{prefix}{}{hash}", self.name())).with_extension(extension)
    }

    /// The name and the file of each crate that this one may use.
    pub fn externs(&self) -> impl Iterator<Item = (&str, &str)> {
        let externs = self.values("--extern").filter_map(|it| it.split_once('='));
        externs.map(|(name, file)| (name.rsplit(':').next().unwrap_or(name), file))
    }

    pub fn has_feature(&self, feature: &str) -> bool {
        self.values("--cfg").any(|cfg| cfg == format!("feature=\"{feature}\""))
    }

    pub fn makes(&self, crate_type: &str) -> bool {
        self.values("--crate-type").flat_map(|it| it.split(',')).any(|it| it == crate_type)
    }

    /// Whether it makes a binary, an example, a test or a benchmark.
    pub fn makes_program(&self) -> bool {
        self.has("--test") || self.makes("bin") || self.value("--crate-type").is_none()
    }

    /// Whether it makes a build script, a procedural macro or the tests of one.
    pub fn serves_the_build(&self) -> bool {
        self.name().starts_with("build_script_")
            || self.makes("proc-macro")
            || self.values("--extern").any(|it| it == "proc_macro")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Invocation {
        Invocation::new(line.split(' ').map(OsString::from).collect()).unwrap()
    }

    #[test]
    fn options_are_read_in_each_spelling() {
        let rustc = parse(
            "sccache rustc --crate-name app --target-x --target=t -C strip=none -Cstrip=symbols \
             -C extra-filename=-1f --out-dir /o --extern priv:log=/o/liblog.rlib --crate-type lib",
        );
        assert_eq!(rustc.compiler().get_program(), "rustc");
        assert_eq!(rustc.command().get_program(), "sccache");
        assert_eq!((rustc.value("--target"), rustc.codegen("strip")), (Some("t"), Some("symbols")));
        assert_eq!(rustc.externs().collect::<Vec<_>>(), [("log", "/o/liblog.rlib")]);
        assert_eq!(rustc.output("lib", "rlib"), Path::new("/o/libapp-1f.rlib"));
        assert!(!rustc.makes_program() && parse("rustc --crate-name a --cfg test").makes_program());
    }

    #[test]
    fn arguments_may_come_from_a_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "--crate-name\nbuild_script_build\n").unwrap();
        let words = vec!["rustc".into(), format!("@{}", file.path().display()).into()];
        assert!(Invocation::new(words).unwrap().serves_the_build());
    }
}
