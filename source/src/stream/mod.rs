//! Running work functions over a stream.
//!
//! A stream is a [`Log`]. One thread, the feeder, makes *passes* over it. A pass reads each chunk
//! once for all its *runs*, and a run works out one work function for all the *members* that
//! asked for it. A member that falls behind leaves its run, and comes back by its cursor just as
//! a client does after an outage.

mod feeder;
mod log;
mod member;
mod pass;
mod played;
mod recorded;
mod run;
mod slices;

pub(crate) use log::{Condition, Log, Reader, Start, Step, Stretch, incarnation, position_of};
pub(crate) use played::{PlayClock, Played};
pub(crate) use recorded::Recorded;

use crate::catalog::Lineage;
use crate::figures::Counters;
use crate::limits::Permit;
use crate::mailbox::Mailbox;
use eywa_model::{Description, Offering, ReplySink, StreamWork, Subscription};
use std::sync::Arc;

/// A work function, and how it is to be delivered.
pub(crate) struct Order {
    pub work: StreamWork,
    /// Batches leave only when progress has reached another of these steps, so that the moments at
    /// which they leave do not tell when rows came.
    pub grain: Option<eywa_model::Step>,
}

pub(crate) struct Stream {
    pub description: Arc<Description>,
    pub log: Arc<dyn Log>,
    pub mailbox: Arc<Mailbox<Order>>,
    pub counters: Arc<Counters>,
    pub lineage: Lineage,
}

impl Stream {
    pub fn width(&self) -> usize {
        self.description.tables.first().map_or(0, |table| table.columns.len())
    }

    pub fn describe_now(&self) -> Description {
        let mut description = Description::clone(&self.description);
        if let Offering::Stream { clock, .. } = &mut description.offering {
            *clock = self.log.clock();
        }
        description
    }

    pub fn open(
        self: Arc<Self>,
        order: Order,
        replies: ReplySink,
        permit: Permit,
        memory: usize,
    ) -> Box<dyn Subscription> {
        let mailbox = self.mailbox.clone();
        mailbox.open(order, replies, permit, move |inbox| feeder::feed(&self, memory, &inbox))
    }
}
