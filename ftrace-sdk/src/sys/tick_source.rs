//! Decides whether the processor's counter can be the default clock.
//!
//! It can if it has one rate for the life of the process, and is in step on all CPUs. On aarch64 the
//! architecture promises that. For x86-64's time-stamp counter (TSC), the kernel is the judge.

use std::fmt;
use std::sync::OnceLock;

/// Where the default clock's ticks come from, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TickSource<'a> {
    /// The virtual counter of aarch64.
    Cntvct,
    /// The TSC, which the kernel keeps time by.
    KernelsTsc,
    /// The TSC, in a guest that keeps time by kvm-clock but is promised an invariant TSC.
    InvariantTsc,
    /// The TSC, in such a guest without that promise. The program has chosen to rely on it.
    TrustedTsc,
    /// The monotonic clock, because the TSC's rate may change when the guest moves to another host.
    TscMayChange,
    /// The monotonic clock, because the kernel does not offer the TSC, or prefers this other source.
    Other(&'a str),
    /// The monotonic clock, because nothing is known of the counter.
    Unknown,
}

impl TickSource<'_> {
    pub fn is_counter(self) -> bool {
        matches!(self, Self::Cntvct | Self::KernelsTsc) || self.is_apart_from_system_clocks()
    }

    /// Whether it is a counter that can jump while the system's clocks do not, or the reverse.
    pub fn is_apart_from_system_clocks(self) -> bool {
        matches!(self, Self::InvariantTsc | Self::TrustedTsc)
    }
}

impl fmt::Display for TickSource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cntvct => "cntvct (the processor's virtual counter)",
            Self::KernelsTsc => "tsc (the kernel keeps time by it)",
            Self::InvariantTsc => "tsc (the kernel keeps time by kvm-clock, but the TSC is invariant)",
            Self::TrustedTsc => "tsc (not promised to be invariant, but the feature `minstant` relies on it)",
            Self::TscMayChange => "mono (the kernel keeps time by kvm-clock, and the TSC is not promised to be invariant)",
            Self::Other(name) => return write!(f, "mono (the kernel keeps time by {name}, and not by the TSC)"),
            Self::Unknown => "mono (nothing says that the processor's counter is steady)",
        })
    }
}

/// What is known of the TSC. Off x86-64 Linux, or without sysfs, that is nothing.
#[derive(Default)]
struct Host {
    /// The kernel's files `current_clocksource` and `available_clocksource`.
    current: String,
    available: String,
    /// Whether the processor, or the hypervisor, promises that the TSC's rate never changes.
    is_invariant: bool,
}

impl Host {
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    fn examine() -> Self {
        use std::arch::x86_64::__cpuid;
        const POWER_MANAGEMENT: u32 = 0x8000_0007;
        let read = |name| {
            let path = format!("/sys/devices/system/clocksource/clocksource0/{name}_clocksource");
            std::fs::read_to_string(path).unwrap_or_default()
        };
        // SAFETY: every x86-64 processor has `cpuid`.
        #[allow(unused_unsafe, reason = "the function is safe only in newer versions of Rust")]
        let is_invariant = unsafe {
            __cpuid(0x8000_0000).eax >= POWER_MANAGEMENT
                && __cpuid(POWER_MANAGEMENT).edx & 1 << 8 != 0
        };
        Self { current: read("current"), available: read("available"), is_invariant }
    }

    #[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
    fn examine() -> Self {
        Self::default()
    }

    /// The kernel stops offering a TSC that it has found to drift, or to differ between CPUs.
    fn offers_tsc(&self) -> bool {
        self.available.split_whitespace().any(|name| name == "tsc")
    }

    /// A hypervisor promises an invariant TSC only if it will keep the rate through a migration, or
    /// refuse to migrate. Recent kernels prefer the TSC to kvm-clock on that same promise.
    /// kvm-clock's own "stable" flag is no substitute: it says that the CPUs are in step now, and
    /// nothing of the rate on the next host.
    fn tick_source(&self, trusts_tsc: bool) -> TickSource<'_> {
        match self.current.trim() {
            "" => TickSource::Unknown,
            "tsc" => TickSource::KernelsTsc,
            "kvm-clock" if self.offers_tsc() => match (self.is_invariant, trusts_tsc) {
                (true, _) => TickSource::InvariantTsc,
                (false, true) => TickSource::TrustedTsc,
                (false, false) => TickSource::TscMayChange,
            },
            other => TickSource::Other(other),
        }
    }
}

