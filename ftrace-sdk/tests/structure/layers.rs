//! Modules import only from the layers above them in docs/internals/architecture.md's table.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use regex::Regex;

fn sources(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => path
            .extension()
            .filter(|kind| *kind == "rs")
            .map(|_| path.to_owned())
            .into_iter()
            .collect(),
    }
}

/// The first segments of the paths that follow `crate::`, outside comments and tests.
fn imports(source: &str) -> Vec<String> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = Regex::new(r"(?m)^\s*//.*$").unwrap().replace_all(code, "");
    let paths = Regex::new(r"[^$]crate::(\w+|\{[^;]*\});?").unwrap();
    let nested = Regex::new(r"::(\w+|\{[^}]*\})").unwrap();
    let first_segments = |found: regex::Captures<'_>| {
        let list = nested.replace_all(&found[1], "");
        list.split(',')
            .map(|name| name.trim_matches(['{', '}', ' ', '\n']).to_owned())
            .collect::<Vec<_>>()
    };
    paths.captures_iter(&code).flat_map(first_segments).filter(|name| !name.is_empty()).collect()
}

#[test]
fn imports_are_found_in_every_form() {
    let source =
        " use crate::a::B;\nuse crate::{c, d::{E, F}};\n// crate::g\nfn h() { crate::i::j() }";
    assert_eq!(imports(source), ["a", "c", "d", "i"]);
}

#[test]
fn modules_import_only_from_earlier_layers() {
    let architecture =
        std::fs::read_to_string(crate::in_repository("docs/internals/architecture.md")).unwrap();
    let mut layers = BTreeMap::new();
    for row in Regex::new(r"(?m)^\| (\d+) \| `(\w+)` \|").unwrap().captures_iter(&architecture) {
        layers.insert(row[2].to_owned(), row[1].parse::<u32>().unwrap());
    }
    let root = crate::in_repository("ftrace-sdk/src");
    let (mut faults, mut unseen) = (Vec::new(), layers.clone());
    for file in sources(&root) {
        let within = file.strip_prefix(&root).unwrap();
        let module =
            Path::new(within.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap();
        if module == "lib" || within.iter().any(|part| part == "tests" || part == "tests.rs") {
            continue;
        }
        unseen.remove(module);
        let Some(own) = layers.get(module) else {
            faults.push(format!("{module} has no layer"));
            continue;
        };
        for import in imports(&std::fs::read_to_string(&file).unwrap()) {
            let is_of_format_crate = ["options", "record", "value"].contains(&import.as_str());
            if import != module
                && !is_of_format_crate
                && layers.get(&import).is_none_or(|layer| layer >= own)
            {
                faults.push(format!("{} imports {import}", within.display()));
            }
        }
    }
    faults.extend(unseen.keys().map(|module| format!("{module} does not exist")));
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn only_sys_has_code_for_an_operating_system() {
    // These choose or export the whole-program hook, which is in assembly for one platform.
    let exempt = ["sys", "mcount/mod.rs", "api/fuzzing.rs"];
    let specific = Regex::new(r#"libc::|"/proc/|target_os|cfg!?\(.*\b(unix|windows)\b"#).unwrap();
    let root = crate::in_repository("ftrace-sdk/src");
    let mut files = sources(&root);
    files.retain(|file| {
        let source = std::fs::read_to_string(file).unwrap();
        specific.is_match(source.split("#[cfg(test)]\nmod tests {").next().unwrap())
    });
    assert!(files.contains(&root.join("sys/mod.rs")));
    files.retain(|file| !exempt.iter().any(|path| file.starts_with(root.join(path))));
    assert!(files.is_empty(), "{files:#?}");
}
