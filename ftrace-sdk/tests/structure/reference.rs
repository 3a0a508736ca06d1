//! docs/files.md ends with the file table.

const MARK: &str = "<!-- The file table, checked by ftrace-sdk/tests/structure. -->\n";

#[test]
fn the_reference_lists_every_file() {
    let readme = ftrace_sdk::fs::read_to_string("README").unwrap();
    let row = regex::Regex::new(r"(?m)^([r-])([w-]) ([i ]) (\S+) +(.*)$").unwrap();
    let mut table = "| File | | What it is |\n|---|---|---|\n".to_owned();
    for (_, [read, write, instance, path, help]) in
        row.captures_iter(&readme).map(|row| row.extract())
    {
        let access = [read, write, instance].concat().replace(['-', ' '], "");
        table += &format!("| `{path}` | {access} | {} |\n", help.replace('|', "\\|"));
    }
    assert!(table.contains("| `current_tracer` | rwi |"));

    let path = crate::in_repository("docs/files.md");
    let reference = std::fs::read_to_string(&path).unwrap();
    let (prose, listed) = reference.split_once(MARK).unwrap();
    if std::env::var_os("FTRACE_UPDATE_DOCS").is_some() {
        return std::fs::write(path, [prose, MARK, &table].concat()).unwrap();
    }
    assert!(
        listed == table,
        "docs/files.md is out of date: run this test with FTRACE_UPDATE_DOCS=1"
    );
}
