use crate::support::*;
use eywa_model::*;

const MAPPING: &str = "@prefix m: <http://iot.soton.ac.uk/s2s/s2sml#> .
    _:s <urn:name> \"sensor.name\"^^m:literalMap ; <urn:id> \"sensor.id\"^^m:literalMap .
    <urn:kind/{sensor.name}> a <urn:Kind> .
    <urn:owner/{owner.name}> a <urn:Owner> .";

fn execute(site: &Site, sql: &str) {
    rusqlite::Connection::open(site.path("city.db")).unwrap().execute_batch(sql).unwrap();
}

fn site(more: &str) -> Site {
    let node = format!(
        "[[graph]]\niri = '{GRAPH}'\ndatabase = 'sqlite:city.db'\nmapping = 'm.ttl'\n{more}"
    );
    let site = Site::new(&[("node.toml", &node), ("m.ttl", MAPPING)]);
    execute(
        &site,
        "CREATE TABLE sensor (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO sensor VALUES (41, 'loop');
         CREATE TABLE owner (name TEXT); INSERT INTO owner VALUES ('ann');",
    );
    site
}

fn name(name: &str, count: i64) -> (Vec<Value>, i64) {
    (vec![Value::string(name)], count)
}

#[test]
fn a_refresh_sends_the_difference() {
    let site = site("refresh = '10ms'");
    let node = site.open();
    let running = Asked::new(&node, table(&node, Select::of_columns([1])));
    assert_eq!(running.answer(), [name("ann", 1)]);
    execute(&site, "UPDATE owner SET name = 'bo'");
    assert_eq!(running.answer(), [name("ann", -1), name("bo", 1)]);
}

#[test]
fn without_a_refresh_only_a_new_request_sees_a_change() {
    let site = site("");
    let node = site.open();
    let ask = || Asked::new(&node, table(&node, Select::of_columns([1])));
    let running = ask();
    assert_eq!(running.answer(), [name("ann", 1)]);
    execute(&site, "UPDATE owner SET name = 'bo'");
    running.subscription.credit(1);
    assert_eq!(ask().answer(), [name("bo", 1)]);
    assert!(running.replies.try_recv().is_err());
}

#[test]
fn a_hidden_key_hides_the_position_and_a_hidden_table_is_gone() {
    let key = "1".repeat(64);
    let site =
        site(&format!("[[access]]\nkeys = ['{key}']\ngraphs = ['*']\ncolumns = ['sensor.name']"));
    let node = site.open();
    let view = node.view(Some(&key.parse().unwrap())).unwrap();
    let description = &find(&*view, Selector::All)[0];
    assert_eq!(description.tables, [Table::new("sensor", [Column::new("name", Type::String)])]);
    assert_eq!(description.mapping.triples.len(), 1);
    let ask = |column| Asked::new(&*view, table(&node, Select::of_columns([column])));
    assert_eq!(ask(1).answer(), [name("loop", 1)]);
    assert!(ask(POSITION).refusal().contains("not offered"));
}

#[test]
fn a_running_request_outlasts_an_outage_but_not_the_loss_of_its_table() {
    let site = site("refresh = '10ms'");
    let node = site.open();
    let ask = || Asked::new(&node, table(&node, Select::of_columns([1])));
    let running = ask();
    assert_eq!(running.answer(), [name("ann", 1)]);
    std::fs::rename(site.path("city.db"), site.path("away.db")).unwrap();
    assert!(ask().failure().contains("city.db"));
    // Long enough for a refresh, which sends nothing.
    assert!(running.replies.recv_timeout(std::time::Duration::from_secs(1)).is_err());
    std::fs::rename(site.path("away.db"), site.path("city.db")).unwrap();
    execute(&site, "UPDATE owner SET name = 'bo'");
    assert_eq!(running.answer(), [name("ann", -1), name("bo", 1)]);
    execute(&site, "DROP TABLE owner");
    assert!(running.failure().contains("no such table"));
}
