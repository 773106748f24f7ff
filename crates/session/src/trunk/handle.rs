//! A run's end of a branch.

use crate::inbox::Ticket;
use eywa_model::Time;
use std::sync::mpsc::Sender;

pub(super) enum Order {
    Credit(u32),
    Wake(Time),
    GiveUp(usize),
    Drop,
}

pub(crate) struct Handle {
    pub ticket: Ticket,
    pub(super) sender: Sender<(Ticket, Order)>,
}

impl Handle {
    pub fn credit(&self, replies: u32) {
        self.order(Order::Credit(replies));
    }

    pub fn wake_at(&self, time: Time) {
        self.order(Order::Wake(time));
    }

    /// The other outputs keep their numbers.
    pub fn give_up(&self, output: usize) {
        self.order(Order::GiveUp(output));
    }

    fn order(&self, order: Order) {
        _ = self.sender.send((self.ticket, order));
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.order(Order::Drop);
    }
}
