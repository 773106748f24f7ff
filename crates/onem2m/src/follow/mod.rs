//! Turns one container's instances into rows, for as long as a query reads its stream.
//!
//! Progress moves only on evidence that nothing earlier is missing: an instance that is next in
//! order, the container's own state, or a fetch. So an outage holds reports back, and makes no row late.

mod fetch;
mod uncounted;

use crate::address::ResourceAddress;
use crate::client::{CseFailure, CseResult, RequestTarget};
use crate::connector::{ConnectorContext, TICK};
use crate::content::InstanceContent;
use crate::host::StreamOutlet;
use crate::notifications::MAX_WAITING;
use crate::resource::{Container, Instance};
use crate::sequence::InstanceOrder;
use crate::subscription::{self, Attempts};
use eywa_input::parts::{decode_checkpoint, encode_checkpoint};
use eywa_model::{Diagnostic, Duration, Result, Rows, Time, Value};
use std::cell::RefCell;
use std::rc::Rc;
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, sleep, timeout_at};
use uncounted::Uncounted;

/// How long a notification waits for those before it.
const REORDER: Duration = Duration::from_millis(250);
/// How long a subscription stays for the next query.
const LINGER: Duration = Duration::from_secs(2);
/// The longest wait before a CSE that has failed is asked again.
const RETRY: std::time::Duration = std::time::Duration::from_secs(1);

pub(crate) type SharedOutlet = Rc<RefCell<Box<dyn StreamOutlet>>>;

pub(crate) struct Follower {
    context: Rc<ConnectorContext>,
    container: ResourceAddress,
    content: InstanceContent,
    outlet: SharedOutlet,
    sequence: InstanceOrder,
    /// Notified out of order, or while the container's states are in doubt.
    held: Vec<Instance>,
    is_cut_off: bool,
    attempts: Rc<Attempts>,
    /// What `attempts` showed before the last check that went through.
    checked: Option<u64>,
    /// A little before it began. A query that is older has been cut off, and one that is not is new.
    began: Time,
    /// The container's state when it began, once it has been seen.
    first_state: Option<Option<u64>>,
    /// Set once the CSE has shown that its states do not count the instances.
    uncounted: Option<Uncounted>,
}

impl Follower {
    /// Goes on from the stream's checkpoint, or else, or with `skips`, from now.
    pub fn new(
        context: Rc<ConnectorContext>,
        container: ResourceAddress,
        content: InstanceContent,
        outlet: SharedOutlet,
        skips: bool,
    ) -> Self {
        let stored = decode_checkpoint(outlet.borrow().checkpoint().as_deref());
        let has_skipped = skips && stored.is_some();
        let mut sequence = stored.unwrap_or_else(|| InstanceOrder::new(Time::now()));
        if skips {
            sequence.skip_to(Time::now());
        }
        let began = Time::now() - context.settings.lateness.max(LINGER);
        let (held, is_cut_off, attempts, checked, first_state) = Default::default();
        let mut follower = Self {
            context,
            container,
            content,
            outlet,
            sequence,
            held,
            is_cut_off,
            attempts,
            checked,
            began,
            first_state,
            uncounted: None,
        };
        // One reading stands for those that were passed over.
        follower.lose(has_skipped.into(), follower.sequence.fetch_from());
        follower
    }

    pub async fn run(mut self) {
        let (context, container) = (self.context.clone(), self.container.clone());
        let (endpoint, notified) = match context.notifications.expect() {
            Ok(expected) => expected,
            Err(error) => return context.warnings.warn(error),
        };
        let (outlet, attempts) = (self.outlet.clone(), self.attempts.clone());
        self.commit(Time::START);
        tokio::select! {
            () = subscription::keep(&context, &container, &endpoint.url, &attempts) => {}
            () = self.read(notified) => {}
            () = until_unread(&outlet) => {}
        }
        outlet.borrow_mut().set_outage(None);
        self.sequence.is_paused = true;
        self.commit(Time::START);
        subscription::remove(&context, &container).await;
    }

    async fn read(&mut self, mut notified: Receiver<Instance>) {
        let (mut check_at, pause) = (Instant::now(), self.context.settings.check.to_std());
        loop {
            self.held.truncate(MAX_WAITING);
            let is_due = Instant::now() >= check_at
                || timeout_at(check_at, notified.recv_many(&mut self.held, MAX_WAITING))
                    .await
                    .is_err();
            if is_due {
                let checked = self.check().await;
                self.report(checked);
                check_at = Instant::now() + if self.is_cut_off { pause.min(RETRY) } else { pause };
            } else if self.take_notified() && self.held.is_empty() {
                // Only a check ends an outage, so none is put off then.
                if !self.is_cut_off {
                    check_at = Instant::now() + pause;
                }
            } else if !self.held.is_empty() && !self.is_cut_off {
                check_at = check_at.min(Instant::now() + REORDER.to_std());
            }
        }
    }

