//! The kinds of fault, the places where each can be planted, and which cause is right for it.

use std::time::Duration;

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A backend call first has to reconnect.
    NewPath,
    /// A backend call is made once for each of many rows.
    ManyQueries,
    SlowLeaf,
    /// One of two concurrent branches is slow.
    SlowBranch,
    /// A backend does not answer before a `select!`'s timer.
    Timeout,
    /// A linked thread does not answer before a `recv_timeout` ends.
    RecvTimeout,
    /// A backend call fails a few times, with a pause before each new try.
    Retries,
    /// A linked task or thread is slow. The request waits for some of them, and not for others.
    SlowTask,
    /// A call blocks one of the runtime's workers.
    Blocking,
    /// Another thread holds a lock for long.
    ContendedLock,
    Error,
    Panic,
    /// The client gives up while a backend does not answer.
    Cancellation,
    /// A backend has still not answered when the results are read.
    Hang,
}

/// What the function at a place does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Computes,
    Locks,
    /// It waits for a backend, as do all of the following.
    Waits,
    InBranch,
    InAwaitedTask,
    InDetachedTask,
    /// It is on a linked thread whose answer is awaited with `recv_timeout`.
    InTimedThread,
}

/// A function, as it is called from one other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub caller: &'static str,
    pub function: &'static str,
    pub role: Role,
}

pub const fn place(caller: &'static str, function: &'static str, role: Role) -> Place {
    Place { caller, function, role }
}

impl Kind {
    pub fn can_be_at(self, place: Place) -> bool {
        let roles: &[Role] = match self {
            Self::SlowLeaf => &[Role::Waits],
            Self::SlowBranch => &[Role::InBranch],
            Self::SlowTask => &[Role::InAwaitedTask, Role::InDetachedTask],
            Self::RecvTimeout => &[Role::InTimedThread],
            Self::ContendedLock => &[Role::Locks],
            Self::Cancellation => &[Role::Waits, Role::InBranch],
            Self::Blocking | Self::Error | Self::Panic => {
                &[Role::Computes, Role::Waits, Role::InBranch, Role::InAwaitedTask]
            }
            Self::NewPath | Self::ManyQueries | Self::Timeout | Self::Retries | Self::Hang => {
                &[Role::Waits, Role::InBranch, Role::InAwaitedTask]
            }
        };
        roles.contains(&place.role)
    }

    /// Whether the fault adds a chosen time to a request.
    pub fn has_size(self) -> bool {
        !matches!(self, Self::Error | Self::Panic | Self::Hang)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub kind: Kind,
    pub place: Place,
    /// About how much time it adds.
    pub size: Duration,
}

impl Fault {
    /// Whether a cause, or a group of the summary, names the right function and a fitting kind.
    /// `wait` is the kind that a longer wait for a backend has in this service.
    pub fn is_found_by(&self, cause: &Value, wait: &str) -> bool {
        let kind = match self.kind {
            Kind::NewPath => "new_path",
            Kind::ManyQueries => "more_calls",
            Kind::SlowLeaf | Kind::SlowBranch | Kind::SlowTask => wait,
            Kind::Timeout => "timeout",
            Kind::Retries => "retries",
            Kind::Blocking | Kind::ContendedLock | Kind::RecvTimeout => "busy",
            Kind::Error => "failure",
            Kind::Panic => "panic",
            Kind::Cancellation => "cancellation",
            Kind::Hang => "hang",
        };
        let named = cause["function"].as_str().and_then(|name| name.rsplit("::").next());
        let is_named = match self.kind {
            Kind::NewPath => named == Some("reconnect"),
            // The one waited until its time was up, because the other was slow.
            Kind::RecvTimeout => {
                [self.place.caller, self.place.function].map(Some).contains(&named)
            }
            _ => named == Some(self.place.function),
        };
        is_named && cause["kind"] == kind
    }
}
