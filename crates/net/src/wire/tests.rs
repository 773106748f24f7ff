//! Replies survive the wire, take few bytes on it, and no mutation of them does harm.

use super::{
    Assembly, Instruction, MAX_FRAME, ReplyPacker, ReplyPart, RequestId, ToClient, ToSource,
};
use eywa_link::{FromBroker, Name, ToBroker, Topic, decode, encode};
use eywa_model::{Accepts, Batch, Changes, Comparison, Description, ExactSum, Expr, GraphWork};
use eywa_model::{Cells, Columns, Interner, Vector};
use eywa_model::{Mapping, Offering, Op, Plan, Reply, Request, Result, Select, SourceId};
use eywa_model::{StreamWork, Table, Time, TimedRows, Value};
use fastrand::Rng;
use std::sync::Arc;

const ID: RequestId = RequestId(1);
const NOON: i64 = 1_400_000_000_000_000;

fn stream(widths: &[usize]) -> Request {
    Request::Stream(StreamWork {
        stream: "ex:s".into(),
        source: SourceId(1),
        outputs: widths.iter().map(|&width| Select::of_columns(0..width).into()).collect(),
        since: Time::START,
        from: Time::START,
        shape: None,
        history: false,
        resume: None,
        predecessor: None,
    })
}

fn graph(width: usize) -> Request {
    let operands = [Expr::Column(1), Expr::Const(Value::Int(3))];
    let filter = vec![Expr::call(eywa_model::Function::Compare(Comparison::Less), operands)];
    let select = Select { filter, ..Select::of_columns(0..width) };
    let table = Plan::new(Op::Table { graph: "ex:g".into(), table: 0, select });
    let plan = Plan::new(Op::Distinct(Plan::new(Op::Union(vec![table.clone(), table]))));
    Request::Graph(GraphWork { graph: "ex:g".into(), source: SourceId(1), plan })
}

fn batch(outputs: impl IntoIterator<Item = TimedRows>) -> Reply {
    Reply::Batch(Batch { outputs: outputs.into_iter().enumerate().collect(), ..Batch::default() })
}

fn frames(id: RequestId, reply: Reply) -> Vec<Vec<u8>> {
    ReplyPacker::new(id).frames(reply)
}

fn assemble(request: &Request, frames: &[Vec<u8>]) -> Result<Option<Reply>> {
    let (mut assembly, mut reply) = (Assembly::default(), None);
    for frame in frames {
        reply = match decode(frame) {
            Some(ToClient::Reply(_, ReplyPart::Rows(blocks, end))) => {
                assembly.add(request, (blocks, end), frame.len())?
            }
            Some(ToClient::Reply(_, ReplyPart::Refused(reason))) => return Err(reason),
            _ => None,
        };
    }
    Ok(reply)
}

fn value(random: &mut Rng, kind: u8) -> Value {
    let any = random.i64(..);
    let int = random.choice([i64::MIN, i64::MAX, 0, 0, 1, 7, any]).unwrap();
    match kind {
        0 => Value::Int(int),
        1 => Value::DateTime(Time(int)),
        2 => Value::Double(f64::from_bits(int.cast_unsigned())),
        3 => Value::Decimal((i128::from(int) * 1_000_000_000).to_be_bytes()),
        4 => Value::Decimal(i128::from(int).to_be_bytes()),
        5 => Value::string(&int.to_string()),
        6 => Value::tagged("é", "fr"),
        7 => Value::Node { origin: 3, position: int },
        8 => {
            let mut sum = ExactSum::default();
            sum.add(&Value::Double(int as f64), 3);
            Value::Sum(Arc::new(sum))
        }
        9 => Value::Null,
        10 => Value::Bool(int > 0),
        _ => {
            let kind = random.u8(..10);
            value(random, kind)
        }
    }
}

fn rows(random: &mut Rng, width: usize, len: usize) -> TimedRows {
    let kinds: Vec<u8> = (0..width).map(|_| random.u8(..13)).collect();
    let has_gaps = random.bool();
    let mut rows = TimedRows::new(width);
    for _ in 0..len {
        let time = Time(NOON + random.i64(0..3) * 1_000);
        let due = if random.u8(..8) == 0 { time.next() } else { time };
        let cell =
            |&kind| if has_gaps && random.bool() { Value::Null } else { value(random, kind) };
        rows.push(time, due, kinds.iter().map(cell));
    }
    let form = |vector: &Arc<Vector>| match random.u8(..4) {
        0 => Arc::new(coded(&mut Interner::default(), vector.iter().map(|cell| cell.into_owned()))),
        _ => vector.clone(),
    };
    TimedRows { rows: Columns::from_vectors(len, rows.rows.vectors().iter().map(form)), ..rows }
}

