//! What the hook must leave alone on x86-64 Linux: registers, signal handlers, other stacks.

#![allow(improper_ctypes_definitions)]

use std::arch::x86_64::{__m128i, __m256i, __m512i};
use std::hint::black_box;
use std::mem::{transmute, zeroed};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::calls::leaf;

#[inline(never)]
#[allow(clippy::too_many_arguments)]
fn floats(a: f64, b: f32, c: f64, d: f64, e: f64, f: f64, g: f64, h: f64, i: f64) -> (f64, f32) {
    (a / c + d * e - f / g + h * i, -b)
}

#[inline(never)]
fn wide(a: u128, b: u128, c: u128, d: u128) -> u128 {
    a.wrapping_mul(b) ^ c.rotate_left(37) ^ !d
}

#[inline(never)]
extern "win64" fn foreign(a: u64, b: f64) -> f64 {
    a as f64 / b
}

/// Whether a call of [`foreign`] keeps the registers that only its convention preserves.
fn keeps_foreign_registers() -> bool {
    let given: [f64; 10] = std::array::from_fn(|n| black_box(n as f64 + 0.5));
    let (mut vectors, mut integers) = (given, [6_u64, 7]);
    // SAFETY: the four words that the function may write on the stack are restored. Moving the stack
    // pointer instead would mislead an unwinder.
    unsafe {
        std::arch::asm!(
            ".irp n, 12, 13, 14, 15",
            "mov r\\n, [rsp + 8 * (\\n - 12)]",
            ".endr",
            "call {foreign}",
            ".irp n, 12, 13, 14, 15",
            "mov [rsp + 8 * (\\n - 12)], r\\n",
            ".endr",
            foreign = in(reg) foreign as extern "win64" fn(u64, f64) -> f64,
            inout("rsi") integers[0],
            inout("rdi") integers[1],
            inout("xmm6") vectors[0],
            inout("xmm7") vectors[1],
            inout("xmm8") vectors[2],
            inout("xmm9") vectors[3],
            inout("xmm10") vectors[4],
            inout("xmm11") vectors[5],
            inout("xmm12") vectors[6],
            inout("xmm13") vectors[7],
            inout("xmm14") vectors[8],
            inout("xmm15") vectors[9],
            out("r12") _, out("r13") _, out("r14") _, out("r15") _,
            clobber_abi("C"),
        );
    }
    (vectors, integers) == (given, [6, 7])
}

#[inline(never)]
fn sets_errno() -> i32 {
    // SAFETY: no file has this number.
    black_box(unsafe { libc::close(-1) })
}

/// Defines a function that takes and returns a vector in a register, and a test of it.
macro_rules! vector {
    ($name:ident, $test:ident, $vector:ty, $lanes:literal, $feature:literal) => {
        #[inline(never)]
        #[target_feature(enable = $feature)]
        extern "C" fn $name(_: $vector, second: $vector) -> $vector {
            black_box(second)
        }

        /// Tries each lane alone, since the hook looks at which of them are in use.
        #[target_feature(enable = $feature)]
        fn $test() -> bool {
            (0..$lanes).all(|lane| {
                let lanes: [u64; $lanes] = std::array::from_fn(|i| u64::from(i == lane) << 63);
                // SAFETY: both are plain bits of one size.
                unsafe {
                    let vector = transmute::<[u64; $lanes], $vector>(lanes);
                    transmute::<$vector, [u64; $lanes]>($name(zeroed(), black_box(vector))) == lanes
                }
            })
        }
    };
}

vector!(vector_128, keeps_128, __m128i, 2, "sse2");
vector!(vector_256, keeps_256, __m256i, 4, "avx");
vector!(vector_512, keeps_512, __m512i, 8, "avx512f");

pub fn registers() {
    let x = black_box(0.1_f64);
    let nan = black_box(f32::from_bits(0x7fa0_0001));
    let (double, single) = floats(x, nan, x + 3., x * 7., -x, x + 1., x - 9., x * x, x / 3.);
    let n = black_box(0x0123_4567_89ab_cdef_fedc_ba98_7654_3211_u128);
    println!("{:x} {:x} {:x}", double.to_bits(), single.to_bits(), wide(n, !n, n >> 3, n << 5));
    println!("{:x}", foreign(black_box(1), x).to_bits());
    println!("{} {:?}", sets_errno(), std::io::Error::last_os_error().raw_os_error());
    // SAFETY: each runs only on a processor that has its feature.
    let kept = unsafe {
        [
            keeps_128(),
            !is_x86_feature_detected!("avx") || keeps_256(),
            !is_x86_feature_detected!("avx512f") || keeps_512(),
        ]
    };
    println!("{kept:?}\n{}", keeps_foreign_registers());
}

