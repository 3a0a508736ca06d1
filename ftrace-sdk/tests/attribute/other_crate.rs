//! The macros in a crate of edition 2021 that has renamed the SDK.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

/// Cargo, set to do `action` to `source` as a program of its own.
fn cargo(action: &str, name: &str, source: &str) -> Command {
    let sdk = Path::new(env!("CARGO_MANIFEST_DIR"));
    let crates = Path::new(env!("CARGO_TARGET_TMPDIR")).join("other_crate");
    let root = crates.join(name);
    let manifest = format!(
        "[package]\nname = {name:?}\nedition = \"2021\"\n[workspace]\n[profile.dev]\ndebug = false\n\
         [dependencies]\ntracer = {{ package = \"ftrace-sdk\", path = {sdk:?} }}\n"
    );
    fs::create_dir_all(root.join("src")).unwrap();
    fs::write(root.join("Cargo.toml"), manifest).unwrap();
    fs::write(root.join("src/main.rs"), source).unwrap();
    fs::copy(sdk.join("../Cargo.lock"), root.join("Cargo.lock")).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([action, "--quiet", "--offline"]);
    cargo.env("CARGO_TARGET_DIR", crates.join("target")).current_dir(root);
    cargo
}

fn run(name: &str, source: &str) -> Output {
    cargo("run", name, source).arg("--message-format=short").output().unwrap()
}

#[test]
#[ignore = "needs a build of its own"]
fn a_renamed_dependency_works_and_the_edition_is_kept() {
    let output = run("renamed", include_str!("programs/renamed.rs"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "needs a build of its own"]
fn errors_point_at_the_users_expression() {
    let source = include_str!("programs/mistaken.rs");
    let errors = String::from_utf8(run("mistaken", source).stderr).unwrap();
    let mut blamed: Vec<usize> = (errors.lines())
        .filter_map(|line| line.strip_prefix("src/main.rs:")?.split(':').next()?.parse().ok())
        .collect();
    blamed.sort_unstable();
    blamed.dedup();
    let marked = (1..).zip(source.lines()).filter(|(_, line)| line.ends_with("// wrong"));
    assert_eq!(blamed, marked.map(|(number, _)| number).collect::<Vec<_>>(), "{errors}");
}

#[test]
#[ignore = "needs a build of its own"]
fn main_is_traced_from_its_entry() {
    let mut cargo = cargo("run", "traced_main", include_str!("programs/traced_main.rs"));
    let output = cargo.env("FTRACE", "ftrace=function").output().unwrap();
    let trace = String::from_utf8(output.stdout).unwrap();
    assert!(trace.contains("traced_main::main <-?"), "{trace}");
    assert!(trace.contains("traced_main::leaf <-traced_main::main"), "{trace}");
}

#[test]
#[ignore = "needs a build of its own"]
fn any_lint_that_the_untraced_twin_passes_can_be_forbidden() {
    let help = Command::new("clippy-driver").args(["-W", "help"]).output().unwrap().stdout;
    let row = regex::Regex::new(r"(?m)^ *([a-z0-9:-]+) +(?:allow|warn|deny) ").unwrap();
    let help = String::from_utf8(help).unwrap();
    let mut lints: Vec<_> = row.captures_iter(&help).map(|row| row[1].replace('-', "_")).collect();
    assert!(lints.len() > 500, "{help}");
    let clippy = |source: &str, format: &str, level: &str, lints: &[String]| {
        let flags = lints.iter().map(|lint| format!("--{level}={lint}"));
        cargo("clippy", "strict", source).args([format, "--"]).args(flags).output().unwrap()
    };

    let source = include_str!("programs/strict.rs");
    let twin: Vec<_> = source.lines().filter(|line| !line.contains("::traced(")).collect();
    let warnings = clippy(&twin.join("\n"), "--message-format=json", "warn", &lints);
    assert!(warnings.status.success(), "{}", String::from_utf8_lossy(&warnings.stdout));
    let warnings = String::from_utf8(warnings.stdout).unwrap();
    lints.retain(|lint| lint != "warnings" && !warnings.contains(&format!(r#""code":"{lint}""#)));

    let output = clippy(source, "--message-format=human", "forbid", &lints);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
