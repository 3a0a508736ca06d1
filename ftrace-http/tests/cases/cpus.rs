//! The cases were recorded on two CPUs. This translates between those and the machine's own.

use crate::script::{Action, Case};

pub struct Cpus(pub usize);

impl Cpus {
    /// A case that names the second CPU cannot run where there is one.
    pub fn suffice_for(&self, case: &Case) -> bool {
        self.0 > 1
            || !case.steps.iter().any(|step| match &step.action {
                Action::Change { body, .. } if step.path.ends_with("tracing_cpumask") => {
                    body.trim().trim_start_matches('0') == "2"
                }
                _ => step.path.contains("per_cpu/cpu1"),
            })
    }

    /// What to write on this machine for a case's `text`.
    pub fn written(&self, path: &str, text: String) -> String {
        match text.trim() {
            "3" if path.ends_with("tracing_cpumask") => mask(|cpu| cpu < self.0, self.0) + "\n",
            "4" if path.ends_with("tracing_cpumask") => {
                mask(|cpu| cpu == self.0, self.0 + 1) + "\n"
            }
            _ => text,
        }
    }

    /// What a case would see on two CPUs where this machine shows `text`.
    pub fn read(&self, path: &str, text: &str) -> String {
        if path.ends_with("tracing_cpumask") {
            return text.trim_start_matches(['0', ',']).to_owned();
        }
        if let ("buffer_total_size_kb", Ok(total)) = (path, text.trim().parse::<usize>()) {
            return format!("{}\n", total * 2 / self.0);
        }
        text.replace(&format!("#P:{}\n", self.0), "#P:2\n")
    }

    /// What to expect on this machine for a case's `line`.
    pub fn expected(&self, path: &str, line: String) -> String {
        let line = self.written(path, line);
        line.trim_end_matches('\n').replace(r"\[00\d\]", r"\[\d{3,}\]")
    }
}

/// A mask of `width` bits in hexadecimal, with a comma between groups of 32.
fn mask(has: impl Fn(usize) -> bool, width: usize) -> String {
    let group =
        |group| (0..32).filter(|bit| has(group * 32 + bit)).map(|bit| 1 << bit).sum::<u32>();
    let groups: Vec<_> =
        (0..width.div_ceil(32)).rev().map(|g| format!("{:08x}", group(g))).collect();
    groups.join(",").trim_start_matches('0').to_owned()
}

/// A test of this module, which `main` lists beside the cases.
pub fn masks_follow_the_number_of_cpus() {
    let written = |cpus, text: &str| Cpus(cpus).written("tracing_cpumask", text.to_owned());
    assert_eq!([written(1, "3"), written(1, "4")], ["1\n", "2\n"]);
    assert_eq!([written(2, "3"), written(2, "4")], ["3\n", "4\n"]);
    assert_eq!([written(32, "3"), written(32, "4")], ["ffffffff\n", "1,00000000\n"]);
    assert_eq!(Cpus(40).read("tracing_cpumask", "00,00000002\n"), "2\n");
}
