//! The macros and traits that a program uses to be traced.

use std::marker::PhantomData;

/// Makes a function traceable. While nothing traces it, that costs one load and one branch.
///
/// It goes on a function or a method, `async` or not. On an impl block, a trait or an inline
/// module it covers every function inside that has a body and is not `const`.
///
/// | Option | Effect |
/// |---|---|
/// | `name = "flush"` | Replaces the name `crate::module::Type::method`. |
/// | `args(id, self.port, len = buf.len())` | Records up to 16 values, evaluated only if wanted. |
/// | `ret` | Records the result. |
/// | `err` | Counts an `Err` result as a failure, and records the error. |
/// | `root` | Makes each call a request, which [`always_on`](crate::always_on) counts and may keep. |
/// | `by = command.name()` | With `root`, counts requests separately for each of up to 64 values. |
/// | `future` | Traces the polls of the `impl Future` or boxed future that the function returns. |
/// | `skip` | Leaves out a member of a traced impl block, trait or module. |
/// | `crate = path` | Says where this crate is, if it is renamed or re-exported. |
///
/// Numbers, strings and byte slices are stored raw. Other values go through [`Debug`].
///
/// ```
/// use ftrace_sdk::traced;
///
/// struct Log(Vec<u8>);
///
/// #[traced]
/// impl Log {
///     #[traced(args(id, len = line.len()), ret)]
///     fn append(&mut self, id: u64, line: &str) -> usize {
///         self.0.extend(format!("{id} {line}\n").bytes());
///         self.len()
///     }
///
///     #[traced(skip)]
///     fn len(&self) -> usize {
///         self.0.len()
///     }
///
///     async fn flush(&mut self) {
///         self.0.clear();
///     }
/// }
///
/// assert_eq!(Log(Vec::new()).append(7, "ready"), 8);
/// ```
pub use ftrace_macros::traced;

/// Makes a struct an event, which [`trace_event!`](crate::trace_event) records.
///
/// It has up to 32 named fields: integers of up to 64 bits, `bool`, floats, strings, byte slices
/// and [`Duration`](std::time::Duration).
///
/// | In `#[event(..)]` | Effect | Default |
/// |---|---|---|
/// | `system = "db"` | The directory under `events/`. | the crate's name |
/// | `name = "done"` | The event's name. | the struct's, in snake case |
/// | `print = "{rows} of {table}"` | A `format!` string over the fields. | `field=value ...` |
/// | `crate = path` | Where this crate is, if it is renamed or re-exported. | `::ftrace_sdk` |
///
/// See [`trace_event!`](crate::trace_event) for an example.
pub use ftrace_macros::Event;

use crate::state::event::Tracepoint;

/// A struct that [`trace_event!`](crate::trace_event) can record. Get it with
/// [`#[derive(Event)]`](macro@Event); it cannot be implemented by hand.
#[diagnostic::on_unimplemented(note = "add `#[derive(ftrace_sdk::Event)]` to `{Self}`")]
pub trait Event {
    #[doc(hidden)]
    fn tracepoint() -> &'static Tracepoint;

    #[doc(hidden)]
    fn record(&self);
}

/// Records an [`Event`](trait@Event). While the event is off, its expression is not evaluated.
///
/// ```
/// use ftrace_sdk::{Event, trace_event};
///
/// #[derive(Event)]
/// #[event(system = "db")]
/// struct QueryDone<'a> {
///     table: &'a str,
///     rows: u64,
/// }
///
/// let table = "users";
/// trace_event!(QueryDone { table, rows: 3 });
/// ```
#[macro_export]
macro_rules! trace_event {
    ($event:expr $(,)?) => {{
        let __ftrace_event = $crate::__private::EventType::INFERRED;
        if __ftrace_event.is_on() {
            __ftrace_event.record(&$event);
        }
    }};
}

/// Writes a line into the trace. It takes the syntax of [`format!`], and evaluates its arguments.
///
/// Numbers and strings are stored raw, and formatted when the trace is read. Other values are
/// formatted at once, straight into the record. A line's values have 2 KiB between them; longer
/// text is cut and ends in `…`.
///
/// ```
/// use ftrace_sdk::trace_printk;
///
/// let key = "user:7";
/// trace_printk!("cache miss for {key}, {:.1}% full", 93.25);
/// ```
#[macro_export]
macro_rules! trace_printk {
    ($($format_and_arguments:tt)+) => {
        $crate::__private::printk!($crate, $($format_and_arguments)+)
    };
}

/// Traces the rest of the enclosing block as if it were a function of the given name.
///
/// A scope belongs to its thread, so it must end before the next `.await`.
///
/// ```
/// use ftrace_sdk::trace_scope;
///
/// let mut rows = vec![3, 1, 2];
/// {
///     trace_scope!("sort");
///     rows.sort_unstable();
/// }
/// ```
#[macro_export]
macro_rules! trace_scope {
    ($name:literal $(,)?) => {
        $crate::__private::scope!($crate, $name);
    };
}

/// Infers an event's type from its expression, for the `is_on` check that runs before the
/// expression is evaluated.
pub struct EventType<E>(PhantomData<fn() -> E>);

impl<E: Event> EventType<E> {
    /// The type that [`record`](Self::record) is then called with.
    pub const INFERRED: Self = Self(PhantomData);

    /// Whether the event is wanted.
    #[inline(always)]
    pub fn is_on(&self) -> bool {
        let _suppressed = crate::state::thread::suppress_mcount_in_debug();
        !cfg!(feature = "off") && E::tracepoint().is_on()
    }

    /// Records `event`.
    #[inline(never)]
    pub fn record(self, event: &E) {
        let _suppressed = crate::state::thread::suppress_mcount();
        event.record();
    }
}

/// Calls `body`. The bound lets it return a borrow of what it captured.
#[inline(always)]
pub fn call_once<T>(body: impl FnOnce() -> T) -> T {
    body()
}
