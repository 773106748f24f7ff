//! An HTTP address that is fetched again and again. Only the rows that are new count.

mod fetch;
mod gathered;
mod seen;

pub(crate) use fetch::{Fetcher, PolledResponse};

use super::intake::LiveIntake;
use super::{Contact, Envelope, LiveInput, LiveKind, RowSink, Supply, checkpoint, network};
use crate::spec::{self, StreamSpec};
use crate::table::TableFormat;
use crate::toml_file::TomlFile;
use eywa_model::{Diagnostic, Duration, Result};
use fetch::{PollFailure, Validators};
use gathered::Gathered;
use seen::Seen;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};
use xxhash_rust::xxh3::xxh3_64;

const DEFAULT_EVERY: Duration = Duration::from_secs(60);
const TICK: std::time::Duration = std::time::Duration::from_millis(400);

#[derive(Clone, Debug)]
pub(crate) struct PollSettings {
    pub request: fetch::FetchSettings,
    every: Duration,
}

struct Poll {
    fetcher: Fetcher,
    every: Duration,
    intake: LiveIntake,
    state: PollCheckpoint,
    link: PollLink,
}

/// The checkpoint.
#[derive(Default, Serialize, Deserialize)]
struct PollCheckpoint {
    /// Stands for the address and the columns. What was seen under others says nothing now.
    settings: u64,
    validators: Validators,
    /// Of the last body, for servers that have no validators.
    digest: Option<u64>,
    seen: Seen,
}

#[derive(PartialEq)]
enum PollLink {
    New,
    Up,
    Down(Diagnostic),
}

pub(super) fn kind(
    spec: &StreamSpec,
    _: &mut TableFormat,
    file: &TomlFile,
) -> Result<Option<Arc<dyn LiveKind>>> {
    let Some(poll) = &spec.poll else { return Ok(None) };
    Ok(Some(Arc::new(PollSettings::new(poll.get_ref(), file)?)))
}

impl PollSettings {
    pub fn new(spec: &super::PollSpec, file: &TomlFile) -> Result<Self> {
        let every = spec.every.as_ref().map(|it| spec::positive_duration(it, file)).transpose()?;
        Ok(Self {
            request: fetch::FetchSettings::new(spec, file)?,
            every: every.unwrap_or(DEFAULT_EVERY),
        })
    }
}

impl LiveKind for PollSettings {
    fn open(&self, intake: LiveIntake, stored: Option<&[u8]>) -> Result<Box<dyn LiveInput>> {
        let fetcher = Fetcher::new(&self.request)?;
        let fields: Vec<_> = intake.format.fields().map(|it| (&it.path, it.kind)).collect();
        let rows = intake.format.rows.as_ref().map(|path| path.as_str());
        let settings = xxh3_64(format!("{} {rows:?} {fields:?}", fetcher.address()).as_bytes());
        let mut state = checkpoint::decode::<PollCheckpoint>(stored).unwrap_or_default();
        if std::mem::replace(&mut state.settings, settings) != settings {
            (state.validators, state.digest) = Default::default();
            state.seen.forget_cells();
        }
        Ok(Box::new(Poll { fetcher, every: self.every, intake, state, link: PollLink::New }))
    }

    fn supply(&self) -> Supply {
        Supply::Linked
    }

    /// A row can be published just after one request, and the next may be slow or fail.
    fn delay(&self) -> Duration {
        Duration(self.every.0.saturating_mul(2))
    }
}

impl LiveInput for Poll {
    fn run(mut self: Box<Self>, sink: &mut dyn RowSink) -> Result<()> {
        let pings = Arc::new(Notify::new());
        let asker = Arc::clone(&pings);
        sink.ping_with(Box::new(move || asker.notify_one()));
        let runtime = network::runtime()?;
        let outcome = runtime.block_on(self.keep_asking(&pings, sink));
        // A name that is still being looked up must not hold up the end.
        runtime.shutdown_background();
        outcome
    }
}

impl Poll {
    async fn keep_asking(&mut self, pings: &Notify, sink: &mut dyn RowSink) -> Result<()> {
        let mut due = Instant::now();
        loop {
            let asking = async {
                sleep_until(due).await;
                (Instant::now(), self.fetcher.get(&self.state.validators).await)
            };
            let Some((asked, answer)) =
                attend(asking, self.link == PollLink::Up, pings, sink).await
            else {
                return Ok(());
            };
            due = asked + self.every.to_std();
            match answer {
                Ok(answer) => self.take(answer, sink)?,
                Err(PollFailure { why, pause }) => {
                    due = due.max(Instant::now() + pause);
                    if self.link != PollLink::Down(why.clone()) {
                        tracing::warn!("{}; trying again", why.message);
                        sink.contact(Contact::Lost(why.clone()));
                        self.link = PollLink::Down(why);
                    }
                }
            }
        }
    }

    /// There is no answer if the server says that nothing has changed.
    fn take(&mut self, answer: Option<PolledResponse>, sink: &mut dyn RowSink) -> Result<()> {
        let was_up = std::mem::replace(&mut self.link, PollLink::Up) == PollLink::Up;
        let is_first = self.state.digest.is_none();
        let gathered = answer.and_then(|answer| self.read_if_changed(answer));
        let rows = gathered.as_ref().map_or(&[][..], |gathered| &gathered.rows);
        let new = self.state.seen.sift(rows);
        if !was_up {
            // An answer with none of the earlier rows cannot show that none came in between.
            let has_gap = !is_first && !rows.is_empty() && new.len() == rows.len();
            sink.contact(Contact::Made { forgotten: has_gap && self.intake.format.has_time() });
        }
        if let Some(gathered) = gathered {
            let faults = gathered.rejected.iter().map(|(_, why)| why);
            let are_new = self.state.seen.sift_faults(faults);
            for ((raw, why), _) in
                gathered.rejected.iter().zip(are_new).filter(|(_, is_new)| *is_new)
            {
                sink.reject(raw, why.clone(), Envelope::default());
            }
            gathered.pass_on(&new, is_first, sink);
            sink.commit(Some(&checkpoint::encode(&self.state)?), true)?;
        }
        sink.contact(Contact::Heard);
        Ok(())
    }

    fn read_if_changed(
        &mut self,
        PolledResponse { body, validators }: PolledResponse,
    ) -> Option<Gathered> {
        let digest = Some(xxh3_64(&body));
        self.state.validators = validators;
        (std::mem::replace(&mut self.state.digest, digest) != digest).then(|| {
            let (mut gathered, name) = (Gathered::default(), || self.fetcher.shown().to_owned());
            self.intake.text(&body, Envelope::default(), &[], &name, &mut gathered);
            gathered
        })
    }
}

/// Waits for some work, unless the sink closes first. Between two requests no row can come, so a
/// ping is answered at once while the server `is_up`.
async fn attend<T>(
    work: impl Future<Output = T>,
    is_up: bool,
    pings: &Notify,
    sink: &mut dyn RowSink,
) -> Option<T> {
    let mut work = std::pin::pin!(work);
    while !sink.is_closed() {
        tokio::select! {
            done = &mut work => return Some(done),
            _ = timeout(TICK, pings.notified()) => if is_up {
                sink.contact(Contact::Heard);
            },
        }
    }
    None
}