fn coded(interner: &mut Interner, values: impl Iterator<Item = Value>) -> Vector {
    let codes = values.map(|value| interner.code(value)).collect();
    Cells::Coded(interner.dictionary().clone(), codes).into()
}

/// A batch with one coded column.
fn texts(interner: &mut Interner, texts: impl Iterator<Item = String>) -> Reply {
    let vector = coded(interner, texts.map(|text| Value::string(&text)));
    let (times, rows) =
        (vec![Time(0); vector.len()], Columns::from_vectors(vector.len(), [vector]));
    batch([TimedRows { rows, times, late: Vec::new() }])
}

fn answer(rows: TimedRows) -> Reply {
    let counts = (-1..).take(rows.len()).collect();
    Reply::Answer { changes: Changes { rows: rows.rows, counts }, complete: true }
}

#[test]
fn random_replies_arrive_as_they_left() {
    let mut random = Rng::with_seed(1);
    for round in 0..300 {
        let widths = [random.usize(..5), random.usize(..3)];
        let len = if round < 3 { 70_000 } else { random.usize(1..30) };
        let sent = batch(widths.map(|width| rows(&mut random, width, len)));
        assert!(assemble(&stream(&widths), &frames(ID, sent.clone())) == Ok(Some(sent)));
        let sent = answer(rows(&mut random, widths[0], len - 1));
        assert!(assemble(&graph(widths[0]), &frames(ID, sent.clone())) == Ok(Some(sent)));
    }
}

#[test]
fn an_integer_with_its_time_takes_about_two_bytes() {
    let (mut random, mut rows) = (Rng::with_seed(2), TimedRows::new(1));
    for second in 0..1000 {
        let time = Time(NOON + second * 1_000_000);
        rows.push(time, time, [Value::Int(random.i64(0..1000))]);
    }
    assert!(frames(ID, batch([rows])).concat().len() < 2000);
}

#[test]
fn a_batch_is_split_to_fit_but_a_row_must_fit_by_itself() {
    let texts = |count: usize, size| {
        let mut rows = TimedRows::new(1);
        let text = |index: usize| Value::string(&index.to_string().repeat(size));
        (0..count).for_each(|index| rows.push(Time(0), Time(0), [text(index)]));
        batch([rows])
    };
    let large = texts(9, MAX_FRAME / 4);
    assert!(assemble(&stream(&[1]), &frames(ID, large.clone())) == Ok(Some(large)));
    let error = assemble(&stream(&[1]), &frames(ID, texts(1, MAX_FRAME))).unwrap_err();
    assert!(error.message.contains("4 MiB"));
}

#[test]
fn a_coded_value_crosses_once_and_only_with_a_row_that_has_it() {
    let (mut interner, mut packer) = (Interner::default(), ReplyPacker::new(ID));
    interner.code(Value::string("secret"));
    let sent = texts(&mut interner, (0..100).map(|row| format!("sensor{}", row % 2)));
    let frames = [packer.frames(sent.clone()), packer.frames(sent.clone())].concat();
    let count = |text: &[u8]| frames.concat().windows(text.len()).filter(|at| *at == text).count();
    assert_eq!((count(b"sensor"), count(b"secret")), (2, 0));
    assert!(assemble(&stream(&[1]), &frames) == Ok(Some(sent)));
    assert!(assemble(&stream(&[1]), &frames[1..]).is_err());
}

#[test]
fn a_client_keeps_a_bounded_dictionary_however_many_values_come() {
    let (mut interner, mut packer, mut frames) =
        (Interner::default(), ReplyPacker::new(ID), Vec::new());
    let mut alone = Vec::new();
    for number in 0..40 {
        if number == 3 {
            interner = Interner::default();
        }
        let sent = texts(
            &mut interner,
            ["x".into(), format!("{number}{}", "y".repeat(1 << 20))].into_iter(),
        );
        frames.extend(packer.frames(sent.clone()));
        // A new packer never says to forget, so these all add to one dictionary.
        alone.extend(ReplyPacker::new(ID).frames(sent.clone()));
        if number % 13 == 0 {
            assert!(assemble(&stream(&[1]), &frames) == Ok(Some(sent)));
        }
    }
    assert!(assemble(&stream(&[1]), &alone).is_err());
}

#[test]
fn a_text_counts_for_each_row_that_has_it() {
    let mut interner = Interner::default();
    let code = interner.code(Value::string(&"x".repeat(100_000)));
    let rows = Columns::from_vectors(
        3000,
        [Vector::from(Cells::Coded(interner.dictionary().clone(), vec![code; 3000]))],
    );
    let frames =
        frames(ID, batch([TimedRows { rows, times: vec![Time(0); 3000], late: Vec::new() }]));
    assert!(frames.concat().len() < 200_000);
    assert!(assemble(&stream(&[1]), &frames).unwrap_err().message.contains("256 MiB"));
}