fn host() -> &'static Host {
    static HOST: OnceLock<Host> = OnceLock::new();
    HOST.get_or_init(Host::examine)
}

/// The first call decides, and allocates. Later ones are safe in a signal handler.
pub fn get() -> TickSource<'static> {
    if cfg!(all(target_os = "linux", target_arch = "aarch64")) {
        TickSource::Cntvct
    } else {
        host().tick_source(cfg!(feature = "minstant"))
    }
}

/// Whether the crate `minstant` is built in and reads a TSC that the kernel offers. Without a TSC it
/// reads the wall clock, which can step back. And it takes any source with `tsc` in its name for one.
pub fn minstant_works() -> bool {
    #[cfg(all(feature = "minstant", target_os = "linux", target_arch = "x86_64"))]
    return minstant::is_tsc_available() && host().offers_tsc();
    #[cfg(not(all(feature = "minstant", target_os = "linux", target_arch = "x86_64")))]
    false
}

/// The nanoseconds since `minstant::Instant::ZERO`, if [`minstant_works`].
#[inline]
pub fn minstant_nanos() -> u64 {
    #[cfg(all(feature = "minstant", target_os = "linux", target_arch = "x86_64"))]
    return minstant::Instant::ZERO.elapsed().as_nanos() as u64;
    #[cfg(not(all(feature = "minstant", target_os = "linux", target_arch = "x86_64")))]
    0
}

#[cfg(test)]
mod tests {
    use super::TickSource::*;
    use super::*;

    #[test]
    fn the_tsc_is_used_if_the_kernel_does_or_a_kvm_guest_can_rely_on_it() {
        const HYPER_V: &str = "hyperv_clocksource_tsc_page";
        // The current and the available sources of real machines. Then the choice if the TSC is
        // invariant, if it is not, and if it is not but the program trusts it.
        let hosts = [
            ("tsc\n", "tsc kvm-clock \n", [KernelsTsc; 3]),
            ("tsc\n", "tsc hpet acpi_pm \n", [KernelsTsc; 3]),
            ("kvm-clock\n", "kvm-clock tsc acpi_pm \n", [InvariantTsc, TscMayChange, TrustedTsc]),
            (
                "kvm-clock\n",
                "kvm-clock tsc hpet acpi_pm \n",
                [InvariantTsc, TscMayChange, TrustedTsc],
            ),
            ("kvm-clock\n", "kvm-clock hpet acpi_pm \n", [Other("kvm-clock"); 3]),
            ("hpet\n", "hpet acpi_pm \n", [Other("hpet"); 3]),
            (
                "hyperv_clocksource_tsc_page\n",
                "hyperv_clocksource_tsc_page acpi_pm \n",
                [Other(HYPER_V); 3],
            ),
            // Made up: a TSC that is not yet checked, one that the administrator has passed over,
            // a list that cannot be read, and no sysfs.
            ("kvm-clock\n", "kvm-clock tsc-early acpi_pm \n", [Other("kvm-clock"); 3]),
            ("hpet\n", "tsc hpet acpi_pm \n", [Other("hpet"); 3]),
            ("kvm-clock\n", "", [Other("kvm-clock"); 3]),
            ("", "", [Unknown; 3]),
        ];
        for (current, available, expected) in hosts {
            let cases = [(true, false), (false, false), (false, true)];
            for ((is_invariant, trusts_tsc), expected) in cases.into_iter().zip(expected) {
                let host =
                    Host { current: current.into(), available: available.into(), is_invariant };
                let source = host.tick_source(trusts_tsc);
                assert_eq!(source, expected, "{available}");
                assert_eq!(source.to_string().starts_with("tsc ("), source.is_counter());
            }
        }
    }

    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    #[test]
    fn a_tsc_that_we_find_invariant_is_so_to_the_kernel() {
        let info = std::fs::read_to_string("/proc/cpuinfo").unwrap();
        let has = |flag| info.split_whitespace().any(|word| word == flag);
        assert!(!Host::examine().is_invariant || has("constant_tsc") && has("nonstop_tsc"));
    }
}