    /// Commits the held instances that are next in order, and tells whether there were any.
    fn take_notified(&mut self) -> bool {
        if !self.held.iter().all(Instance::has_number) {
            self.uncounted.get_or_insert_default();
        }
        if !self.trusts_states() {
            return false;
        }
        let before = self.sequence.progress();
        self.held.sort_by_key(|instance| instance.state);
        for instance in std::mem::take(&mut self.held) {
            if self.sequence.is_due(&instance) {
                self.push(&instance);
            } else {
                self.held.push(instance);
            }
        }
        let has_moved = self.sequence.progress() > before;
        if has_moved {
            self.commit(Time::START);
        }
        has_moved
    }

    /// A CSE may lose count of an instance that comes while a subscription is being made.
    fn trusts_states(&self) -> bool {
        self.uncounted.is_none()
            && self.checked.is_some()
            && self.checked == self.attempts.finished()
    }

    /// Asks the container whether anything is missing, and fetches it.
    async fn check(&mut self) -> CseResult<()> {
        if let Some(refusal) = self.context.wrong_clock.borrow().clone() {
            return Err(CseFailure::Unfit(refusal));
        }
        let asked_at = Time::now();
        let attempts = self.attempts.finished();
        let container: Container =
            self.context.client.retrieve(RequestTarget::At(&self.container)).await?;
        let confirmed = container.earliest_stamp(asked_at - self.context.settings.lateness);
        let is_as_found = *self.first_state.get_or_insert(container.state) == container.state;
        let missing = self.sequence.missing_after(&container);
        // After a break, an equal state may be chance.
        let doubts = !self.trusts_states() || self.is_cut_off || !self.held.is_empty();
        if let Some(after) = missing.or(doubts.then(|| self.sequence.fetch_from())) {
            let may_have_lost = container.may_have_deleted() || self.sequence.has_recent();
            self.fetch(&container, after, may_have_lost, confirmed).await?;
            let unexplained = self.sequence.has_fetched(&container);
            if let Some(uncounted) = &mut self.uncounted {
                uncounted.fetched_at = Some(asked_at);
            } else if may_have_lost && container.count == Some(0) {
                self.lose(unexplained, if is_as_found { self.began } else { confirmed });
            }
        }
        self.checked = attempts;
        self.sequence.is_paused = false;
        self.commit(confirmed);
        Ok(())
    }

    fn push(&mut self, instance: &Instance) {
        let Some(time) = self.sequence.admit(instance) else { return };
        if let Some(uncounted) = &mut self.uncounted {
            uncounted.admit(instance);
        }
        let (content, mut outlet) = (instance.content.as_deref(), self.outlet.borrow_mut());
        let pushed = self.content.cell(content).and_then(|value| {
            let mut rows = Rows::new(3);
            rows.push([Value::Null, value, Value::DateTime(instance.created.0)]);
            outlet.push(time, rows)
        });
        if let Err(why) = pushed {
            outlet.reject(content.map_or("", |json| json.get()).as_bytes(), &why);
        }
    }

    /// Marks the reports of the queries that want readings from before this time.
    fn lose(&mut self, count: u64, before: Time) {
        if count == 0 {
            return;
        }
        // A CSE's count is not to be trusted with the stream's positions.
        let (count, container) = (count.min(u32::MAX.into()), &self.container);
        if !self.sequence.is_paused {
            match self.uncounted {
                Some(_) => self.context.warnings.warn(format_args!(
                    "readings of {container} may be lost, and its CSE keeps no count of them; raise its `mni`, `mbs` or `mia`"
                )),
                None => tracing::warn!("{count} readings of {container} are deleted, or too large to fetch"),
            }
        }
        // The gap stands between two commits, whose times tell readers whom it concerns.
        self.commit(Time::START);
        self.outlet.borrow_mut().lose(count);
        self.commit(before);
    }

    /// Nothing is missing before `confirmed`, or before the last row.
    fn commit(&mut self, confirmed: Time) {
        let progress = confirmed.max(self.sequence.progress()).min(Time::now());
        let commit = |checkpoint: Vec<u8>| self.outlet.borrow_mut().commit(progress, &checkpoint);
        let committed: Result<()> = encode_checkpoint(&self.sequence).and_then(commit);
        committed.unwrap_or_else(|error| self.context.warnings.warn(error));
    }

    fn report(&mut self, checked: CseResult<()>) {
        let container = &self.container;
        match (std::mem::replace(&mut self.is_cut_off, checked.is_err()), checked) {
            (false, Err(failure)) => {
                let why = failure.explain(format_args!("read {container}"));
                tracing::warn!("queries wait: {why}");
                // The cause may name addresses that are no business of a client's.
                let why =
                    Diagnostic::new("it cannot read its oneM2M server; its log has the cause");
                self.outlet.borrow_mut().set_outage(Some(why));
            }
            (true, Ok(())) => {
                tracing::info!("{container} is read again");
                self.outlet.borrow_mut().set_outage(None);
            }
            _ => {}
        }
    }
}

async fn until_unread(outlet: &SharedOutlet) {
    let mut last_read = Instant::now();
    while last_read.elapsed() < LINGER.to_std() {
        sleep(TICK).await;
        if outlet.borrow().is_read() {
            last_read = Instant::now();
        }
    }
}
