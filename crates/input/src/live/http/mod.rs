//! Rows that are posted over HTTP. Bodies that wait together are committed together, and each is
//! answered once it is on disk.

mod listen;
mod request;
mod settings;

pub use listen::Listen;

use super::intake::LiveIntake;
use super::{Envelope, LiveInput, LiveKind, RowSink, Supply, network};
use crate::TomlFile;
use crate::spec::StreamSpec;
use crate::table::TableFormat;
use eywa_http::{AccessToken, BoundServer, ServerLimits};
use eywa_model::{Diagnostic, Result};
use settings::HttpInputSettings;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::timeout;

const LIMITS: ServerLimits = ServerLimits::BRIEF;
const TICK: Duration = Duration::from_millis(400);

struct Http {
    server: BoundServer,
    token: Option<AccessToken>,
    intake: LiveIntake,
}

pub(super) fn kind(
    spec: &StreamSpec,
    _: &mut TableFormat,
    file: &TomlFile,
) -> Result<Option<Arc<dyn LiveKind>>> {
    let Some(http) = &spec.http else { return Ok(None) };
    Ok(Some(Arc::new(HttpInputSettings::new(http.get_ref(), file)?)))
}

impl LiveKind for HttpInputSettings {
    fn open(&self, intake: LiveIntake, _: Option<&[u8]>) -> Result<Box<dyn LiveInput>> {
        Ok(Box::new(Http { token: self.token()?, server: self.listen.bind()?, intake }))
    }

    fn supply(&self) -> Supply {
        Supply::Direct
    }
}

impl Http {
    async fn take_posts(mut self, sink: &mut dyn RowSink) -> Result<()> {
        tracing::info!("taking rows at {}/", self.server.url());
        let (posts, mut waiting) = mpsc::channel(LIMITS.connections);
        let serving = self.server.serve(request::router(posts), request::guard(self.token), LIMITS);
        let failed = |error| Diagnostic::new(format!("cannot listen for HTTP: {error}"));
        tokio::spawn(serving.map_err(failed)?);
        let (mut group, name) = (Vec::new(), || "the request".to_owned());
        while !sink.is_closed() {
            match timeout(TICK, waiting.recv_many(&mut group, LIMITS.connections)).await {
                Ok(0) => return Err(Diagnostic::new("the HTTP listener has stopped")),
                Ok(_) => {}
                Err(_) => continue,
            }
            let mut answers = Vec::new();
            for (body, content_type, reply) in group.drain(..) {
                self.intake.content_type = content_type;
                answers.push((
                    self.intake.message(&body, Envelope::default(), &[], &name, sink),
                    reply,
                ));
            }
            sink.commit(None, true)?;
            // A sender that has hung up needs no answer.
            answers.into_iter().for_each(|(tally, reply)| drop(reply.send(tally)));
        }
        tokio::task::yield_now().await;
        Ok(())
    }
}

impl LiveInput for Http {
    fn run(self: Box<Self>, sink: &mut dyn RowSink) -> Result<()> {
        network::runtime()?.block_on(self.take_posts(sink))
    }
}
