//! Node files in a temporary directory, and requests whose replies can be waited for.

use eywa_model::*;
use eywa_source::Node;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

/// Only a test that fails waits this long.
pub const PATIENCE: std::time::Duration = std::time::Duration::from_secs(60);
pub const STREAM: &str = "http://e.org/s";
pub const GRAPH: &str = "http://e.org/g";

pub struct Site(pub tempfile::TempDir);

pub struct Asked {
    pub subscription: Box<dyn Subscription>,
    pub replies: Receiver<Reply>,
}

impl Site {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| site.write(name, text));
        site
    }

    /// A stream whose row n has the time n seconds, the road n mod 3, and the count n.
    pub fn with_rows(rows: usize, more_keys: &str) -> Self {
        let mut csv = String::from("t,road,n\n");
        (0..rows).for_each(|n| writeln!(csv, "{},r{},{n}", at(n as i64), n % 3).unwrap());
        let node = format!(
            "[[stream]]\niri = '{STREAM}'\nfile = 's.csv'\ntime = 't'\n\
             columns = {{ road = 'string', n = 'integer' }}\n{more_keys}\n"
        );
        Self::new(&[("s.csv", &csv), ("node.toml", &node)])
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Replaces a file in one step.
    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path("new"), text).unwrap();
        std::fs::rename(self.path("new"), self.path(name)).unwrap();
    }

    pub fn open(&self) -> Node {
        Node::open(&self.path("node.toml")).unwrap()
    }
}

impl Asked {
    pub fn new(sources: &dyn Sources, request: Request) -> Self {
        let (sender, replies) = channel();
        let sink = Box::new(move |reply| sender.send(reply).unwrap_or_default());
        Self { subscription: sources.open(request, sink), replies }
    }

    pub fn stream(sources: &dyn Sources, work: &StreamWork) -> Self {
        Self::new(sources, Request::Stream(work.clone()))
    }

    /// Grants one credit, and waits for a reply.
    pub fn reply(&self) -> Reply {
        self.subscription.credit(1);
        self.replies.recv_timeout(PATIENCE).unwrap()
    }

    pub fn batch(&self) -> Batch {
        match self.reply() {
            Reply::Batch(batch) => batch,
            Reply::Problem(_) => self.batch(),
            other => panic!("{other:?} is no batch"),
        }
    }

    /// The batches as one, until that passes the test.
    pub fn until(&self, done: impl Fn(&Batch) -> bool) -> Batch {
        let mut all = self.batch();
        while !done(&all) {
            let next = self.batch();
            assert!(next.cursor.progress >= all.cursor.progress);
            all.append(next);
        }
        all
    }

    pub fn until_end(&self) -> Batch {
        self.until(|batch| batch.cursor.progress == Time::END)
    }

    /// The first reply that is no batch.
    fn last_word(&self) -> Reply {
        loop {
            match self.reply() {
                Reply::Batch(batch) if batch.cursor.progress < Time::END => {}
                other => return other,
            }
        }
    }

    pub fn refusal(&self) -> String {
        reason(self.reply())
    }

    /// Of work that has begun.
    pub fn later_refusal(&self) -> String {
        reason(self.last_word())
    }

    pub fn failure(&self) -> String {
        match self.last_word() {
            Reply::Failed(why) => why.to_string(),
            other => panic!("{other:?} is no failure"),
        }
    }

    /// One whole answer or change, sorted.
    pub fn answer(&self) -> Vec<(Vec<Value>, i64)> {
        let mut rows = Vec::new();
        loop {
            let reply = self.reply();
            let Reply::Answer { changes, complete } = reply else {
                panic!("{reply:?} is no answer")
            };
            rows.extend(changes.iter().map(|(row, count)| (row.to_vec(), count)));
            if complete {
                rows.sort();
                return rows;
            }
        }
    }
}

fn reason(refusal: Reply) -> String {
    match refusal {
        Reply::Refused(why) => why.to_string(),
        other => panic!("{other:?} is no refusal"),
    }
}

pub fn at(seconds: i64) -> Time {
    Time(seconds * 1_000_000)
}

pub fn find(sources: &dyn Sources, selector: Selector) -> Vec<Arc<Description>> {
    let asked = Asked::new(sources, Request::Find(selector));
    let offer = || match asked.reply() {
        Reply::Offer(description) => Some(description),
        _ => None,
    };
    std::iter::from_fn(offer).collect()
}

pub fn column(sources: &dyn Sources, name: &str) -> Expr {
    let found = find(sources, Selector::Iri(STREAM.into()));
    Expr::Column(found[0].tables[0].column(name).unwrap())
}

pub fn work(node: &Node, output: impl Into<Output>) -> StreamWork {
    let (since, from, outputs) = (Time::START, Time::START, vec![output.into()]);
    StreamWork {
        stream: STREAM.into(),
        source: node.id(),
        outputs,
        since,
        from,
        shape: None,
        history: false,
        resume: None,
        predecessor: None,
    }
}

pub fn select(filter: impl Into<Vec<Expr>>, columns: impl Into<Vec<Expr>>) -> Select {
    Select { filter: filter.into(), columns: columns.into() }
}

pub fn sum(of: Expr, seconds: i64, select: Select) -> Output {
    let step = Step { size: Duration::from_secs(seconds), offset: Duration::ZERO };
    let aggregates = vec![Aggregate::new(AggregateFunction::Sum, [of])];
    Output { select, panes: Some(Panes { step, aggregates }), then: None }
}

pub fn table(node: &Node, select: Select) -> Request {
    let plan = Plan::new(Op::Table { graph: GRAPH.into(), table: 0, select });
    Request::Graph(GraphWork { graph: GRAPH.into(), source: node.id(), plan })
}

pub fn is(column: Expr, value: Value) -> Expr {
    column.same_term(Expr::Const(value))
}

/// The last cell of each row of the first output, which is an integer.
pub fn numbers(batch: &Batch) -> Vec<i64> {
    let rows = batch.outputs.iter().take(1).flat_map(|(_, rows)| rows.rows.iter());
    let number = |row: Vec<Value>| match row.last() {
        Some(Value::Int(number)) => *number,
        other => panic!("{other:?} is no integer"),
    };
    rows.map(number).collect()
}

pub fn times(batch: &Batch) -> Vec<Time> {
    batch.outputs.first().map(|(_, rows)| rows.times.clone()).unwrap_or_default()
}

/// For a change that sends no message.
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

/// Posts a message to an HTTP input, which must take it.
pub fn post(port: u16, body: &str) {
    use std::io::{Read, Write};
    let mut link = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
    let head =
        "POST / HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\nContent-Type: application/json";
    write!(link, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    let mut answer = String::new();
    link.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
}
