//! What goes wrong in a story, and what is edited.

use super::rows::ROOMS;
use super::{Input, START, Story, between, pick, seconds};
use eywa_model::{Duration, Time};
use fastrand::Rng;

/// The time after a fault within which links are made again and backlogs are read.
const RECOVERY: Duration = seconds(10);
/// A step of a clock by more than this counts only once it has lasted as long.
const DOUBT: Duration = seconds(60);

#[derive(Clone, Debug)]
pub struct Fault {
    pub from: Time,
    pub until: Time,
    pub kind: FaultKind,
    /// It is a large step of a clock that progress may follow, because the step lasts or because
    /// the process starts with it. Time then starts anew.
    pub misleads: bool,
    /// When all has to be well again.
    pub healed: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The process is killed, and started again.
    Crash {
        host: usize,
    },
    /// As `Crash`, in the middle of one of its next writes to a spool, a journal or its reports.
    CrashInCommit {
        host: usize,
    },
    /// The process ends cleanly, and is started again.
    Stop {
        host: usize,
    },
    /// As `Stop`, and meanwhile the node file is edited so that a stream joins or leaves the group.
    Relabel {
        host: usize,
        stream: usize,
    },
    /// The columns of the host's streams get another order, and one comes or goes. That is during a
    /// `Stop`, or else while it runs.
    EditColumns {
        host: usize,
        stops: bool,
    },
    Pause {
        host: usize,
    },
    /// The network drops the host's packets.
    CutOff {
        host: usize,
    },
    /// The host's connections are reset once.
    Reset {
        host: usize,
    },
    /// The host's clock is wrong by this much.
    ClockStep {
        host: usize,
        by: Duration,
    },
    /// The link to the stream's MQTT broker is closed. The broker may lose the session.
    InputDown {
        stream: usize,
        forgets: bool,
    },
    /// That link stays open, and carries nothing.
    InputSilent {
        stream: usize,
    },
    /// The graph's file is replaced by this version.
    EditGraph {
        version: usize,
    },
}

/// What a fault has to itself while it lasts.
#[derive(PartialEq, Eq)]
enum Part {
    Process(usize),
    Links(usize),
    Clock(usize),
    Input(usize),
    Graph,
}

impl Fault {
    pub fn new(from: Time, until: Time, kind: FaultKind) -> Self {
        let healed = match kind {
            // A clock that was ahead runs slowly until the true time has caught up.
            FaultKind::ClockStep { by, .. } if by.0.abs() < DOUBT.0 => {
                until + Duration(2 * by.0.abs()) + RECOVERY
            }
            FaultKind::EditGraph { .. } => until + seconds(2),
            _ => until + RECOVERY,
        };
        Self { from, until, kind, misleads: false, healed }
    }

    fn part(&self) -> Part {
        use FaultKind::*;
        match self.kind {
            Crash { host }
            | CrashInCommit { host }
            | Stop { host }
            | Relabel { host, .. }
            | EditColumns { host, .. }
            | Pause { host } => Part::Process(host),
            CutOff { host } | Reset { host } => Part::Links(host),
            ClockStep { host, .. } => Part::Clock(host),
            InputDown { stream, .. } | InputSilent { stream } => Part::Input(stream),
            EditGraph { .. } => Part::Graph,
        }
    }

    /// The host whose process it ends.
    fn restarts(&self) -> Option<usize> {
        use FaultKind::*;
        let (Crash { host }
        | CrashInCommit { host }
        | Stop { host }
        | Relabel { host, .. }
        | EditColumns { host, stops: true }) = self.kind
        else {
            return None;
        };
        Some(host)
    }
}

impl Story {
    /// Works out what follows from all faults together, and so when the story can end.
    pub(super) fn settle_faults(&mut self) {
        self.faults.sort_by_key(|fault| fault.from);
        for index in 0..self.faults.len() {
            let Fault { from, until, kind, .. } = self.faults[index];
            if let FaultKind::ClockStep { host, by } = kind
                && by.0.abs() > DOUBT.0
                && (until - from > DOUBT || self.reopens_streams(host, from, until))
            {
                // The clock's return is doubted too, and anew after each restart, pause or step.
                let restarts = self.faults.iter().filter(|other| {
                    other.restarts() == Some(host)
                        || other.kind == FaultKind::Pause { host }
                        || other.part() == Part::Clock(host)
                        || other.kind == FaultKind::EditColumns { host, stops: false }
                });
                let last = restarts.map(|other| other.until).fold(until, Time::max);
                (self.faults[index].misleads, self.faults[index].healed) =
                    (true, last + DOUBT + RECOVERY);
            }
        }
        let healed = self.faults.iter().map(|fault| fault.healed);
        self.end = healed.fold(START + seconds(35), Time::max) + seconds(35);
    }

    /// The stretch around `time` that faults cover without a break. It is empty if all is calm.
    pub fn unrest(&self, time: Time) -> (Time, Time) {
        let (mut from, mut until) = (time, time);
        for _ in &self.faults {
            for fault in &self.faults {
                if fault.from <= until && from <= fault.healed {
                    (from, until) = (from.min(fault.from), until.max(fault.healed));
                }
            }
        }
        (from, until)
    }

    pub fn is_calm(&self, from: Time, until: Time) -> bool {
        self.faults.iter().all(|fault| until < fault.from || fault.healed < from)
    }

