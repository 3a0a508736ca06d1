//! The variable `FTRACE`.

use crate::support::{get, in_child, passes_in_child};
use crate::{newest, serve, stderr, step};

#[test]
fn the_kernels_boot_parameters_set_their_files() {
    let variable = "ftrace=function_graph ftrace_filter=serve,step ftrace_notrace=newest ftrace_graph_filter=serve \
        trace_buf_size=1M trace_options=funcgraph-proc,nooverwrite trace_clock=mono ftrace_dump_on_oops stacktrace \
        ftrace_filter=\"step:traceoff:1 if comm == \"a b\"\" tracing_thresh=2ms";
    passes_in_child(&[("FTRACE", variable)], || {
        for (file, start) in [
            ("current_tracer", "function_graph"),
            (
                "set_ftrace_filter",
                "process::serve\nprocess::step\nprocess::step:traceoff:count=1 if comm == \"a b\"\n",
            ),
            ("set_ftrace_notrace", "process::newest"),
            ("set_graph_function", "process::serve"),
            ("buffer_size_kb", "102"),
            ("options/funcgraph-proc", "1"),
            ("options/overwrite", "0"),
            ("ftrace_dump_on_oops", "1"),
            ("stack_tracer_enabled", "1"),
            ("tracing_thresh", "2000"),
        ] {
            assert!(get(file).starts_with(start), "{file}: {}", get(file));
        }
        assert!(get("trace_clock").contains("[mono]"));
    });
}

#[test]
fn units_and_conditions_need_no_quotes() {
    let variable = "\"tracing_thresh=20 ms trace_buf_size=1.5 MB \
        ftrace_filter=step:traceoff if duration > 2 sec ftrace = function\"\r\n";
    passes_in_child(&[("FTRACE", variable)], || {
        assert_eq!([get("tracing_thresh"), get("current_tracer")], ["20000\n", "function\n"]);
        assert!(get("buffer_size_kb").starts_with("153"));
        assert!(get("set_ftrace_filter").ends_with("traceoff:unlimited if duration > 2 sec\n"));
    });
}

#[test]
fn common_slips_are_named() {
    let variable = "function_graph trace_buf_size=1,5M ftrace_filter=“step:traceoff if panicked”";
    let output = in_child(&[("FTRACE", variable)], || {
        assert_eq!(get("set_ftrace_filter"), "#### all functions enabled ####\n");
    });
    assert!(output.status.success());
    insta::assert_snapshot!(stderr(&output), @r#"
    ftrace: ignoring "function_graph" in FTRACE: it is a tracer; write ftrace=function_graph
    ftrace: ignoring "trace_buf_size" in FTRACE: "1,5M" is not a size; a number has no comma, and its decimal mark is a point
    ftrace: ignoring the end of FTRACE: the value of "ftrace_filter" is wrongly quoted; “ is a curly quote: write a straight "
    "#);
}

#[test]
fn each_bad_setting_gets_one_line_and_the_rest_apply() {
    let variable = "ftrace_filtre=step ftrace_notrace=stpe ftrace trace_output=/no/such/dir/t ftrace=function x='open";
    let output =
        in_child(&[("FTRACE", variable)], || assert_eq!(get("current_tracer"), "function\n"));
    assert!(output.status.success());
    insta::assert_snapshot!(stderr(&output), @r#"
    ftrace: ignoring "ftrace_filtre" in FTRACE: it is neither a parameter nor a control file; closest: ftrace_filter
    ftrace: ignoring "ftrace_notrace" in FTRACE: no function matches "stpe"; closest: process::step
    ftrace: ignoring "trace_output" in FTRACE: "/no/such/dir/t" is not a file in a directory that exists
    ftrace: ignoring the end of FTRACE: the quote after "x" is never closed
    ftrace: ignoring "ftrace" in FTRACE: it needs a value, as in ftrace=VALUE
    "#);
}

#[test]
fn trace_output_is_written_at_exit_and_leaves_the_status_alone() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("a trace.txt");
    let variable = format!("ftrace=function trace_output='{}'", path.display());
    let output = in_child(&[("FTRACE", &variable)], || {
        std::fs::remove_dir(directory.path()).unwrap();
        ftrace_sdk::init();
        serve(step);
        newest(|| std::process::exit(3));
    });
    assert_eq!((output.status.code(), stderr(&output).as_str()), (Some(3), ""));
    let trace = std::fs::read_to_string(path).unwrap();
    assert!(
        trace.starts_with("# tracer: function\n") && trace.ends_with("process::newest <-?\n"),
        "{trace}"
    );
}
