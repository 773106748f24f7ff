//! The service's tasks and threads. They inherit its clock, and the tasks end when it stops.

use eywa_model::{Diagnostic, Result};
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

/// Deep enough for any query that the parser accepts. Only the pages in use are resident.
const STACK: usize = 64 << 20;

/// Says whether the service is stopping. Each task holds a receiver until it ends.
#[derive(Clone, Default)]
pub(crate) struct Tasks(watch::Sender<bool>);

impl Tasks {
    /// The task gives `None` if the service stops first.
    pub fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        let mut stopping = self.0.subscribe();
        tokio::spawn(eywa_clock::carry(async move {
            tokio::select! {
                biased;
                _ = stopping.wait_for(|stopping| *stopping) => None,
                output = task => Some(output),
            }
        }))
    }

    pub fn stop(&self) {
        self.0.send_replace(true);
    }

    pub async fn ended(&self) {
        self.0.closed().await;
    }
}

/// A runtime whose threads have stack enough for the longest template.
pub(crate) fn runtime(threads: usize) -> Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    builder
        .worker_threads(threads)
        .thread_stack_size(16 << 20)
        .enable_all()
        .build()
        .map_err(no_thread)
}

/// Does work that waits for the disk. On a runtime with several threads, another one takes over
/// this thread's tasks meanwhile.
pub(crate) fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// Starts one of the service's own threads, which may parse and compile queries.
pub(crate) fn thread(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    eywa_clock::spawn(name, STACK, work).map(drop).map_err(no_thread)
}

/// Does some work on such a thread, and waits for its outcome.
pub(crate) async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = oneshot::channel();
    thread("aside", move || drop(sender.send(work())))?;
    receiver.await.map_err(|_| Diagnostic::new("a thread has stopped with no answer"))?
}

/// Starts a thread whose stack is deep enough for any query that the parser accepts.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<std::thread::JoinHandle<T>> {
    #[expect(clippy::disallowed_methods, reason = "it starts a command, and no part of a service")]
    std::thread::Builder::new().name(name.into()).stack_size(STACK).spawn(work).map_err(no_thread)
}

pub(crate) fn no_thread(error: std::io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot start a thread: {error}"))
}
