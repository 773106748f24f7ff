//! `eywa apply` and `eywa check`.

use crate::support::{Folder, LEVELS, Process, assert_has, json_lines};

/// The folder `q`, in which `city` reads the stream of `district`.
fn chain(settings: &str) -> Folder {
    let folder = Folder::new();
    std::fs::create_dir(folder.path().join("q")).unwrap();
    let construct = "CONSTRUCT { [] :room ?room ; :level ?level }";
    folder.write("q/district.rq", LEVELS.replace("SELECT ?room ?level", construct));
    folder.write("q/city.rq", LEVELS.replace(":rooms", "<district>"));
    folder.write("q/queries.toml", settings);
    folder
}

#[test]
fn apply_makes_the_service_match_a_folder_and_leaves_alone_what_is_unchanged() {
    let folder =
        chain("[city]\nmax_wait = \"1h\"\nsince = \"36500d\"\noutputs = [\"file:city.csv\"]\n");
    let (_service, url) = folder.serve("--node node.toml");
    let eywa = |line| folder.output(&format!("eywa {line} --service {url}"));
    let names = || {
        json_lines(&eywa("list --json"))
            .iter()
            .map(|query| query["name"].clone())
            .collect::<Vec<_>>()
    };
    eywa("register levels.rq");

    let plan = eywa("apply q --dry-run");
    assert_has(
        &plan,
        &[
            "register district\nregister city\n",
            "max_wait: off -> 1h",
            "+ to file:city.csv",
            "drop levels",
        ],
    );
    assert_eq!(names(), ["levels"]);
    eywa("apply q");
    assert_eq!(names(), ["city", "district"]);
    assert_eq!(eywa("apply q"), "2 unchanged\n");

    folder.edit("q/queries.toml", "max_wait = \"1h\"\n", "").edit("q/city.rq", "ROWS 1", "ROWS 2");
    let plan = eywa("apply q");
    assert_has(&plan, &["replace city\n", "max_wait: 1h -> off", "  + FROM NAMED", "1 unchanged"]);
    assert!(!plan.contains("since") && !plan.contains("city.csv"), "{plan}");
    assert_eq!(eywa("apply q"), "2 unchanged\n");

    // A mistake in one query keeps all changes from being made.
    folder.write("q/a.rq", LEVELS).write("q/z.rq", LEVELS.replace(":rooms", ":nowhere"));
    assert_has(&folder.run(&format!("eywa apply q --service {url}")).err, &["z: ", "nowhere"]);
    assert_eq!(names(), ["city", "district"]);
}

#[test]
fn apply_passes_on_the_name_of_a_secret_and_never_its_value() {
    let folder = chain("[city]\noutputs = [\"file:${EYWA_SECRET_X}.csv\"]\n");
    let (_service, url) = folder.serve("--node node.toml");
    let mut apply = folder.command(&format!("eywa apply q --service {url}"));
    let ran = Process::new(apply.env("EYWA_SECRET_X", "hidden")).end();
    assert_has(&ran.err, &["the service's environment has no EYWA_SECRET_X"]);
    assert!(!ran.out.contains("hidden"), "{}", ran.out);
}

#[test]
fn check_finds_each_mistake_and_writes_nothing() {
    let folder = chain(
        "[city]\noutputs = [{ to = \"mqtt://u:${EYWA_SECRET_X}@127.0.0.1:1/{{ room }}\", each = true }]\n",
    );
    let before = folder.path().read_dir().unwrap().count();
    assert_eq!(
        folder.output("eywa check node.toml q"),
        "No mistakes in node.toml, district, city.\n"
    );
    assert_eq!(folder.output("eywa check q/queries.toml"), "No mistakes in district, city.\n");
    assert_eq!(folder.path().read_dir().unwrap().count(), before);

    folder.edit("q/queries.toml", "{{ room }}", "{{ rom }}").edit("levels.rq", ":rooms", ":roms");
    let ran = folder.run("eywa check q levels.rq --node node.toml");
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.err, &["city: output 1", "`rom`", "levels.rq:3:"]);
    for (settings, words) in
        [("[cty]", "[cty] has no query"), ("[city]\nchange = true", "queries.toml:2:")]
    {
        folder.write("q/queries.toml", settings);
        assert_has(&folder.run("eywa check q").err, &[words]);
    }
    folder.edit("rooms.ttl", "rooms.level", "rooms.height");
    assert_has(&folder.run("eywa check node.toml").err, &["height"]);
}
