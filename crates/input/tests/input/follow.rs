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

/// The ways in which programs put new text under the followed name.
const REPLACEMENTS: [fn(&Folder, &str); 3] = [
    |folder, text| {
        folder.write(".log.tmp", text);
        fs::rename(folder.path(".log.tmp"), folder.path("log")).unwrap();
    },
    |folder, text| {
        fs::rename(folder.path("log"), folder.path("log~")).unwrap();
        folder.write("log", text);
    },
    |folder, text| folder.write("log", text),
];

fn numbers(last: usize) -> Vec<String> {
    (1..=last).map(|number| number.to_string()).collect()
}

/// Follows `old`, replaces it by `new` while running or stopped, and gives the rows up to `-1`.
fn rows_across(old: &str, new: &str, replace: fn(&Folder, &str), restarts: bool) -> Vec<String> {
    let folder = Folder::new();
    let live = folder.live(KEYS);
    let mut running = Running::start(&live, Log::default());
    append(&folder, "log", old);
    running.rows(old.matches('\n').count() - 1);
    if restarts {
        let log = running.stop().0;
        replace(&folder, new);
        running = Running::start(&live, log);
    } else {
        replace(&folder, new);
    }
    running.wait(|log| log.rows.last().is_some_and(|row| row == "-1"));
    running.stop().0.rows
}

#[test]
fn a_longer_copy_adds_only_its_new_rows() {
    for (replace, restarts) in REPLACEMENTS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        for count in [2, 30_000] {
            // The last line is not yet whole when the copy is made.
            let old = format!("n\n{}\n-", numbers(count).join("\n"));
            let rows = rows_across(&old, &format!("{old}1\n"), replace, restarts);
            assert!(rows == [numbers(count), vec!["-1".to_owned()]].concat(), "{count} {restarts}");
        }
    }
}

#[test]
fn a_new_file_that_begins_alike_is_read_from_its_start() {
    for (replace, restarts) in REPLACEMENTS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        for header in ["n,s".to_owned(), format!("n,{}", "s".repeat(3000))] {
            let (old, new) = (format!("{header}\n1,\n2,\n"), format!("{header}\n1,\n3,\n-1,\n"));
            assert_eq!(rows_across(&old, &new, replace, restarts), ["1", "2", "1", "3", "-1"]);
        }
    }
}

#[test]
fn the_file_after_a_rotation_is_new_even_if_its_rows_are_the_same() {
    let rotate = |folder: &Folder, text: &str| {
        fs::rename(folder.path("log"), folder.path("log.1")).unwrap();
        folder.write("log", text);
    };
    for restarts in [false, true] {
        assert_eq!(rows_across("n\n1\n", "n\n1\n-1\n", rotate, restarts), ["1", "1", "-1"]);
    }
}

#[test]
fn a_copy_that_is_written_slowly_is_waited_for() {
    let write_slowly = |folder: &Folder, text: &str| {
        folder.write("log", &text[..4]);
        std::thread::sleep(std::time::Duration::from_millis(200));
        append(folder, "log", &text[4..]);
    };
    assert_eq!(rows_across("n\n1\n2\n", "n\n1\n2\n-1\n", write_slowly, false), ["1", "2", "-1"]);
}

#[cfg(unix)]
#[test]
fn a_checkpoint_that_knows_only_the_start_of_the_file_goes_on() {
    let text = format!("n\n{}\n", numbers(1000).join("\n"));
    let folder = Folder::with("log", &text);
    let number = std::os::unix::fs::MetadataExt::ino(&fs::metadata(folder.path("log")).unwrap());
    let start = (1024_u64, xxhash_rust::xxh3::xxh3_64(&text.as_bytes()[..1024]));
    let checkpoint = postcard::to_extend(&(number, start, 1000_u64), vec![1]).ok();
    let running = Running::start(&folder.live(KEYS), Log { checkpoint, ..Log::default() });
    assert_eq!(running.rows(1), ["1000"]);
    running.stop().1.unwrap();
}
