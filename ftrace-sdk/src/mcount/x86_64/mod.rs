//! The whole-program hook on Linux for x86-64.

mod entry;
mod listing;
mod patch;
mod patchable;
mod returns;
#[cfg(not(ftrace_no_decoder))]
pub mod scan;
mod signals;
mod table;
mod trampoline;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::status::Status;
use crate::sys::stack;
use crate::sys::stack::image::{self, Image};
use patchable::Stubs;
use table::{FrameKind, Function, Instrumented, TABLE, Table};

const NO_FLAG: &str = "no function is instrumented; build with `cargo ftrace`, or with \
    RUSTC_BOOTSTRAP=1 RUSTFLAGS=\"-Z instrument-mcount\"";

/// What patching needs, and what has gone wrong, for [`status`].
struct Patcher {
    stubs: Stubs,
    missing: Option<String>,
    unlinked: usize,
    foreign: usize,
    /// Rows of the table of patchable entries that lead to no five-byte no-op.
    unusable: usize,
    /// Why the last patch failed, if it did.
    error: Option<std::io::Error>,
}

fn patcher() -> MutexGuard<'static, Patcher> {
    static PATCHER: Mutex<Patcher> = Mutex::new(Patcher {
        stubs: Stubs::NONE,
        missing: None,
        unlinked: 0,
        foreign: 0,
        unusable: 0,
        error: None,
    });
    PATCHER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Patches every call of the hook off, and lists the program's sites. Runs once.
pub fn init() {
    trampoline::prepare();
    let image = image::own();
    image.inspect(|image| patchable::prepare(image));
    let scanned = image.and_then(calls_of_mcount);
    let has_unwind_table = scanned.is_some();
    let mut found = scanned.unwrap_or_default();
    let mut patcher = patcher();
    // First, so that the rest of the start-up runs at full speed.
    patcher.error = patch::switch_off(found.iter().map(|function| function.opcode)).err();

    let (entries, unusable) = image.map(patchable::find).unwrap_or_default();
    // A function that has both is traced by its entry.
    found.retain(|it| entries.binary_search_by_key(&it.code.start, |it| it.code.start).is_err());
    let count = |frame| found.iter().filter(|function| function.frame == frame).count();
    (patcher.unlinked, patcher.foreign) = (count(FrameKind::Unlinked), count(FrameKind::Foreign));
    let symbols = match image {
        Some(image) if has_unwind_table || !entries.is_empty() => {
            symbols(image, found.len() + entries.len() + unusable)
        }
        _ => Err("the program has no .eh_frame_hdr; link it with --eh-frame-hdr".to_owned()),
    };
    patcher.unusable = if symbols.is_ok() { unusable } else { 0 };
    let symbols = symbols.unwrap_or_else(|missing| {
        patcher.missing = Some(missing);
        &[]
    });
    let may_have_c = found.iter().any(|function| !is_rust(function, symbols));
    entry::KEEPS_ARGUMENTS.store(may_have_c, Relaxed);
    let returns_to =
        if entries.is_empty() { trampoline::address() } else { patchable::trampoline::address() };
    stack::TRAMPOLINE.store(returns_to, Relaxed);
    found.extend(entries);
    found.sort_by_key(|function| function.code.start);
    TABLE.get_or_init(|| Table::new(listing::list(&found, symbols)));
}

#[cfg(not(ftrace_no_decoder))]
fn calls_of_mcount(image: &Image) -> Option<Vec<Instrumented>> {
    scan::instrumented(image, entry::address())
}

/// `cargo ftrace` sets this `cfg` with the feature `mcount`, since it cannot add the feature's
/// dependencies to a program's build. Patchable entries need no decoder.
#[cfg(ftrace_no_decoder)]
fn calls_of_mcount(_: &Image) -> Option<Vec<Instrumented>> {
    Some(Vec::new())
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
fn symbols(image: &Image, instrumented: usize) -> Result<&[image::Function], String> {
    match image.functions() {
        Ok(_) if instrumented == 0 => Err(NO_FLAG.to_owned()),
        Ok([]) => Err("the program is stripped, so its functions have no names; keep its symbols, as strip = \"debuginfo\" does".to_owned()),
        Ok(symbols) => Ok(symbols),
        Err(error) => Err(format!("the names of its functions cannot be read from the program's file: {error}")),
    }
}

fn functions() -> &'static [Function] {
    TABLE.get().map_or(&[], Table::functions)
}

/// Patches the code so that exactly the functions whose sites are on call the hook.
pub fn patch() {
    let mut patcher = patcher();
    let on = || functions().iter().filter(|function| function.is_on());
    entry::ACTIVE.store(on().any(|function| !function.opcode.is_entry()), Relaxed);
    if on().next().is_some() {
        signals::find_restorer();
    }
    patcher.error = patcher.stubs.switch(functions()).err();
}

pub fn status() -> Status {
    let patcher = patcher();
    let count = |test: fn(&Function) -> bool| functions().iter().filter(|it| test(it)).count();
    let unwritable = patcher.error.as_ref().map(|error| {
        let effect = match count(|function| function.is_on() && !function.opcode.calls()) {
            0 => "functions that are off still call the hook, which costs a little".to_owned(),
            stuck => format!("{stuck} functions that should be on stay off"),
        };
        format!("the code cannot be patched, so {effect}: {error}")
    });
    let left_out = |count: usize, why| (count != 0).then(|| format!("left out: {count} {why}"));
    let limits = [
        unwritable,
        left_out(patcher.unlinked, "without a frame pointer; add -C force-frame-pointers"),
        left_out(patcher.unusable, "whose patchable entry is not one no-op of five bytes"),
        left_out(patcher.foreign, "with another calling convention, such as extern \"win64\""),
        (!trampoline::is_usable() && count(|function| !function.opcode.is_entry()) != 0).then(
            || {
                "the processor's shadow stack is on, so calls are recorded as ending at once"
                    .to_owned()
            },
        ),
    ];
    Status {
        instrumented: functions().len(),
        listed: count(|function| function.site.is_some()),
        calling: count(|function| function.opcode.calls()),
        missing: patcher.missing.clone(),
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
