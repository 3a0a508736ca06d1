//! The kernel aborts each kind of sequence, up to its commit and not after it.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ftrace_test_support::child::passes_in_child;
use ftrace_test_support::{cpus, needs};

use crate::writer::cpu_and_method;
use crate::{Buffer, Mode, Side, mode};

/// Writes a record whose words are all the number, and says how many times it had to start over.
type Write = fn(&Buffer, u32) -> u32;

/// Each kind of sequence, with the length of the record that it writes.
const SEQUENCES: [(Write, usize); 5] =
    [(append::<3>, 3), (append::<6>, 6), (append::<11>, 11), (append_with, 8), (commit, 8)];

fn append<const N: usize>(buffer: &Buffer, number: u32) -> u32 {
    failures(|| buffer.writer().try_append(0, [number; N]))
}

fn append_with(buffer: &Buffer, number: u32) -> u32 {
    failures(|| buffer.writer().try_append_with(0, [number; 3], &[number; 5]))
}

fn commit(buffer: &Buffer, number: u32) -> u32 {
    let attempts = Cell::new(0);
    let fill = |_| {
        attempts.set(attempts.get() + 1);
        [number; 8]
    };
    buffer.writer().write_on(|_| cpu_and_method(0), || 0, fill).unwrap();
    attempts.get() - 1
}

fn failures(attempt: impl Fn() -> bool) -> u32 {
    (0..1_000_000).find(|_| attempt()).expect("the sequence never commits")
}

/// Pins this thread, and gives it a buffer whose page has room for 80 records of any kind.
fn prepare() -> (Buffer, usize) {
    assert_eq!(mode(), Mode::Rseq);
    let (cpu, buffer) = (cpus::pin_to_first(), Buffer::new());
    buffer.resize(None, 8192).unwrap();
    turn_page(&buffer);
    (buffer, cpu)
}

/// Leaves the ring with no record, and its cursor near the start of a page.
fn turn_page(buffer: &Buffer) {
    let write = |words: &[u32]| buffer.writer().write_on(|_| cpu_and_method(0), || 0, |_| words);
    write(&[0; crate::MAX_RECORD / 4]).unwrap();
    write(&[]).unwrap();
    take(buffer);
}

fn take(buffer: &Buffer) -> Vec<Vec<u32>> {
    let records = buffer.consumer(Side::Live, None).unwrap().take(u64::MAX, usize::MAX);
    records.iter().map(|record| record.words.to_vec()).collect()
}

fn handle(signal: i32, handler: extern "C" fn(i32)) {
    // SAFETY: the handlers here make only calls that are safe in one.
    unsafe { libc::signal(signal, handler as libc::sighandler_t) };
}

/// Without the abort, the store would be run again after the handler, and the first attempt would
/// succeed.
#[needs(rseq)]
#[test]
fn a_fault_in_the_copy_aborts_the_sequence() {
    static PAGE: AtomicUsize = AtomicUsize::new(0);
    fn protect(access: i32) {
        // SAFETY: the page is mapped, and `allow_writes` undoes this at the first write to it.
        unsafe { libc::mprotect(ptr::without_provenance_mut(PAGE.load(SeqCst)), 1, access) };
    }
    extern "C" fn allow_writes(_: i32) {
        protect(libc::PROT_READ | libc::PROT_WRITE);
    }
    passes_in_child(&[], || {
        let (buffer, cpu) = prepare();
        let ring = buffer.table()[cpu].rseq[0].ring().unwrap();
        // SAFETY: the call has no preconditions.
        let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        handle(libc::SIGSEGV, allow_writes);
        for (write, len) in SEQUENCES {
            PAGE.store(
                ring.words[ring.cursor().word()].as_ptr().addr() & !(page_bytes - 1),
                SeqCst,
            );
            protect(libc::PROT_READ);
            assert!(write(&buffer, 7) >= 1);
            assert_eq!(take(&buffer), [vec![7; len]]);
        }
    });
}

/// The sequences run in a loop under a fast timer, so that signals land on each of their
/// instructions. An abort after the commit would write a record twice.
#[needs(rseq)]
#[test]
fn signals_abort_sequences_and_each_record_is_written_once() {
    extern "C" fn ignore(_: i32) {}
    let output = ftrace_test_support::child::in_child(&[], || {
        let (buffer, _) = prepare();
        handle(libc::SIGALRM, ignore);
        // SAFETY: zeros are valid in these structures, and every pointer is to a local.
        unsafe {
            let (mut event, mut timer): (libc::sigevent, _) = (std::mem::zeroed(), ptr::null_mut());
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGALRM);
            event.sigev_notify_thread_id = libc::gettid();
            assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer), 0);
            let mut times: libc::itimerspec = std::mem::zeroed();
            (times.it_value.tv_nsec, times.it_interval.tv_nsec) = (50_000, 50_000);
            assert_eq!(libc::timer_settime(timer, 0, &times, ptr::null_mut()), 0);
        }
        let (mut aborts, mut written) = (0, 0);
        for (kind, (write, len)) in (1..).zip(SEQUENCES) {
            let began = std::time::Instant::now();
            while aborts < 20 * kind {
                assert!(began.elapsed().as_secs() < 120, "only {aborts} were aborted");
                aborts += (0..80).map(|number| write(&buffer, number)).sum::<u32>();
                written += 80;
                assert!(take(&buffer).into_iter().eq((0..80).map(|number| vec![number; len])));
                turn_page(&buffer);
            }
        }
        eprintln!("rseq: {aborts} sequences aborted, {written} committed");
    });
    let printed = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{printed}");
    print!("{printed}");
}