#[test]
fn rows_that_never_end_are_cut_off() {
    let mut rows = TimedRows::new(1);
    rows.push(Time(0), Time(0), [Value::string(&"x".repeat(1 << 20))]);
    let part = frames(ID, batch([rows])).swap_remove(0);
    let error = assemble(&stream(&[1]), &vec![part; 130]).unwrap_err();
    assert!(error.message.contains("256 MiB"));
}

fn specimens(random: &mut Rng) -> Vec<Vec<u8>> {
    let offer = Reply::Offer(Arc::new(Description {
        iri: "ex:g".into(),
        source: SourceId(1),
        source_name: "roof".into(),
        labels: [("kind".into(), "sensor".into())].into(),
        offering: Offering::Graph { default: true, may_change: false },
        tables: vec![Table::triples()],
        mapping: Mapping::identity(),
        accepts: Accepts::default(),
    }));
    let (name, topic) = (Name(1), Topic([7; 16]));
    let mut specimens = vec![
        encode(&(ID, Instruction::Open(encode(&stream(&[2, 1]))))),
        encode(&stream(&[2, 1])),
        encode(&graph(2)),
        encode(&ToClient::Hello { name, id: SourceId(1), topics: vec![topic] }),
        encode(&ToBroker::Subscribe { name, topics: vec![topic] }),
        encode(&ToBroker::Publish { topic, address: "127.0.0.1:1".into() }),
        encode(&FromBroker::Forwarded { topic, sources: Some(vec![name]) }),
    ];
    specimens.extend(frames(ID, offer));
    for len in 1..12 {
        specimens.extend(frames(ID, batch([rows(random, 2, len), rows(random, 0, len * 4)])));
        specimens.extend(frames(ID, answer(rows(random, 2, len))));
    }
    specimens
}

fn mutate(random: &mut Rng, frame: &mut Vec<u8>, other: &[u8]) {
    let at = random.usize(1..=frame.len());
    let end = (at + random.usize(..3)).min(frame.len());
    let huge = [[0xff].repeat(random.usize(1..10)), vec![1]].concat();
    let piece = &other[random.usize(..other.len())..];
    let piece = &piece[..random.usize(..=piece.len().min(24))];
    let replacement = match random.u8(..8) {
        0 => huge,
        1 => piece.to_vec(),
        2 => piece.repeat(random.usize(..4).pow(7)),
        3 => vec![random.u8(..); end - at],
        _ => vec![random.u8(..16); end - at],
    };
    frame.splice(at..end, replacement);
}

fn check_shape(rows: &TimedRows, width: usize) {
    assert_eq!((rows.rows.width(), rows.rows.len()), (width, rows.times.len()));
    assert_eq!(rows.iter().filter(|(time, due, _)| time < due).count(), rows.late.len());
    for cell in &rows.rows.iter().flatten().collect::<Vec<_>>() {
        let mut sum = ExactSum::default();
        sum.add(cell, 2);
        std::hint::black_box((
            eywa_model::Arithmetic::mean(&sum),
            cell.cmp(&sum.total()),
            cell.to_term(),
        ));
    }
}

/// `EYWA_FUZZ_ROUNDS` and `EYWA_FUZZ_SEED` make it a long run.
#[test]
fn mutated_frames_are_refused_or_well_formed() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (rounds, seed) = (setting("EYWA_FUZZ_ROUNDS", 20_000), setting("EYWA_FUZZ_SEED", 3));
    let fuzz = move || {
        let (mut random, mut accepted) = (Rng::with_seed(seed), 0u64);
        let (mut known, requests) = (Vec::new(), [stream(&[2, 0]), graph(2)]);
        for round in 0..rounds {
            if round % 1000 == 0 {
                known = specimens(&mut random);
            }
            let mut frame = random.choice(&known).unwrap().clone();
            for _ in 0..random.u8(1..4) {
                let other = random.choice(&known).unwrap();
                mutate(&mut random, &mut frame, other);
            }
            let control = (decode::<ToBroker>(&frame), decode::<FromBroker>(&frame));
            std::hint::black_box((control, decode::<ToSource>(&frame), decode::<Request>(&frame)));
            for request in &requests {
                match assemble(request, std::slice::from_ref(&frame)) {
                    Ok(Some(Reply::Batch(batch))) => {
                        batch.outputs.iter().for_each(|(at, rows)| check_shape(rows, [2, 0][*at]));
                    }
                    Ok(Some(Reply::Answer { changes: Changes { rows, counts }, .. })) => {
                        assert_eq!((rows.width(), rows.len()), (2, counts.len()));
                    }
                    _ => continue,
                }
                accepted += 1;
            }
        }
        assert!(accepted > rounds / 100, "only {accepted} mutants got as far as their rows");
    };
    std::thread::Builder::new().stack_size(32 << 20).spawn(fuzz).unwrap().join().unwrap();
}
