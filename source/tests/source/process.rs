//! The binary, behind a real broker.

use crate::support::*;
use eywa_broker::Broker;
use eywa_model::*;
use eywa_net::Network;
use std::io::Write;
use std::process::{Child, Command, Stdio};

struct Source(Child);

impl Source {
    fn start(site: &Site, broker: &Broker) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_eywa-source"));
        command.arg(site.path("node.toml")).args(["--broker", broker.address()]);
        Self(command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap())
    }
}

/// Kills it as `kill -9` does.
impl Drop for Source {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn site(input: &str) -> Site {
    let node = format!(
        "[[stream]]\niri = '{STREAM}'\n{input}\nheader = ['t', 'n']\ntime = 't'\nclock = 'data'\n\
         columns = {{ n = 'integer' }}"
    );
    Site::new(&[("node.toml", &node), ("in.csv", "")])
}

fn connect() -> (Broker, Network) {
    let broker = Broker::start("127.0.0.1:0", Default::default()).unwrap();
    let network = Network::connect(&[broker.address().to_owned()], Default::default()).unwrap();
    (broker, network)
}

fn lines(numbers: std::ops::Range<i64>) -> String {
    numbers.map(|n| format!("{},{n}\n", at(n))).collect()
}

/// Asks for the stream's column, once a source offers it.
fn ask(network: &Network) -> Asked {
    let finder = Asked::new(network, Request::Find(Selector::Iri(STREAM.into())));
    let source = loop {
        if let Reply::Offer(description) = finder.reply() {
            break description.source;
        }
    };
    let (outputs, since, from) = (vec![Select::of_columns([1]).into()], Time::START, Time::START);
    let work = StreamWork {
        stream: STREAM.into(),
        source,
        outputs,
        since,
        from,
        shape: None,
        history: false,
        resume: None,
        predecessor: None,
    };
    Asked::stream(network, &work)
}

#[test]
fn a_source_that_is_killed_again_and_again_delivers_each_row_once() {
    let (site, (broker, network)) = (site("follow = 'in.csv'"), connect());
    let mut source = Source::start(&site, &broker);
    let (asked, mut all) = (ask(&network), Batch::default());
    let mut file = std::fs::File::options().append(true).open(site.path("in.csv")).unwrap();
    for round in 0..=3 {
        if round < 3 {
            file.write_all(lines(round * 9000..(round + 1) * 9000).as_bytes()).unwrap();
        }
        while numbers(&all).len() < 27_000.min(round as usize * 9000 + 1) {
            match asked.reply() {
                Reply::Batch(batch) => all.append(batch),
                other => {
                    assert!(matches!(other, Reply::Unreachable(_) | Reply::Reachable), "{other:?}")
                }
            }
        }
        drop(source);
        source = Source::start(&site, &broker);
    }
    assert_eq!((numbers(&all), all.dropped, all.late), (Vec::from_iter(0..27_000), 0, vec![]));
}

#[test]
fn a_bad_message_is_kept_the_stream_goes_on_and_a_signal_ends_the_source_cleanly() {
    let (site, (broker, network)) = (site("stdin = true"), connect());
    let mut source = Source::start(&site, &broker);
    let input = [lines(0..2), "2,many\n".into(), lines(3..4)].concat();
    source.0.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    assert_eq!(numbers(&ask(&network).until_end()), [0, 1, 3]);
    let spool = site.path("node.spool").read_dir().unwrap().next().unwrap().unwrap().path();
    assert!(std::fs::read_to_string(spool.join("rejected.jsonl")).unwrap().contains("2,many"));

    let signal = format!("kill -TERM {}", source.0.id());
    assert!(Command::new("sh").args(["-c", &signal]).status().unwrap().success());
    assert!(source.0.wait().unwrap().success());
}
