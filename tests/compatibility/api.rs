//! Names every public item of release 764986c, with its signature and the traits that it implements.
//! If this file stops compiling, so do programs written against that release: mend the crate, and
//! leave this file as it is. `.ci/steps/compatibility` compiles it.

#![allow(dead_code)]

use std::fmt::{Debug, Display};
use std::panic::{RefUnwindSafe, UnwindSafe};

macro_rules! implements {
    ($($type:ty),+ => $($bounds:tt)+) => {{
        fn check<T: $($bounds)+>() {}
        $(check::<$type>();)+
    }};
}

/// All the traits that the compiler implements by itself.
trait Auto: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}
impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> Auto for T {}

mod ring {
    use ftrace_ring::{
        Buffer, Consumer, Error, MAX_RECORD, Merge, Mode, Record, Records, Refused, Side, Stats,
        Writer, cpus, current_cpu, mode,
    };

    use super::*;

    static IN_A_STATIC: Buffer = Buffer::new();
    const _: () = assert!(MAX_RECORD >= 4048_usize);

    fn traits() {
        implements!(Side, Error, Refused, Mode, Record<'_>, Stats => Auto + Copy + Debug + Eq);
        implements!(Error, Refused => std::error::Error);
        implements!(Error => From<std::collections::TryReserveError>);
        implements!(Mode => Display);
        implements!(Buffer, Records, Stats => Auto + Default + Debug);
        implements!(Records, Merge => Auto + Clone + Debug);
        implements!(Consumer<'_> => Auto + Debug);
        implements!(Writer<'_> => Auto + Copy + Debug);
    }

    /// The matches without a wildcard and the struct literal fail if a variant or a field is added.
    fn data(side: Side, refused: Refused, stats: Stats, words: &[u32]) {
        let (Side::Live | Side::Snapshot) = side;
        let (Refused::Off | Refused::Dropped) = refused;
        let _ = [Error::OutOfMemory, Error::TooLarge, Error::NoSuchCpu, Error::Busy];
        let _ = [Mode::Rseq, Mode::Atomic];
        let _ = Record { time: 0_u64, cpu: 0_usize, lost: 0_u64, words };
        let _: [u64; 5] = [stats.entries, stats.overrun, stats.dropped, stats.read, stats.bytes];
        let _: Option<u64> = stats.oldest;
    }

    fn machine() {
        let _: fn() -> Mode = mode;
        let _: [fn() -> usize; 2] = [cpus, current_cpu];
    }

    fn buffer() {
        type Cpu = Option<usize>;
        let _: fn(&Buffer) -> Writer<'_> = Buffer::writer;
        let _: [fn(&Buffer) -> bool; 3] = [Buffer::is_on, Buffer::start, Buffer::has_snapshot];
        let _: [fn(&Buffer) -> Option<Writer<'_>>; 2] = [Buffer::stop, Buffer::snapshot];
        let _: [fn(&Buffer); 3] = [Buffer::free_snapshot, Buffer::release, Buffer::count_dropped];
        let _: fn(&Buffer, bool) = Buffer::set_overwrite;
        let _: fn(&Buffer, usize, bool) = Buffer::set_cpu_enabled;
        let _: fn(&Buffer, Side, Cpu) = Buffer::clear;
        let _: fn(&Buffer, Side, Cpu) -> Result<Consumer<'_>, Error> = Buffer::consumer;
        let _: fn(&Buffer, Side, Cpu) -> Result<Records, Error> = Buffer::copy;
        let _: fn(&Buffer, Cpu, usize) -> Result<(), Error> = Buffer::resize;
        let _: fn(&Buffer, usize) -> usize = Buffer::size;
        let _: fn(&Buffer) -> Result<(), Error> = Buffer::alloc_snapshot;
        let _: fn(&Buffer, Side, usize) -> Stats = Buffer::stats;
        let _: fn(&Buffer, Cpu, &mut dyn FnMut(Record<'_>, Option<Record<'_>>) -> bool) =
            Buffer::salvage;
    }

    fn writing<const N: usize>(
        writer: Writer<'_>,
        clocks: [impl Fn() -> u64; 2],
        fill: impl Fn(u64) -> [u32; N],
        words: &[u32],
    ) -> [Result<u64, Refused>; 2] {
        let [first, second] = clocks;
        [writer.write(first, words), writer.write_fixed::<N>(second, fill)]
    }

    fn reading<'a>() {
        let _: fn(&mut Consumer<'a>, u64, usize) -> Records = Consumer::take;
        let _: fn(&Consumer<'a>) -> usize = Consumer::unread_bytes;
        let _: [fn(&Records) -> usize; 2] = [Records::len, Records::bytes];
        let _: fn(&Records) -> bool = Records::is_empty;
        let _: fn(&Records) -> u64 = Records::written;
        let _: fn(&Records, usize) -> u64 = Records::overrun;
        let _: fn(&Records) -> Merge = Merge::new;
        let _: fn(&Records, usize) -> Merge = Merge::of_cpu;
        let _: for<'r> fn(&mut Merge, &'r Records) -> Option<Record<'r>> = Merge::next;
    }

    fn iterating(records: &Records) -> impl Iterator<Item = Record<'_>> + Send {
        records.iter()
    }
}

mod fs {
    use ftrace_sdk::fs::{self, Chunk, Entry, Errno, Error, File};

    use super::*;

    const _: () = assert!(fs::MAX_WRITE >= 4_usize << 20);

    fn traits() {
        implements!(Errno, Error, Entry, Chunk => Auto + Clone + Debug + Eq);
        implements!(Errno => Copy + std::hash::Hash + Display);
        implements!(Error => std::error::Error + From<ftrace_ring::Error>);
        implements!(File => Send + Unpin + Debug);
    }

    const _: () = {
        use Errno::*;
        assert!(EPERM as i32 == 1 && ENOENT as i32 == 2 && E2BIG as i32 == 7 && EBADF as i32 == 9);
        assert!(ENOMEM as i32 == 12 && EACCES as i32 == 13 && EBUSY as i32 == 16);
        assert!(EEXIST as i32 == 17 && ENODEV as i32 == 19 && ENOTDIR as i32 == 20);
        assert!(EISDIR as i32 == 21 && EINVAL as i32 == 22 && ENOSPC as i32 == 28);
        assert!(ERANGE as i32 == 34);
    };

    fn chunk(chunk: Chunk) -> Option<Vec<u8>> {
        match chunk {
            Chunk::Data(bytes) => Some(bytes),
            Chunk::Pending | Chunk::End => None,
        }
    }

    fn writing(path: &str, [first, second]: [impl AsRef<[u8]>; 2]) -> [Result<(), Error>; 2] {
        [fs::write(path, first), fs::append(path, second)]
    }

    fn functions() {
        let _: fn(&str) -> Result<File, Error> = fs::open;
        let _: fn(&str) -> Result<Vec<u8>, Error> = fs::read;
        let _: fn(&str) -> Result<String, Error> = fs::read_to_string;
        let _: fn(&str) -> Result<Vec<Entry>, Error> = fs::list;
        let _: fn(&str) -> Result<Entry, Error> = fs::entry;
        let _: [fn(&str) -> Result<(), Error>; 2] = [fs::mkdir, fs::rmdir];
        let _: fn(Errno) -> i32 = Errno::code;
        let _: fn(&Error) -> Errno = Error::errno;
        let _: fn(&Entry) -> &str = Entry::name;
        let _: [fn(&Entry) -> bool; 3] = [Entry::is_dir, Entry::is_readable, Entry::is_writable];
        let _: fn(&File) -> &'static str = File::content_type;
        let _: fn(&File) -> bool = File::is_pipe;
        let _: fn(&mut File) = File::end_when_empty;
        let _: fn(&mut File) -> Chunk = File::next_chunk;
    }
}

mod sdk {
    use std::borrow::Cow;
    use std::io::{Read, Seek, Write};
    use std::ops::{Deref, DerefMut};

    use ftrace_sdk::bridges::{Layer, Logger};
    use ftrace_sdk::{Blk, Critical, linked, linked_fn};
    use tracing_subscriber::registry::LookupSpan;

    use super::*;

    fn switches() {
        use ftrace_sdk::{dump, init, snapshot, tracing_off, tracing_on};
        let _: [fn(); 5] = [dump, init, snapshot, tracing_off, tracing_on];
    }

    fn link<F: Future>(future: F) -> impl Future<Output = F::Output> {
        linked(future)
    }

    fn link_to_spawn(future: impl Future + Send + 'static) -> impl Future + Send + 'static {
        linked(future)
    }

    fn link_fn<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
        linked_fn(work)
    }

    fn link_fn_to_spawn(work: impl FnOnce() + Send + 'static) -> impl FnOnce() + Send + 'static {
        linked_fn(work)
    }

    fn blk<T>(name: impl Into<Cow<'static, str>>, inner: T) -> Blk<T> {
        implements!(Blk<u8> => Auto + Debug);
        let _: fn(&Blk<T>) -> &T = Blk::get_ref;
        let _: fn(&mut Blk<T>) -> &mut T = Blk::get_mut;
        let _: fn(Blk<T>) -> T = Blk::into_inner;
        Blk::new(name, inner)
    }

    fn blk_passes_on(
        (read, write, seek): (Blk<impl Read>, Blk<impl Write>, Blk<impl Seek>),
    ) -> (impl Read, impl Write, impl Seek) {
        (read, write, seek)
    }

    fn critical<G>() {
        implements!(Critical<u8> => Auto + Debug);
        let _: fn(G) -> Critical<G> = Critical::new;
        let _: fn(Critical<G>) -> G = Critical::into_inner;
    }

    fn critical_passes_on<S: Deref, U: DerefMut>(
        guards: (Critical<S>, Critical<U>),
    ) -> (impl Deref<Target = S::Target>, impl DerefMut<Target = U::Target>) {
        guards
    }

    fn logger<L: log::Log>(inner: L, level: log::LevelFilter) -> impl log::Log {
        implements!(Logger<u8> => Auto + Debug);
        Logger::<L>::new(inner, level)
    }

    fn layer<S: tracing_core::Subscriber + for<'a> LookupSpan<'a>>()
    -> impl tracing_subscriber::Layer<S> {
        implements!(Layer => Auto + Debug + Default);
        Layer::new()
    }
}

/// Each macro, with each of its options.
mod macros {
    use std::time::Duration;

    use ftrace_sdk as renamed;
    use ftrace_sdk::{Event, trace_event, trace_printk, trace_scope, traced};

    #[derive(Event)]
    #[event(system = "db", name = "done", print = "{rows} of {table} in {took:?}", crate = renamed)]
    struct Done<'a> {
        table: &'a str,
        rows: u64,
        took: Duration,
        key: &'a [u8],
        share: f64,
        cached: bool,
    }

    struct Log {
        fd: i32,
    }

    #[traced(crate = renamed)]
    impl Log {
        #[traced(name = "write", args(id, self.fd, len = buf.len()), ret)]
        fn write(&mut self, id: u64, buf: &[u8]) -> usize {
            trace_scope!("copy");
            trace_printk!("{id} has {:.1} bytes", buf.len() as f64);
            let took = Duration::ZERO;
            trace_event!(Done { table: "t", rows: id, took, key: buf, share: 0.5, cached: true });
            buf.len()
        }

        #[traced(skip)]
        fn len(&self) {}
    }

    #[traced]
    mod inline {
        trait Store {
            fn get(&self) {}
        }

        async fn waits() {}
    }

    fn any_event(event: impl Event) {
        trace_event!(event);
    }
}

mod http {
    use std::io;
    use std::net::{SocketAddr, ToSocketAddrs};

    use ftrace_http::{Access, Builder, Endpoint, router, serve};

    use super::*;

    fn traits() {
        implements!(Access, Builder => Auto + Clone + Debug);
        implements!(Builder => Default);
        implements!(Endpoint => Send + Sync + Unpin + Debug);
    }

    fn functions<S: Clone + Send + Sync + 'static>() {
        let _: fn(Access) -> axum::Router<S> = router::<S>;
        let _: fn() -> Access = Access::already_guarded;
        let _: fn() -> Builder = Builder::new;
        let _: fn(Builder) -> Builder = Builder::already_guarded;
        let _: fn(&Endpoint) -> SocketAddr = Endpoint::local_addr;
        let _: fn(Endpoint) = Endpoint::shutdown;
    }

    fn tokens(borrowed: impl AsRef<str>, owned: impl Into<String>) -> (Access, Builder) {
        (Access::token(borrowed), Builder::new().token(owned))
    }

    fn serving([first, second]: [impl ToSocketAddrs; 2]) -> [io::Result<Endpoint>; 2] {
        [serve(first), Builder::new().serve(second)]
    }
}
