//! The symbol table in an ELF image's file.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::{io, ptr, slice};

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{NativeEndian, elf};

use super::image::Image;
use crate::sys::memory;

#[cfg(target_pointer_width = "64")]
type Header = elf::FileHeader64<NativeEndian>;
#[cfg(target_pointer_width = "32")]
type Header = elf::FileHeader32<NativeEndian>;

/// What is known from the image's file.
pub(super) struct Contents {
    functions: Vec<Function>,
    /// Where the compiler's table of patchable entries is in memory.
    #[allow(dead_code, reason = "only the whole-program hook reads it")]
    patchable: Range<usize>,
    file_bytes: u64,
    debug_bytes: u64,
}

/// A function in the symbol table.
pub struct Function {
    pub address: usize,
    pub size: usize,
    pub symbol: &'static str,
}

impl Function {
    /// The symbol as a path, without its hash.
    pub fn demangled(&self) -> String {
        super::demangle::path(self.symbol)
    }
}

impl Image {
    /// The addresses that `-Z patchable-function-entry` has listed. The file says where the list is.
    #[cfg(all(feature = "mcount", target_os = "linux", target_arch = "x86_64"))]
    pub fn patchable_entries(&self) -> &[usize] {
        let table = self.contents().map_or(0..0, |contents| contents.patchable.clone());
        let first = ptr::with_exposed_provenance::<usize>(table.start);
        let mut loaded = self.segments.iter().filter(|it| it.kind == libc::PT_LOAD);
        let is_loaded = loaded.any(|it| it.range.start <= table.start && table.end <= it.range.end);
        if table.is_empty() || !is_loaded || !first.is_aligned() {
            return &[];
        }
        // SAFETY: the table lies in a loaded segment, and only the loader writes it.
        unsafe { slice::from_raw_parts(first, table.len() / size_of::<usize>()) }
    }

    /// The functions by address: none in a stripped file. The file is read at the first call.
    pub fn functions(&self) -> Result<&[Function], &io::Error> {
        self.contents().map(|contents| &contents.functions[..])
    }

    /// The size of the file, and about that of its debug information once it is decompressed.
    pub fn sizes(&self) -> Option<(u64, u64)> {
        self.contents().ok().map(|contents| (contents.file_bytes, contents.debug_bytes))
    }

    fn contents(&self) -> Result<&Contents, &io::Error> {
        self.contents.get_or_init(|| self.read_file()).as_ref()
    }

    /// The function whose code holds `address`.
    pub fn function_at(&self, address: usize) -> Option<&Function> {
        let functions = self.functions().ok()?;
        let after = functions.partition_point(|function| function.address <= address);
        let function = functions.get(after.checked_sub(1)?)?;
        (address - function.address < function.size).then_some(function)
    }

    fn read_file(&self) -> io::Result<Contents> {
        let malformed = |error: object::read::Error| io::Error::other(error.to_string());
        let file = map(&self.path)?;
        let header = Header::parse(file).map_err(malformed)?;
        let segments = header.program_headers(NativeEndian, file).map_err(malformed)?;
        let ends = segments.iter().map(|segment| {
            let end = segment.p_vaddr(NativeEndian).wrapping_add(segment.p_memsz(NativeEndian));
            self.bias.wrapping_add(end as usize)
        });
        if !ends.eq(self.segments.iter().map(|segment| segment.range.end)) {
            return Err(io::Error::other("the file is not the one that was loaded"));
        }
        let sections = header.sections(NativeEndian, file).map_err(malformed)?;
        let table = sections.symbols(NativeEndian, file, elf::SHT_SYMTAB).map_err(malformed)?;
        let defined = table.iter().filter(|symbol| {
            symbol.st_type() == elf::STT_FUNC && symbol.st_size(NativeEndian) != 0
        });
        let mut functions = Vec::new();
        let count = defined.clone().count();
        check_room(count * size_of::<Function>())?;
        functions.try_reserve_exact(count)?;
        functions.extend(defined.filter_map(|symbol| {
            Some(Function {
                address: self.bias.wrapping_add(symbol.st_value(NativeEndian) as usize),
                size: symbol.st_size(NativeEndian) as usize,
                symbol: str::from_utf8(table.symbol_name(NativeEndian, symbol).ok()?).ok()?,
            })
        }));
        functions.sort_unstable_by_key(|function| (function.address, function.symbol));

        let patchable = sections.section_by_name(NativeEndian, b"__patchable_function_entries");
        let patchable = patchable.map_or(0..0, |(_, section)| {
            let start = self.bias.wrapping_add(section.sh_addr(NativeEndian) as usize);
            start..start.saturating_add(section.sh_size(NativeEndian) as usize)
        });
        let file_bytes = file.len() as u64;
        let debug_bytes = sections.iter().map(|section| {
            let bytes = section.file_range(NativeEndian).map_or(0, |(_, bytes)| bytes);
            let is_compressed = matches!(section.compression(NativeEndian, file), Ok(Some(_)));
            match sections.section_name(NativeEndian, section).unwrap_or_default() {
                // It is in a file of its own, whose size has to be guessed.
                b".gnu_debuglink" => 4 * file_bytes,
                name if name.starts_with(b".debug_") && !is_compressed => bytes,
                name if name.starts_with(b".debug_") || name.starts_with(b".zdebug_") => 6 * bytes,
                _ => 0,
            }
        });
        Ok(Contents { functions, patchable, file_bytes, debug_bytes: debug_bytes.sum() })
    }
}

fn check_room(bytes: usize) -> io::Result<()> {
    if bytes as u64 <= memory::room() { Ok(()) } else { Err(io::ErrorKind::OutOfMemory.into()) }
}

/// The name under which a shared library exports the function that holds `address`.
pub fn exported_name(address: usize) -> Option<String> {
    let name = super::image::ask_loader(address)?.dli_sname;
    // SAFETY: a name that the loader gives is a C string.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?;
    Some(super::demangle::path(name.to_str().ok()?))
}

/// Maps a file and never unmaps it. Only the pages that are read take memory, and the kernel can
/// drop those.
fn map(path: &Path) -> io::Result<&'static [u8]> {
    let file = File::open(path)?;
    let len = usize::try_from(file.metadata()?.len()).map_err(io::Error::other)?;
    if len as u64 > memory::room_for_files() {
        return Err(io::ErrorKind::OutOfMemory.into());
    }
    // SAFETY: a fresh mapping aliases nothing.
    let pages = unsafe {
        libc::mmap(ptr::null_mut(), len, libc::PROT_READ, libc::MAP_PRIVATE, file.as_raw_fd(), 0)
    };
    if pages == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is never unmapped, and a file whose code is running does not change.
    Ok(unsafe { slice::from_raw_parts(pages.cast(), len) })
}
