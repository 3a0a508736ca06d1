//! The whole-program hook on Linux for x86-64.

mod entry;
mod listing;
mod patch;
mod returns;
pub mod scan;
mod signals;
mod table;
mod trampoline;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::status::Status;
use crate::state::site::Site;
use crate::sys::stack::image::{self, Image};
use scan::{FrameKind, Instrumented};
use table::{Function, Table};

const NO_FLAG: &str =
    "no function is instrumented; build with RUSTC_BOOTSTRAP=1 RUSTFLAGS=\"-Z instrument-mcount\"";

/// What has gone wrong, for [`status`].
struct Faults {
    missing: Option<String>,
    unlinked: usize,
    foreign: usize,
    /// Why the last patch failed, if it did.
    patch: Option<std::io::Error>,
}

fn faults() -> MutexGuard<'static, Faults> {
    static FAULTS: Mutex<Faults> =
        Mutex::new(Faults { missing: None, unlinked: 0, foreign: 0, patch: None });
    FAULTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Patches every call of the hook off, and lists the program's sites. Runs once.
pub fn init() {
    trampoline::prepare();
    let image = image::own();
    let scanned = image.and_then(|image| scan::instrumented(image, entry::address()));
    let found = scanned.as_deref().unwrap_or_default();
    let mut faults = faults();
    // First, so that the rest of the start-up runs at full speed.
    faults.patch = patch::switch(found.iter().map(|function| (function.opcode, false))).err();
    let count = |frame| found.iter().filter(|function| function.frame == frame).count();
    (faults.unlinked, faults.foreign) = (count(FrameKind::Unlinked), count(FrameKind::Foreign));
    let symbols = match (image, &scanned) {
        (Some(image), Some(found)) => symbols(image, found),
        _ => Err("the program has no .eh_frame_hdr; link it with --eh-frame-hdr".to_owned()),
    };
    let symbols = symbols.unwrap_or_else(|missing| {
        faults.missing = Some(missing);
        &[]
    });
    let may_have_c = found.iter().any(|function| !is_rust(function, symbols));
    entry::KEEPS_ARGUMENTS.store(may_have_c, Relaxed);
    entry::TABLE.get_or_init(|| Table::new(listing::list(found, symbols)));
}

/// Whether its symbol shows that rustc compiled `function`. One with `#[no_mangle]` looks like C.
fn is_rust(function: &Instrumented, symbols: &[image::Function]) -> bool {
    let address = function.code.start;
    let from = symbols.partition_point(|symbol| symbol.address < address);
    let mut aliases = symbols.iter().skip(from).take_while(|symbol| symbol.address == address);
    aliases.any(|alias| is_rust_symbol(alias.symbol))
}

fn is_rust_symbol(symbol: &str) -> bool {
    // Rust's legacy scheme is that of C++, with a last segment of `h` and 16 digits.
    let hash = symbol.rsplit_once("17h").and_then(|(_, rest)| rest.split_once('E'));
    let is_legacy = hash
        .is_some_and(|(hash, _)| hash.len() == 16 && hash.bytes().all(|it| it.is_ascii_hexdigit()));
    // rustc makes a few functions with plain names, such as `__rust_try`.
    let is_generated =
        symbol == "main" || ["__rust", "__rg_"].iter().any(|it| symbol.starts_with(it));
    symbol.starts_with("_R") || is_legacy || is_generated
}

/// The symbol table, or why no function can be listed.
fn symbols<'a>(image: &'a Image, found: &[Instrumented]) -> Result<&'a [image::Function], String> {
    if found.is_empty() {
        return Err(NO_FLAG.to_owned());
    }
    match image.functions() {
        Ok([]) => Err("the program is stripped, so its functions have no names; keep its symbols, as strip = \"debuginfo\" does".to_owned()),
        Ok(symbols) => Ok(symbols),
        Err(error) => Err(format!("the names of its functions cannot be read from the program's file: {error}")),
    }
}

fn functions() -> &'static [Function] {
    entry::TABLE.get().map_or(&[], Table::functions)
}

fn is_on(function: &Function) -> bool {
    function.site.is_some_and(Site::is_on)
}

/// Patches the code so that exactly the functions whose sites are on call the hook.
pub fn patch() {
    entry::ACTIVE.store(functions().iter().any(is_on), Relaxed);
    if entry::ACTIVE.load(Relaxed) {
        signals::find_restorer();
    }
    let wanted = functions().iter().map(|function| (function.opcode, is_on(function)));
    faults().patch = patch::switch(wanted).err();
}

pub fn status() -> Status {
    let faults = faults();
    let count = |test: fn(&Function) -> bool| functions().iter().filter(|it| test(it)).count();
    let unwritable = faults.patch.as_ref().map(|error| {
        let effect = match count(|function| is_on(function) && !function.opcode.calls()) {
            0 => "functions that are off still call the hook, which costs a little".to_owned(),
            stuck => format!("{stuck} functions that should be on stay off"),
        };
        format!("the code cannot be patched, so {effect}: {error}")
    });
    let left_out = |count: usize, why| (count != 0).then(|| format!("left out: {count} {why}"));
    let limits = [
        unwritable,
        left_out(faults.unlinked, "without a frame pointer; add -C force-frame-pointers"),
        left_out(faults.foreign, "with another calling convention, such as extern \"win64\""),
        (!trampoline::is_usable()).then(|| {
            "the processor's shadow stack is on, so calls are recorded as ending at once".to_owned()
        }),
    ];
    Status {
        instrumented: functions().len(),
        listed: count(|function| function.site.is_some()),
        calling: count(|function| function.opcode.calls()),
        missing: faults.missing.clone(),
        limits: limits.into_iter().flatten().collect(),
    }
}

#[test]
fn rust_is_told_from_c_by_its_symbols() {
    let legacy = "_ZN3app3run17h0123456789abcdefE";
    let rust = ["_RNvC3app3run", legacy, &format!("{legacy}.llvm.7"), "__rust_try.2", "main"];
    assert!(rust.into_iter().all(is_rust_symbol));
    assert!(!["inflate", "_ZN3app17handle_connectionEv"].into_iter().any(is_rust_symbol));
}
