//! A file that grows and is rotated.

use crate::sink::{Log, Running};
use crate::support::Folder;
use std::fs;
use std::io::Write;

const KEYS: &str = "follow = 'log'\ncolumns.n = 'integer'";

fn append(folder: &Folder, name: &str, text: impl AsRef<[u8]>) {
    let file = fs::File::options().create(true).append(true).open(folder.path(name));
    file.unwrap().write_all(text.as_ref()).unwrap();
}

#[test]
fn only_new_and_whole_lines_are_rows() {
    let folder = Folder::with("log", "n,s\n1,old\n2");
    let running = Running::start(&folder.live(KEYS), Log::default());
    append(&folder, "log", "0,a\n3");
    assert_eq!(running.rows(1), ["20"]);
    append(&folder, "log", "0,b\n");
    assert_eq!(running.rows(2), ["20", "30"]);
    running.stop().1.unwrap();
}

#[test]
fn history_is_read_from_the_start() {
    let folder = Folder::with("log", "{\"t\":1,\"n\":5}\n");
    let running = Running::start(
        &folder.live(&format!("{KEYS}\ntime = 't'\nclock = 'data'")),
        Log::default(),
    );
    assert_eq!(running.rows(1), ["1970-01-01T00:00:01Z|5"]);
    running.stop().1.unwrap();
}

#[test]
fn no_row_is_lost_to_either_kind_of_rotation() {
    let folder = Folder::new();
    let running = Running::start(&folder.live(KEYS), Log::default());
    append(&folder, "log", "n\n1\n");
    running.rows(1);
    fs::rename(folder.path("log"), folder.path("log.1")).unwrap();
    append(&folder, "log.1", "2");
    append(&folder, "log", "s,n\na,3\n");
    running.rows(3);
    folder.write("log", "n,other\n4,longer than before\n");
    assert_eq!(running.rows(4), ["1", "2", "3", "4"]);
    running.stop().1.unwrap();
}

#[test]
fn a_restart_goes_on_where_it_stopped_even_in_a_renamed_file() {
    let folder = Folder::with("log", "n,s\n");
    let live = folder.live(KEYS);
    let mut log = Log::default();
    for count in 1..=3 {
        let running = Running::start(&live, log);
        append(&folder, "log", format!("{count},while up\n"));
        running.rows(2 * count - 1);
        log = running.stop().0;
        append(&folder, "log", format!("-{count},while down\n"));
    }
    fs::rename(folder.path("log"), folder.path("log.1")).unwrap();
    append(&folder, "log", "n\n4\n");
    let running = Running::start(&live, log);
    assert_eq!(running.rows(7), ["1", "-1", "2", "-2", "3", "-3", "4"]);
    running.stop().1.unwrap();
}

#[test]
fn the_files_of_several_rotations_are_read_in_order() {
    let folder = Folder::with("log", "n,s\n");
    let live = folder.live(KEYS);
    let running = Running::start(&live, Log::default());
    append(&folder, "log", "1,a\n");
    running.rows(1);
    let log = running.stop().0;
    append(&folder, "log", "2,a\n");
    for (older, next) in [(4, "n\n3\n"), (3, ""), (2, "n\n4\n"), (1, "n\n5\n")] {
        let time = std::time::SystemTime::now() - std::time::Duration::from_secs(60 * older);
        fs::File::open(folder.path("log")).unwrap().set_modified(time).unwrap();
        fs::rename(folder.path("log"), folder.path(&format!("log.{older}"))).unwrap();
        append(&folder, "log", next);
    }
    let running = Running::start(&live, log);
    assert_eq!(running.rows(5), ["1", "2", "3", "4", "5"]);
    running.stop().1.unwrap();
}

#[test]
fn a_bad_line_is_rejected_alone() {
    let folder = Folder::with("log", "n,s\n");
    let running = Running::start(&folder.live(KEYS), Log::default());
    append(&folder, "log", format!("x,a\n1,\"torn\n{}", "2,a\n".repeat(20)));
    append(&folder, "log", format!("3,{}\n4,\"two\nlines\"\n", "x".repeat(3 << 20)));
    assert_eq!(running.rows(21), [vec!["2"; 20], vec!["4"]].concat());
    let rejected = running.stop().0.rejected;
    let lines: Vec<_> = rejected.iter().map(|(_, why)| why.place.as_ref().unwrap().line).collect();
    assert_eq!((lines, rejected[1].0.as_str()), (vec![2, 3, 24], "1,\"torn"));
}

#[test]
fn utf_16_is_followed_across_half_a_character() {
    let bytes: Vec<u8> = "\u{feff}n\n1\n2\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let folder = Folder::new();
    let running = Running::start(&folder.live(KEYS), Log::default());
    append(&folder, "log", &bytes[..11]);
    running.rows(1);
    append(&folder, "log", &bytes[11..]);
    assert_eq!(running.rows(2), ["1", "2"]);
    running.stop().1.unwrap();
}

#[test]
fn a_bad_first_line_does_not_make_json_lines_csv() {
    for first in ["21.5}", "booting"] {
        let folder = Folder::new();
        let running = Running::start(&folder.live(KEYS), Log::default());
        append(&folder, "log", format!("{first}\n{{\"n\":1}}\n{{\"n\":2}}\n"));
        running.rows(2);
        let log = running.stop().0;
        assert_eq!((log.rejected.len(), log.rejected[0].0.as_str()), (1, first));
        append(&folder, "log", "{\"n\":3}\n");
        let running = Running::start(&folder.live(KEYS), log);
        assert_eq!(running.rows(3), ["1", "2", "3"]);
        running.stop().1.unwrap();
    }
}

#[test]
fn a_stray_quote_is_given_up_when_the_file_is_idle() {
    let folder = Folder::with("log", "n,s\n");
    let running = Running::start(&folder.live(KEYS), Log::default());
    append(&folder, "log", "1,\"torn\n2,a\n3,a\n");
    assert_eq!(running.rows(2), ["2", "3"]);
    assert_eq!(running.stop().0.rejected.len(), 1);
}
