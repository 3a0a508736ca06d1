//! The ELF image that the SDK is linked into: where it is loaded, and its symbol table.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{io, ptr, slice};

use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader, Sym};
use object::{NativeEndian, elf};

use crate::sys::memory;

#[cfg(target_pointer_width = "64")]
type Header = elf::FileHeader64<NativeEndian>;
#[cfg(target_pointer_width = "32")]
type Header = elf::FileHeader32<NativeEndian>;

/// A loaded executable or shared library.
pub struct Image {
    path: PathBuf,
    /// What the loader added to the file's addresses.
    bias: usize,
    segments: Vec<Segment>,
    contents: OnceLock<io::Result<Contents>>,
}

/// What is known from the image's file.
struct Contents {
    functions: Vec<Function>,
    file_bytes: u64,
    debug_bytes: u64,
}

/// A program header.
#[derive(PartialEq, Eq)]
pub struct Segment {
    pub kind: u32,
    pub flags: u32,
    /// Where it is in memory.
    pub range: Range<usize>,
}

#[cfg(all(feature = "mcount", target_os = "linux", target_arch = "x86_64"))]
impl Segment {
    /// Whether it is the `.eh_frame_hdr`.
    pub fn is_unwind_table(&self) -> bool {
        self.kind == libc::PT_GNU_EH_FRAME
    }

    /// Whether it is loaded, readable and executable.
    pub fn is_code(&self) -> bool {
        let readable_code = libc::PF_R | libc::PF_X;
        self.kind == libc::PT_LOAD && self.flags & readable_code == readable_code
    }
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

/// The image that holds this code.
pub fn own() -> Option<&'static Image> {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, out: *mut c_void) -> c_int {
        // SAFETY: the loader describes an image that stays loaded during this call.
        let image = unsafe { Image::described_by(&*info) };
        let here = (own as *const ()).addr();
        let found = image.contains(here);
        if found {
            // SAFETY: `out` is the option that `own` passed.
            unsafe { *out.cast::<Option<Image>>() = Some(image) };
        }
        found.into()
    }
    static OWN: OnceLock<Option<Image>> = OnceLock::new();
    let find = || {
        let mut image: Option<Image> = None;
        // SAFETY: `visit` takes the last argument for what it is.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut image).cast()) };
        image
    };
    OWN.get_or_init(find).as_ref()
}

impl Image {
    /// # Safety
    /// `info` comes from the loader, and its image is still loaded.
    unsafe fn described_by(info: &libc::dl_phdr_info) -> Self {
        let bias = info.dlpi_addr as usize;
        // SAFETY: the loader gives that many headers.
        let headers = unsafe { slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let segments = headers.iter().map(|header| {
            let start = bias.wrapping_add(header.p_vaddr as usize);
            let range = start..start.wrapping_add(header.p_memsz as usize);
            Segment { kind: header.p_type, flags: header.p_flags, range }
        });
        // SAFETY: a name, where there is one, is a C string.
        let name = (!info.dlpi_name.is_null()).then(|| unsafe { CStr::from_ptr(info.dlpi_name) });
        // SAFETY: the call has no preconditions.
        let is_program =
            info.dlpi_phdr.addr() == unsafe { libc::getauxval(libc::AT_PHDR) } as usize;
        let path = match name {
            Some(name) if !is_program => OsStr::from_bytes(name.to_bytes()).into(),
            _ => "/proc/self/exe".into(),
        };
        Self { path, bias, segments: segments.collect(), contents: OnceLock::new() }
    }

    #[cfg(all(feature = "mcount", target_os = "linux", target_arch = "x86_64"))]
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// The id that the linker gave it, if any.
    pub fn build_id(&self) -> Option<&'static [u8]> {
        let is_loaded = |range: &Range<usize>| {
            let mut loaded = self.segments.iter().filter(|it| it.kind == libc::PT_LOAD);
            loaded.any(|it| it.range.start <= range.start && range.end <= it.range.end)
        };
        let notes =
            self.segments.iter().filter(|it| it.kind == libc::PT_NOTE && is_loaded(&it.range));
        notes.into_iter().find_map(|Segment { range, .. }| {
            // SAFETY: the notes lie in a loaded segment of the image that holds this code.
            let bytes = unsafe {
                slice::from_raw_parts(ptr::with_exposed_provenance(range.start), range.len())
            };
            let mut notes =
                NoteIterator::<Header>::new(NativeEndian, 4, bytes).ok()?.map_while(Result::ok);
            let id = notes.find(|it| {
                it.name() == elf::ELF_NOTE_GNU && it.n_type(NativeEndian) == elf::NT_GNU_BUILD_ID
            });
            id.map(|note| note.desc())
        })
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

    pub fn contains(&self, address: usize) -> bool {
        self.segments.iter().any(|segment| segment.range.contains(&address))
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
        Ok(Contents { functions, file_bytes, debug_bytes: debug_bytes.sum() })
    }
}

fn check_room(bytes: usize) -> io::Result<()> {
    if bytes as u64 <= memory::room() { Ok(()) } else { Err(io::ErrorKind::OutOfMemory.into()) }
}

/// The name under which a shared library exports the function that holds `address`.
pub fn exported_name(address: usize) -> Option<String> {
    #[cfg(not(target_feature = "crt-static"))]
    // SAFETY: `dladdr` takes any address, and a name that it fills in is a C string.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        let is_found = libc::dladdr(ptr::without_provenance(address), &raw mut found) != 0;
        if is_found && !found.dli_sname.is_null() {
            return Some(super::demangle::path(CStr::from_ptr(found.dli_sname).to_str().ok()?));
        }
    }
    let _ = address;
    None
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
