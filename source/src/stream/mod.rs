//! Running work functions over a stream.
//!
//! A stream is a [`StreamLog`]. One thread, the feeder, makes *passes* over it. A pass reads each
//! stretch once for all its *executions*, and an execution works out one work function for all the
//! *members* that asked for it. A member that falls behind leaves its execution, and comes back by
//! its cursor just as a client does after an outage. An execution that is much slower than the
//! others goes on in a pass of its own, and the feeder gives each pass the same share of its time.

mod execution;
mod feeder;
mod log;
mod member;
mod pass;
mod played;
mod recorded;
mod slices;
mod visible;

pub(crate) use log::position_of;
pub(crate) use log::{
    LogStretch, ReadOutcome, ReadPlan, Start, StreamCondition, StreamLog, StreamReader,
};
pub(crate) use played::{PlayClock, Played};
pub(crate) use recorded::Recorded;

use crate::catalog::Lineage;
use crate::figures::Counters;
use crate::limits::{Allowance, Permit};
use crate::mailbox::Mailbox;
use eywa_model::{Description, Offering, ReplySink, Step, StreamWork, Subscription};
use std::sync::{Arc, OnceLock};

/// A work function, and how it is to be delivered.
pub(crate) struct Assignment {
    pub work: StreamWork,
    /// The stream whose columns the work function was checked against.
    pub stream: Arc<ServedStream>,
    /// For an asker who may read only aggregates, the least pane. It gets only whole panes as they
    /// closed, and batches leave only when progress has reached another of these steps, so that
    /// the moments at which they leave do not tell when rows came.
    pub grain: Option<Step>,
    pub allowance: Allowance,
}

pub(crate) struct ServedStream {
    pub description: Arc<Description>,
    pub log: Arc<dyn StreamLog>,
    pub mailbox: Arc<Mailbox<Assignment>>,
    pub counters: Arc<Counters>,
    pub lineage: Lineage,
    /// What an edit of the node file has made of it. That has the same mailbox.
    pub successor: OnceLock<Arc<Self>>,
}

impl ServedStream {
    pub fn width(&self) -> usize {
        self.description.tables.first().map_or(0, |table| table.columns.len())
    }

    /// Whether a work function for one of them means the same for the other.
    pub fn has_columns_of(&self, other: &Self) -> bool {
        self.description.tables == other.description.tables && self.lineage == other.lineage
    }

    pub fn describe_now(&self) -> Description {
        let mut description = Description::clone(&self.description);
        if let Offering::Stream { clock, .. } = &mut description.offering {
            *clock = self.log.clock();
        }
        description
    }
}

impl Assignment {
    pub fn open(self, replies: ReplySink, permit: Permit) -> Box<dyn Subscription> {
        let stream = self.stream.clone();
        stream
            .mailbox
            .clone()
            .open(self, replies, permit, move |inbox| feeder::feed(stream, &inbox))
    }
}
