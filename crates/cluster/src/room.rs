//! Bounds the crews of one client, since each has threads of its own.

use std::sync::Arc;

/// About the most threads that a client's crews have in one process.
const MAX_THREADS: usize = 512;
/// So many crews have room, however large they are.
const FEW: usize = 4;

/// Counts the crews, each of which holds a [`RoomTaken`].
#[derive(Debug, Default)]
pub(crate) struct Room(RoomTaken);

pub(crate) type RoomTaken = Arc<()>;

impl Room {
    /// Whether there is room for one more, if each has so many threads.
    pub fn is_left(&self, threads: usize) -> bool {
        Arc::strong_count(&self.0) <= FEW.max(MAX_THREADS / threads)
    }

    pub fn take(&self) -> RoomTaken {
        self.0.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crew_that_ends_makes_room() {
        let room = Room::default();
        let mut crews = Vec::from_iter(std::iter::from_fn(|| room.is_left(8).then(|| room.take())));
        assert_eq!(crews.len(), 64);
        crews.pop();
        assert!(room.is_left(8));
    }
}
