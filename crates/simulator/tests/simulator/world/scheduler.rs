//! Runs the product's threads one at a time, in simulated time.
//!
//! One Tokio runtime with a paused clock drives everything. Each thread of the product has a task
//! there, which hands it a baton and blocks the runtime until the thread parks again. The task then
//! awaits the thread's wake-up or its deadline. When no task can run, Tokio skips to the next timer.

use super::watched::Watched;
use super::{World, logging};
use eywa_clock::{Clock, Work};
use eywa_model::{Duration, Time};
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Instant, SystemTime};
use tokio::sync::Notify;

/// The real time after which a thread that has not parked counts as stuck.
const STUCK: std::time::Duration = std::time::Duration::from_secs(120);
/// How often a thread may run, or read the clock, while simulated time stands still.
const MOST_TURNS: u32 = 20_000;
const MOST_READINGS: u32 = 1_000_000;

/// One run of a program on a host, from its start to its end. It is the clock of its threads.
#[derive(Clone)]
pub struct Process {
    pub world: Arc<World>,
    pub host: usize,
    pub life: Arc<Watched<Life>>,
}

#[derive(Default)]
pub struct Life {
    pub is_paused: bool,
    /// It has been told to end.
    pub is_ending: bool,
    /// It has crashed. Its threads still wind down, but nobody hears of what they do.
    pub is_dead: bool,
    /// It is to crash in a write, after so many more.
    pub writes_left: Option<u8>,
    /// The network drops its packets.
    pub is_cut_off: bool,
    /// How often all its connections have been reset.
    pub resets: u32,
    pub threads: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    Running,
    Parked(Option<Instant>),
    Ended,
}

struct Baton {
    turn: Mutex<Turn>,
    passed: Condvar,
    woken: Notify,
}

thread_local! {
    static BATON: RefCell<Option<Arc<Baton>>> = const { RefCell::new(None) };
    /// How often this thread has read the clock since it last parked.
    static READINGS: Cell<u32> = const { Cell::new(0) };
}

impl Process {
    pub fn is_dead(&self) -> bool {
        self.life.read(|life| life.is_dead)
    }

    /// Gives a thread its turns until it ends.
    async fn drive(self, name: String, baton: Arc<Baton>, mut rng: fastrand::Rng) {
        let (mut last, mut turns) = (self.world.now(), 0);
        loop {
            // A thread is now and then slow to get a core, which varies the order of events.
            let delay = match rng.u8(..) {
                0 => rng.u64(10..50),
                1..24 => rng.u64(1..4),
                _ => 0,
            };
            let now = self.world.now();
            turns = if std::mem::replace(&mut last, now) == now { turns + 1 } else { 0 };
            if delay > 0 {
                tokio::time::sleep(std::time::Duration::from_millis(delay)).await;
            }
            self.life.until(|life| !life.is_paused).await;
            let deadline = match baton.lend().filter(|_| turns < MOST_TURNS) {
                Some(Turn::Parked(deadline)) => deadline,
                Some(_) => return self.life.change(|life| life.threads -= 1),
                None => return self.world.fail(format!("the thread {name} is stuck or spins")),
            };
            match deadline {
                Some(at) => _ = tokio::time::timeout_at(at.into(), baton.woken.notified()).await,
                None => baton.woken.notified().await,
            }
        }
    }
}

impl Clock for Process {
    fn wall(&self) -> SystemTime {
        count_reading();
        let error: Duration = self.world.hosts[self.host].clock_error.read(|error| *error);
        SystemTime::UNIX_EPOCH + (self.world.now() + error - Time(0)).to_std()
    }

    fn instant(&self) -> Instant {
        count_reading();
        tokio::time::Instant::now().into_std()
    }

    fn adopt(&self, name: &str, work: Work) -> Work {
        let turn = Mutex::new(Turn::Parked(None));
        let baton = Arc::new(Baton { turn, passed: Condvar::new(), woken: Notify::new() });
        let name = format!("{name} on {}", self.world.story.hosts[self.host].name);
        self.life.change(|life| life.threads += 1);
        let (rng, seed) = self.world.draw(|rng| (rng.fork(), rng.u64(..)));
        tokio::spawn(self.clone().drive(name.clone(), baton.clone(), rng));
        let (process, runtime) = (self.clone(), tokio::runtime::Handle::current());
        Box::new(move || {
            let _runtime = runtime.enter();
            fastrand::seed(seed);
            BATON.set(Some(baton.clone()));
            logging::log_to(process.clone());
            baton.wait();
            if let Err(panic) = catch_unwind(AssertUnwindSafe(work)) {
                process.world.fail(format!("the thread {name} panicked: {}", message(&*panic)));
            }
            baton.pass(Turn::Ended);
        })
    }

    fn waker(&self) -> Waker {
        own_baton().into()
    }

    fn park(&self, deadline: Option<Instant>) {
        let baton = own_baton();
        READINGS.set(0);
        baton.pass(Turn::Parked(deadline));
        baton.wait();
    }

    fn wrote(&self, path: &Path, bytes: u64) {
        let count_down = |life: &mut Life| {
            life.writes_left = life.writes_left?.checked_sub(1);
            life.writes_left.is_none().then_some(())
        };
        let is_doomed = self.life.read(|life| life.writes_left.is_some());
        if is_doomed && self.life.change(count_down).is_some() {
            self.die(Some((path, bytes)));
        }
    }

    fn poll_turn(&self, context: &mut Context<'_>) -> Poll<()> {
        READINGS.set(0);
        self.life.poll(context, |life| !life.is_paused)
    }
}

impl Baton {
    fn pass(&self, turn: Turn) {
        *self.turn.lock().unwrap() = turn;
        self.passed.notify_one();
    }

    /// Lets the thread run, and returns how its turn ended. `None` if it did not end.
    fn lend(&self) -> Option<Turn> {
        self.pass(Turn::Running);
        let turn = self.turn.lock().unwrap();
        let waited = self.passed.wait_timeout_while(turn, STUCK, |turn| *turn == Turn::Running);
        Some(*waited.unwrap().0).filter(|turn| *turn != Turn::Running)
    }

    fn wait(&self) {
        drop(self.passed.wait_while(self.turn.lock().unwrap(), |turn| *turn != Turn::Running));
    }
}

impl Wake for Baton {
    fn wake(self: Arc<Self>) {
        self.woken.notify_one();
    }
}

fn own_baton() -> Arc<Baton> {
    BATON.with_borrow(Clone::clone).expect("a task must not block; start a thread for that")
}

/// A loop that waits for the clock without parking would never end here.
fn count_reading() {
    READINGS.set(READINGS.get() + 1);
    assert!(READINGS.get() != MOST_READINGS, "it spins on the clock");
}

pub fn message(panic: &(dyn std::any::Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default()
}
