//! Packs the tracer's source into `cargo-ftrace`, which must compile it with each program's compiler.
//!
//! The crates lie beside this one: under their names in a checkout, and with their version as well
//! among unpacked packages. Where they do not, the command asks the registry for them.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const CRATES: [&str; 5] =
    ["ftrace-http", "ftrace-sdk", "ftrace-format", "ftrace-macros", "ftrace-ring"];
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Only the code that records, or that runs at the start of a program, is worth optimizing.
const PROFILE: &str = r#"
[profile.tracer]
inherits = "release"
opt-level = 0
debug = false
debug-assertions = false
overflow-checks = false
incremental = false
lto = false
panic = "unwind"

[profile.tracer.package]
ftrace-sdk.opt-level = 2
ftrace-ring.opt-level = 2
ftrace-format.opt-level = 1
rustc-demangle.opt-level = 2
"#;

fn main() -> Result<(), Box<dyn Error>> {
    let here = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let parent = here.parent().unwrap_or(&here);
    let find = |name: &str| {
        let places = [format!("{name}-{VERSION}"), name.to_owned()].map(|it| parent.join(it));
        places.into_iter().find(|place| place.join("Cargo.toml").is_file())
    };
    let crates: Vec<_> = CRATES.into_iter().map(find).collect::<Option<_>>().unwrap_or_default();

    let mut made = vec![("lib.rs".to_owned(), String::new())];
    let mut files = Vec::new();
    let mut is_checkout = false;
    for (name, directory) in CRATES.iter().zip(&crates) {
        let manifest = read(&directory.join("Cargo.toml"))?;
        is_checkout |= manifest.contains("version.workspace");
        // The tests are not packed, and neither are the crates that only they need.
        let is_for_tests = |header: &str| header.contains("dev-dep") || header.starts_with("[[");
        made.push((format!("{name}/Cargo.toml"), tables(&manifest, |it| !is_for_tests(it))));
        println!("cargo::rerun-if-changed={}", directory.join("src").display());
        list(&directory.join("src"), &format!("{name}/src"), &mut files)?;
    }
    let root = if is_checkout { parent } else { &here };
    let shared = if is_checkout { read(&root.join("Cargo.toml"))? } else { String::new() };
    made.push(("Cargo.toml".to_owned(), manifest(&shared, !crates.is_empty())?));
    made.extend(read(&root.join("Cargo.lock")).ok().map(|lock| ("Cargo.lock".to_owned(), lock)));

    let mut code = String::from("&[\n");
    for (name, text) in made {
        writeln!(code, "({name:?}, {text:?}.as_bytes()),")?;
    }
    for (name, path) in files {
        writeln!(code, "({name:?}, include_bytes!({path:?})),")?;
    }
    Ok(fs::write(out.join("tracer.rs"), code + "]")?)
}

/// The manifest of a package that needs the tracer's crates. `shared` is their workspace's, if any.
fn manifest(shared: &str, is_packed: bool) -> Result<String, std::fmt::Error> {
    let mut text = String::from(
        "[package]\nname = \"ftrace-tracer\"\nedition = \"2024\"\n\n[lib]\npath = \"lib.rs\"\n\n\
         [workspace]\n\n[dependencies]\n",
    );
    for name in &CRATES[..2] {
        let path = if is_packed { format!(", path = {name:?}") } else { String::new() };
        writeln!(text, "{name} = {{ version = \"={VERSION}\"{path} }}")?;
    }
    if is_packed && shared.is_empty() {
        text += "\n[patch.crates-io]\n";
        CRATES[1..].iter().try_for_each(|name| writeln!(text, "{name}.path = {name:?}"))?;
    }
    Ok(text + PROFILE + &tables(shared, |header| header.starts_with("[workspace.")))
}

fn read(path: &Path) -> io::Result<String> {
    let text = fs::read_to_string(path)?;
    println!("cargo::rerun-if-changed={}", path.display());
    Ok(text)
}

/// The tables of one of this project's manifests whose headers are wanted.
fn tables(manifest: &str, is_wanted: impl Fn(&str) -> bool) -> String {
    let mut is_kept = false;
    let lines = manifest.split_inclusive('\n').filter(|line| {
        if line.starts_with('[') {
            is_kept = is_wanted(line);
        }
        is_kept
    });
    lines.collect()
}

/// Adds the files at or under `path`, in order, each with its name under `name`.
fn list(path: &Path, name: &str, files: &mut Vec<(String, PathBuf)>) -> io::Result<()> {
    if !path.is_dir() {
        files.push((name.to_owned(), path.to_owned()));
        return Ok(());
    }
    let mut entries = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    // An editor's files may be gone by the time of compiling.
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries
        .iter()
        .try_for_each(|it| list(&it.path(), &format!("{name}/{}", it.file_name().display()), files))
}
