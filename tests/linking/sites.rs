//! Checks its own list and trace. `sites MODE` also checks `ring_mode`, and `sites panic` panics.

use ftrace_sdk::{fs, traced};

#[traced]
#[inline(never)]
fn outer(inside: fn()) {
    inside();
}

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap()
}

fn main() {
    let functions =
        "dependency::private::called\ndependency::private::never_called\nsites::outer\n";
    assert_eq!(read("available_filter_functions"), functions);
    assert!(read("available_events").contains("dependency:never_fired\n"));

    fs::write("current_tracer", "function_graph").unwrap();
    match std::env::args().nth(1).as_deref() {
        Some("panic") => {
            fs::write("ftrace_dump_on_oops", "1").unwrap();
            outer(|| {
                dependency::work();
                panic!("on purpose")
            });
        }
        Some(mode) => assert_eq!(read("ring_mode").trim(), mode),
        None => {}
    }

    fs::write("current_tracer", "function").unwrap();
    fs::write("set_ftrace_filter", "called:stacktrace:1").unwrap();
    let work = || (0..500).for_each(|_| outer(dependency::work));
    let threads = [(); 3].map(|()| std::thread::spawn(work));
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    let trace = read("trace");
    assert_eq!(trace.matches("private::called <-sites::outer\n").count(), 1500, "{trace}");
    assert_eq!(trace.matches(" => sites::outer\n").count(), 1, "{trace}");
}
