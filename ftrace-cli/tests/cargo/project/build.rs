//! Tries out the compiler through the wrapper, as many build scripts do.

use std::env::var;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    assert!(var("RUSTC_BOOTSTRAP").is_err() && option_env!("RUSTC_BOOTSTRAP").is_none());
    let Ok(wrapper) = var("RUSTC_WRAPPER") else { return };
    let out = var("OUT_DIR").unwrap();
    let probe = format!("{out}/probe.rs");
    std::fs::write(&probe, "const _: () = assert!(option_env!(\"RUSTC_BOOTSTRAP\").is_none());").unwrap();
    let mut rustc = Command::new(wrapper);
    rustc.args([&var("RUSTC").unwrap(), &probe, "--crate-name=probe", "--crate-type=lib"]);
    assert!(rustc.args(["--emit=metadata", "--out-dir", &out]).status().unwrap().success());
}
