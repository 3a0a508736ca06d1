//! A library whose traced functions its user cannot name, and calls only some of.

mod private {
    #[ftrace_sdk::traced]
    pub fn called() {}

    #[ftrace_sdk::traced]
    pub fn never_called() {}
}

mod events {
    #[derive(ftrace_sdk::Event)]
    #[event(system = "dependency")]
    pub struct NeverFired {
        pub count: u32,
    }
}

pub fn work() {
    private::called();
}

pub fn unused() {
    private::never_called();
    ftrace_sdk::trace_event!(events::NeverFired { count: 1 });
}
