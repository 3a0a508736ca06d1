//! The choices of `current_tracer`. A new tracer is one row.

/// What a tracer records of each call that passes the filters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Calls {
    Nothing,
    /// One record, with the caller.
    Entries,
    /// An entry and an exit, shown as a graph.
    Graph,
}

#[derive(Debug)]
pub struct Tracer {
    pub name: &'static str,
    pub calls: Calls,
}

pub static NOP: Tracer = Tracer { name: "nop", calls: Calls::Nothing };
pub static FUNCTION: Tracer = Tracer { name: "function", calls: Calls::Entries };
pub static FUNCTION_GRAPH: Tracer = Tracer { name: "function_graph", calls: Calls::Graph };

/// In the order of `available_tracers`.
pub static ALL: &[&Tracer] = &[&FUNCTION_GRAPH, &FUNCTION, &NOP];

impl Default for &'static Tracer {
    fn default() -> Self {
        &NOP
    }
}
