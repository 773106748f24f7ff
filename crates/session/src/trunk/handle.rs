//! A run's end of a branch.

use crate::requests::RequestKey;
use eywa_model::Time;
use std::sync::mpsc::Sender;

pub(super) enum BranchCommand {
    Credit(u32),
    Wake(Time),
    GiveUp(usize),
    Drop,
}

pub(crate) struct BranchHandle {
    pub key: RequestKey,
    pub(super) sender: Sender<(RequestKey, BranchCommand)>,
}

impl BranchHandle {
    pub fn credit(&self, replies: u32) {
        self.command(BranchCommand::Credit(replies));
    }

    pub fn wake_at(&self, time: Time) {
        self.command(BranchCommand::Wake(time));
    }

    /// The other outputs keep their numbers.
    pub fn give_up(&self, output: usize) {
        self.command(BranchCommand::GiveUp(output));
    }

    fn command(&self, command: BranchCommand) {
        _ = self.sender.send((self.key, command));
    }
}

impl Drop for BranchHandle {
    fn drop(&mut self) {
        self.command(BranchCommand::Drop);
    }
}
