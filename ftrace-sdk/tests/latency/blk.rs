//! The tracer `blk`, on a real file.

use std::io::{Read, Seek, SeekFrom, Write};

use ftrace_sdk::Blk;

use crate::support::{fresh, get, records, set};

fn requests() -> Vec<String> {
    let time = regex::Regex::new(r" time=\S+").unwrap();
    records("trace")
        .iter()
        .map(|line| time.replace(line, " time=T").replace("block_rq_", ""))
        .collect()
}

#[test]
fn each_request_has_its_offset_size_and_time() {
    let _turn = fresh();
    let mut file = Blk::new("wal", tempfile::tempfile().unwrap());
    file.write_all(b"unseen").unwrap();
    set("current_tracer", "blk");
    file.write_all(b"seen").unwrap();
    file.flush().unwrap();
    file.seek(SeekFrom::End(-5)).unwrap();
    assert_eq!(file.read(&mut [0; 64]).unwrap(), 5);
    insta::assert_snapshot!(requests().join("\n"), @r"
    issue: dev=wal rwbs=W offset=6 bytes=4
    complete: dev=wal rwbs=W offset=6 bytes=4 time=T error=0
    issue: dev=wal rwbs=F offset=10 bytes=0
    complete: dev=wal rwbs=F offset=10 bytes=0 time=T error=0
    issue: dev=wal rwbs=R offset=5 bytes=64
    complete: dev=wal rwbs=R offset=5 bytes=5 time=T error=0
    ");
    set("current_tracer", "nop");
    assert_eq!(get("set_event"), "");
}

#[test]
fn an_error_is_passed_on_and_can_be_filtered_for() {
    struct Full;
    impl Write for Full {
        fn write(&mut self, _: &[u8]) -> std::io::Result<usize> {
            Err(std::io::Error::from_raw_os_error(28))
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let _turn = fresh();
    set("events/block/block_rq_complete/filter", "error != 0");
    set("set_event", "block_rq_complete");
    let mut disk = Blk::new("disk", Full);
    assert_eq!(disk.write(b"x").unwrap_err().raw_os_error(), Some(28));
    disk.flush().unwrap();
    assert_eq!(requests(), ["complete: dev=disk rwbs=W offset=0 bytes=0 time=T error=-28"]);
}
