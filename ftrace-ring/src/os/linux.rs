//! CPU ids and free memory on Linux.

use std::fs::{File, read_to_string};
use std::io::Read;
use std::path::Path;

use super::unix::sysconf;

#[inline]
pub(crate) fn current_cpu() -> usize {
    #[cfg(target_arch = "x86_64")]
    if let Some(cpu) = super::rdpid::current_cpu() {
        return cpu;
    }
    // SAFETY: the call takes no argument.
    usize::try_from(unsafe { libc::sched_getcpu() }).unwrap_or(0)
}

/// Allocates nothing: the first caller may be inside an allocator.
pub(crate) fn possible_cpus() -> usize {
    let mut list = [0; 256];
    File::open("/sys/devices/system/cpu/possible")
        .and_then(|mut file| file.read(&mut list))
        .ok()
        .and_then(|len| highest_in_list(&list[..len]))
        .map_or_else(cpus_without_sysfs, |highest| highest + 1)
}

/// The last id in a list such as `0,8,150-152`.
fn highest_in_list(list: &[u8]) -> Option<usize> {
    let last = str::from_utf8(list).ok()?.strip_suffix('\n')?.rsplit([',', '-']).next()?;
    last.parse::<u16>().ok().map(usize::from)
}

fn cpus_without_sysfs() -> usize {
    let mut mask = [0u64; 128];
    // SAFETY: the kernel writes at most the size given.
    unsafe { libc::sched_getaffinity(0, size_of_val(&mask), mask.as_mut_ptr().cast()) };
    let allowed = (0..mask.len() * 64).rfind(|cpu| mask[cpu / 64] >> (cpu % 64) & 1 == 1);
    let configured = sysconf(libc::_SC_NPROCESSORS_CONF).unwrap_or(1);
    configured.max(allowed.unwrap_or(0) + 1)
}

/// The machine's available memory, or the limit of this process's control group if that is less.
pub(crate) fn available_memory() -> Option<u64> {
    let number = |text: &str| text.split_whitespace().next()?.parse::<u64>().ok();
    let machine = read_to_string("/proc/meminfo")
        .ok()
        .and_then(|text| number(text.split_once("MemAvailable:")?.1)?.checked_mul(1024));
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or("");
    let root = Path::new("/sys/fs/cgroup");
    Path::new(group)
        .ancestors()
        .map(|group| root.join(group).join("memory.max"))
        .chain([root.join("memory/memory.limit_in_bytes")])
        .filter_map(|limit| number(&read_to_string(limit).ok()?))
        .chain(machine)
        .min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpus_are_counted_by_the_highest_id() {
        assert_eq!(highest_in_list(b"0\n"), Some(0));
        assert_eq!(highest_in_list(b"0-63\n"), Some(63));
        assert_eq!(highest_in_list(b"0,8,152\n"), Some(152));
        assert_eq!(highest_in_list(b"0-3,8-1"), None, "cut short");
        assert_eq!(highest_in_list(b"\n"), None);
    }

    #[test]
    fn the_current_cpu_is_counted_without_sysfs() {
        assert!(current_cpu() < cpus_without_sysfs());
    }
}