static HANDLED: AtomicU64 = AtomicU64::new(0);

extern "C" fn handler(_: i32) {
    HANDLED.fetch_add(leaf(black_box(0)) / 7, Relaxed);
}

/// Interrupts a thread that does little but enter and leave functions.
pub fn signals() {
    // SAFETY: the handler touches only an atomic.
    unsafe { libc::signal(libc::SIGALRM, handler as *const () as usize) };
    let every = |micros| {
        let period = libc::timeval { tv_sec: 0, tv_usec: micros };
        let timer = libc::itimerval { it_interval: period, it_value: period };
        // SAFETY: `timer` is valid to read.
        unsafe { libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &raw const timer, 0) };
    };
    every(100);
    let mut n = 0;
    while HANDLED.load(Relaxed) < 1000 {
        assert_eq!(leaf(n), n + 7);
        n += 1;
    }
    every(0);
    println!("every result was right");
}

/// Runs the handler three times inside the SDK, and once outside it. The SDK also calls `leaf`.
pub fn signals_inside_the_sdk() {
    struct Raises;
    impl std::fmt::Display for Raises {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            // SAFETY: the signal has a handler.
            unsafe { libc::raise(libc::SIGALRM) };
            write!(f, "{}", leaf(0))
        }
    }
    // SAFETY: the handler touches only an atomic.
    unsafe { libc::signal(libc::SIGALRM, handler as *const () as usize) };
    for _ in 0..3 {
        ftrace_sdk::trace_printk!("{Raises}");
    }
    // SAFETY: the signal has a handler.
    unsafe { libc::raise(libc::SIGALRM) };
}

#[cfg(target_env = "gnu")]
mod contexts {
    use super::{black_box, leaf, zeroed};

    // SAFETY: zeros are a valid context, to be filled in.
    static mut CONTEXTS: [libc::ucontext_t; 2] = unsafe { zeroed() };

    fn context(which: usize) -> *mut libc::ucontext_t {
        (&raw mut CONTEXTS).cast::<libc::ucontext_t>().wrapping_add(which)
    }

    #[inline(never)]
    fn switch(from: usize, n: u64) -> u64 {
        // SAFETY: one thread uses the contexts, and the other one is ready to run.
        unsafe { libc::swapcontext(context(from), context(1 - from)) };
        leaf(black_box(n)) + 1
    }

    extern "C" fn body() {
        for n in 100.. {
            println!("inside {}", switch(1, n));
        }
    }

    /// Two stacks take turns, so their calls end in another order than they began in.
    pub fn run() {
        let stack = vec![0_u8; 1 << 20].leak();
        // SAFETY: the stack is large and lives for good.
        unsafe {
            libc::getcontext(context(1));
            (*context(1)).uc_stack.ss_sp = stack.as_mut_ptr().cast();
            (*context(1)).uc_stack.ss_size = stack.len();
            libc::makecontext(context(1), body, 0);
        }
        for n in 0..3 {
            println!("outside {}", switch(0, n));
        }
    }
}

pub fn coroutine() {
    #[cfg(target_env = "gnu")]
    contexts::run();
}

/// Both processes return from a call that one began.
pub fn fork() {
    #[inline(never)]
    fn split() -> i32 {
        // SAFETY: the child computes a number and exits.
        black_box(unsafe { libc::fork() })
    }
    let mut status = 0;
    // SAFETY: `status` is valid to write.
    unsafe {
        match split() {
            0 => libc::_exit(leaf(black_box(2)) as i32),
            child => libc::waitpid(child, &raw mut status, 0),
        }
    };
    println!("the child gave {}", libc::WEXITSTATUS(status));
}

/// Calls into `profiled.c`, which only one of the builds links.
pub fn profiled_c() {
    let mut results = [0.0; 3];
    // SAFETY: the function has this type, and a null pointer is `None`.
    let from_c: Option<extern "C" fn(f64, &mut [f64; 3])> =
        unsafe { std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"from_c".as_ptr())) };
    from_c.unwrap()(1.0, &mut results);
    println!("{results:?}");
}
