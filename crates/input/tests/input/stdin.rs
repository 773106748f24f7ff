//! Standard input, read by a second run of this program.

use crate::sink::{Log, Running};
use crate::support::Folder;
use std::process::Command;

const IS_READER: &str = "EYWA_TEST_READS_STDIN";

#[test]
fn it_gives_its_rows_and_ends() {
    let folder = Folder::with("rows", "Title\nt;n\n1;1,5\n2;x\n3;2");
    if std::env::var_os(IS_READER).is_none() {
        let mut reader = Command::new(std::env::current_exe().unwrap());
        reader.arg("stdin::it_gives_its_rows_and_ends").env(IS_READER, "1");
        let output =
            reader.stdin(std::fs::File::open(folder.path("rows")).unwrap()).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
        return;
    }
    let live = folder.live("stdin = true\ntime = 't'\ncolumns.n = 'double'");
    let running = Running::start(&live, Log::default());
    let log = running.wait(|log| log.has_ended);
    assert_eq!(log.rows, ["1970-01-01T00:00:01Z|1.5", "1970-01-01T00:00:03Z|2"]);
    assert_eq!((log.rejected.len(), running.stop().1), (1, Ok(())));
}
