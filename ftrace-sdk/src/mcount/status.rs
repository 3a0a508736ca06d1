//! The contents of `dyn_ftrace_total_info`.

use std::fmt;

/// How far whole-program tracing works in this process.
#[derive(Default)]
pub struct Status {
    /// The functions that the compiler instrumented, the SDK's own among them.
    pub instrumented: usize,
    /// Those that have a site.
    pub listed: usize,
    /// Those that call the hook at present.
    pub calling: usize,
    /// Why no function is listed but those with `#[traced]`.
    pub missing: Option<String>,
    /// Whatever else does not work as it should.
    pub limits: Vec<String>,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { instrumented, listed, calling, missing, limits } = self;
        writeln!(f, "{instrumented} listed:{listed} calling:{calling}")?;
        if let Some(missing) = missing {
            writeln!(f, "# only #[traced] functions can be traced: {missing}")?;
        }
        limits.iter().try_for_each(|limit| writeln!(f, "# {limit}"))
    }
}
