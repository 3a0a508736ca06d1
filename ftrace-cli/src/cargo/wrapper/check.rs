//! Whether a program that has just been linked can be traced.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, elf};

/// How a patchable function begins: maybe with `endbr64`, then with a no-op of five bytes.
const ENDBR: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const NO_OP: &[u8] = &[0x0f, 0x1f, 0x44, 0x00, 0x08];

/// An error if nothing in `file` can be traced, and a warning if something cannot.
pub fn program(file: &[u8]) -> Result<Option<String>> {
    let header =
        elf::FileHeader64::<LE>::parse(file).ok().context("it is no ELF file for x86-64")?;
    let malformed = |error| anyhow::anyhow!("it is a malformed ELF file: {error}");
    let sections = header.sections(LE, file).map_err(malformed)?;
    let symbols = sections.symbols(LE, file, elf::SHT_SYMTAB).map_err(malformed)?;
    let (mut has_hook, mut patchable) = (false, BTreeSet::new());
    for (index, symbol) in symbols.enumerate().filter(|(_, it)| it.st_type() == elf::STT_FUNC) {
        has_hook |= symbols.symbol_name(LE, symbol).is_ok_and(|name| name == b"__ftrace_entry");
        let code = || {
            let section =
                sections.section(symbols.symbol_section(LE, symbol, index).ok()??).ok()?;
            let offset = symbol.st_value(LE).checked_sub(section.sh_addr(LE))?;
            section.data(LE, file).ok()?.get(usize::try_from(offset).ok()?..)
        };
        if code().is_some_and(|code| code.strip_prefix(ENDBR).unwrap_or(code).starts_with(NO_OP)) {
            patchable.insert(symbol.st_value(LE));
        }
    }
    let table = sections.section_by_name(LE, b"__patchable_function_entries");
    let rows = table.map_or(0, |(_, table)| table.sh_size(LE) / 8);
    judge(!symbols.is_empty(), has_hook, patchable.len() as u64, rows)
}

fn judge(has_symbols: bool, has_hook: bool, named: u64, rows: u64) -> Result<Option<String>> {
    const LINKER: &str = "link with lld, or with GNU ld 2.36 or later, and with no script that \
        discards __patchable_function_entries";
    const STRIPPING: &str = "remove the linker's flag that strips symbols, such as -s or -x";
    ensure!(has_symbols, "it is stripped, so its functions have no names; {STRIPPING}");
    match (named, rows) {
        (0, 0) => bail!(
            "none of its functions is patchable; a wrapper of rustc, another code generator or LTO \
             in the linker may have dropped -Z patchable-function-entry"
        ),
        (0, _) => bail!("none of its {rows} patchable functions has a name; {STRIPPING}"),
        (_, 0) => bail!("the linker has dropped its table of {named} functions; {LINKER}"),
        _ => {}
    }
    ensure!(has_hook, "the tracer's symbols are not in it; {STRIPPING}");
    Ok((rows < named).then(|| {
        let lost = named - rows;
        format!(
            "LTO or the linker has dropped {lost} of {named} functions from the table; {LINKER}"
        )
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_no_program_is_refused() {
        for file in [&b""[..], b"\0asm", b"\x7fELF\x02\x01\x01"] {
            assert!(program(file).unwrap_err().to_string().contains("no ELF file"));
        }
    }

    #[test]
    fn a_table_that_lacks_some_functions_gets_a_warning() {
        assert_eq!(judge(true, true, 10, 10).unwrap(), None);
        assert!(judge(true, true, 10, 7).unwrap().unwrap().contains("dropped 3 of 10"));
    }
}
