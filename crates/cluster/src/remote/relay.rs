//! What a worker does with the replies of a source that it has asked on its client's behalf.

use super::shelves::ShelfThread;
use crate::shard_thread::{ShardCommand, ShardMailbox};
use eywa_model::{JournalName, Reply, ReplySink, Withheld, WithheldId};
use std::sync::Arc;

/// Takes a reply to the client, with what stands for its rows if those stay here.
pub(super) type ToClient = Arc<dyn Fn(Reply, Option<Withheld>) + Send + Sync>;

/// Passes the replies on to the client, and their rows to the shard. Rows that the client would write
/// to its `journal` are first written to the `shelves`, and go to the client if that cannot be done.
pub(super) fn relay(
    client: ToClient,
    shard: ShardMailbox,
    journal: Option<JournalName>,
    shelves: Option<&ShelfThread>,
) -> ReplySink {
    let request = fastrand::u64(..);
    let pass_on = move |mut reply: Reply, id: Option<WithheldId>| {
        let mut withheld = None;
        if let (Reply::Batch(batch), Some(id)) = (&mut reply, id)
            && !batch.outputs.is_empty()
        {
            withheld = Some(Withheld::of(id, &batch.outputs));
            shard.send(ShardCommand::Withhold(id, std::mem::take(&mut batch.outputs)));
        }
        client(reply, withheld);
    };
    let Some((name, shelves)) = journal.zip(shelves.cloned()) else {
        let mut ids = (0..).map(move |batch| WithheldId { request, batch });
        return Box::new(move |reply| pass_on(reply, ids.next().filter(|_| journal.is_none())));
    };
    let (is_open, pass_on) = (Arc::<()>::default(), Arc::new(pass_on));
    let own = is_open.clone();
    shelves.run(move |shelves| shelves.begin(request, name, &own));
    Box::new(move |reply| {
        let (is_open, pass_on) = (is_open.clone(), pass_on.clone());
        shelves.run(move |shelves| {
            let (_is_open, mut id) = (is_open, None);
            if let Reply::Batch(batch) = &reply {
                if !batch.outputs.is_empty() {
                    id = shelves.keep(request, batch);
                }
                if batch.is_checkpoint {
                    shelves.sync(request);
                }
            }
            pass_on(reply, id);
        });
    })
}
