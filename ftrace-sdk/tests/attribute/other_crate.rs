//! The macros in a crate of edition 2021 that has renamed the SDK.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

/// Runs `source` as a program of its own.
fn run(name: &str, source: &str) -> Output {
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
    Command::new(env!("CARGO"))
        .args(["run", "--quiet", "--offline", "--message-format=short"])
        .env("CARGO_TARGET_DIR", crates.join("target"))
        .current_dir(root)
        .output()
        .unwrap()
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