    /// Whether a host's process is down at some time in a stretch, or starts again then.
    pub fn restarts_during(&self, host: usize, from: Time, until: Time) -> bool {
        self.faults.iter().any(|fault| {
            fault.restarts() == Some(host)
                && fault.from <= until
                && from <= fault.until + seconds(3)
        })
    }

    fn reopens_streams(&self, host: usize, from: Time, until: Time) -> bool {
        self.restarts_during(host, from, until)
            || self.column_edits(host, until) > self.column_edits(host, from - seconds(1))
    }

    /// Whether a stream has the group's label at `time`, by its node file.
    pub fn is_member(&self, stream: usize, time: Time) -> bool {
        let edits = self.faults.iter().filter(|fault| {
            matches!(fault.kind, FaultKind::Relabel { stream: own, .. } if own == stream)
                && fault.from <= time
        });
        self.streams[stream].is_member ^ (edits.count() % 2 == 1)
    }

    /// How often the columns of a host's streams have been edited by `time`.
    pub fn column_edits(&self, host: usize, time: Time) -> usize {
        let edits = self.faults.iter().filter(|fault| fault.from <= time);
        edits.filter(|fault| matches!(fault.kind, FaultKind::EditColumns { host: own, .. } if own == host)).count()
    }

    pub fn graph_version(&self, time: Time) -> usize {
        let edits = self.faults.iter().filter(|fault| fault.from <= time);
        let mut versions = edits.filter_map(|fault| match fault.kind {
            FaultKind::EditGraph { version } => Some(version),
            _ => None,
        });
        versions.next_back().unwrap_or(0)
    }
}

pub(super) fn draw_graph(rng: &mut Rng) -> Vec<(&'static str, u8)> {
    let floors = ROOMS.map(|room| (room, pick(rng, &[0, 1, 1, 2, 2])));
    floors.into_iter().filter(|(_, floor)| *floor > 0).collect()
}

/// Draws the faults, in the order of their starts, and sets the story's end.
pub(super) fn draw(rng: &mut Rng, story: &mut Story) {
    for _ in 0..pick(rng, &[0, 1, 1, 2, 2, 3, 4, 6]) {
        let from = START + between(rng, seconds(4), seconds(45));
        let Some(kind) = draw_kind(rng, story) else { continue };
        let length = match (kind, rng.u8(..20)) {
            (
                FaultKind::Reset { .. }
                | FaultKind::EditGraph { .. }
                | FaultKind::EditColumns { stops: false, .. },
                _,
            ) => Duration::ZERO,
            (FaultKind::CrashInCommit { .. }, _) => between(rng, seconds(3), seconds(12)),
            (_, 0) => between(rng, seconds(65), seconds(75)),
            // A pause of under 3 s is not noticed, so a longer one than `lateness` makes rows late.
            (_, 1..5) => between(rng, Duration::from_millis(10), Duration::from_millis(800)),
            _ => between(rng, seconds(4), seconds(18)),
        };
        let fault = Fault::new(from, from + length, kind);
        let clashes = |other: &Fault| {
            other.part() == fault.part()
                && other.from < fault.until + seconds(3)
                && fault.from < other.until + seconds(3)
        };
        if !story.faults.iter().any(clashes) {
            story.faults.push(fault);
        }
    }
    // A node that starts with a clock that is ahead goes through every step up to there. That takes
    // no simulated time, so the clock could not come back before a year's steps were made.
    for index in 0..story.faults.len() {
        if let Fault { from, until, kind: FaultKind::ClockStep { host, by }, .. } =
            story.faults[index]
            && story.reopens_streams(host, from, until)
        {
            story.faults[index].kind = FaultKind::ClockStep { host, by: by.min(seconds(7200)) };
        }
    }
    story.settle_faults();
}

fn draw_kind(rng: &mut Rng, story: &mut Story) -> Option<FaultKind> {
    use FaultKind::*;
    let stream = rng.usize(..story.streams.len());
    let source = story.streams[stream].host;
    let any = if rng.u8(..3) == 0 { source } else { rng.usize(..story.hosts.len()) };
    // A plain client keeps nothing across a restart, so there is nothing to see in one.
    let host = &story.hosts[any];
    let lasting = if host.has_session && !host.has_service { any + 1 } else { any };
    let has_link = story.streams[stream].input == Input::Mqtt;
    let has_network = story.brokers().next().is_some();
    let may_join = stream > 0 && story.streams[stream].may_join(&story.streams[0]);
    Some(match rng.u8(..23) {
        0..3 => Crash { host: lasting },
        3 | 18..21 => CrashInCommit { host: lasting },
        21 | 22 => EditColumns { host: source, stops: rng.bool() },
        4 => Stop { host: lasting },
        5 | 6 if may_join => Relabel { host: source, stream },
        7 | 8 => Pause { host: any },
        9 | 10 if has_network => CutOff { host: any },
        11 if has_network => Reset { host: any },
        // A stream whose time starts anew gives up rows, which a record of all rows would not show.
        12 if !story.has_small_spools => {
            let by = pick(rng, &[-15, 15, -7200, 7200, 86_400 * 365]);
            ClockStep { host: if rng.bool() { source } else { any }, by: seconds(by) }
        }
        13 | 14 if has_link => InputDown { stream, forgets: rng.u8(..3) == 0 },
        15 if has_link => InputSilent { stream },
        16 | 17 => {
            story.graphs.push(draw_graph(rng));
            EditGraph { version: story.graphs.len() - 1 }
        }
        _ => return None,
    })
}
