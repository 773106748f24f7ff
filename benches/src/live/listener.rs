//! Reads a running client's reports, and notes when each one came.

use super::{now, play};
use crate::answers::{Bag, Key, Line, report_of_numbers};
use crate::lab::{Lab, Process, pause};
use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::process::Command;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

pub struct Listener {
    pub client: Process,
    lines: Receiver<Result<Vec<Heard>>>,
    /// Each report, and when it was read.
    pub reports: BTreeMap<Key, (Bag, i64)>,
    /// The times of each query's first and latest report.
    pub spans: BTreeMap<String, (i64, i64)>,
    /// When each source started to play.
    pub starts: BTreeMap<usize, i64>,
}

enum Heard {
    Report { key: Key, bag: Bag, at: i64 },
    Start { source: usize, start: i64 },
}

impl Listener {
    /// With `only_beats`, all the client's queries are metronomes.
    pub fn start(lab: &Lab, command: &mut Command, only_beats: bool) -> Result<Self> {
        let mut client = lab.start(command)?;
        let (output, (sender, lines)) = (client.output()?, channel());
        std::thread::spawn(move || {
            listen(output, only_beats, &sender).or_else(|error| sender.send(Err(error)))
        });
        let (reports, spans, starts) = Default::default();
        Ok(Self { client, lines, reports, spans, starts })
    }

    /// Listens until `done` holds or `patience` runs out, and tells whether it held.
    pub fn wait(&mut self, patience: Duration, done: impl Fn(&Self) -> bool) -> Result<bool> {
        let began = Instant::now();
        loop {
            self.take_in()?;
            if done(self) || began.elapsed() >= patience {
                return Ok(done(self));
            }
            pause(patience.saturating_sub(began.elapsed()).min(Duration::from_millis(50)))?;
        }
    }

    pub fn starts(&mut self, sources: usize) -> Result<Vec<i64>> {
        let heard = self.wait(Duration::from_secs(30), |heard| heard.starts.len() >= sources)?;
        ensure!(heard, "a source's metronome is silent: it stops after five hours, so restart it");
        Ok(self.starts.values().copied().collect())
    }

    fn take_in(&mut self) -> Result<()> {
        self.client.check()?;
        for lines in self.lines.try_iter() {
            let mut lines = lines?.into_iter().peekable();
            let mut first = None;
            while let Some(heard) = lines.next() {
                match heard {
                    Heard::Start { source, start } => drop(self.starts.insert(source, start)),
                    Heard::Report { key, bag, at } => {
                        // A query's span is looked up once for the reports that follow one another.
                        let from = *first.get_or_insert(key.0);
                        if !matches!(lines.peek(), Some(Heard::Report { key: next, .. }) if next.1.bytes().eq(key.1.bytes()))
                        {
                            self.spans.entry(key.1.clone()).or_insert((from, from)).1 = key.0;
                            first = None;
                        }
                        let (whole, read) = self.reports.entry(key).or_default();
                        whole.add(bag);
                        *read = at;
                    }
                }
            }
        }
        Ok(())
    }
}

/// Hands on together the lines that one read from the pipe has completed, with the time of that read.
fn listen(
    mut output: BufReader<impl Read>,
    only_beats: bool,
    to: &Sender<Result<Vec<Heard>>>,
) -> Result<()> {
    let (mut text, mut lines, mut read_at) = (String::new(), Vec::new(), None);
    while output.read_line(&mut text)? > 0 && text.ends_with('\n') {
        let at = *read_at.get_or_insert_with(now);
        if let Some((time, bag)) = report_of_numbers(&text).filter(|_| !only_beats) {
            lines.push(Heard::Report { key: (time, String::new()), bag, at });
        } else {
            let line = Line::parse(&text)?;
            let key = line.key();
            if !only_beats && !play::is_metronome(line.query) {
                lines.push(Heard::Report { key, bag: line.bag(), at });
            } else if let Some((source, start)) = play::start_of(key.0, &line.numbers()?) {
                lines.push(Heard::Start { source, start });
            }
        }
        text.clear();
        if memchr::memchr(b'\n', output.buffer()).is_none() {
            to.send(Ok(std::mem::take(&mut lines)))?;
            read_at = None;
        }
    }
    Ok(())
}
