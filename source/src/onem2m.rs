//! Lets a oneM2M input publish the containers that it finds.

use crate::node_file::Keyed;
use crate::{NewStream, Node, Publisher, Timing};
use eywa_input::TomlFile;
use eywa_model::{Diagnostic, Result, Rows, SourceId, Time};
use eywa_onem2m::{Connector, CseSettings, Host, Offer, Spec, StreamOutlet};
use std::path::Path;

/// All entries are checked before any of them speaks to a CSE.
pub(crate) fn check(specs: &[Keyed<Spec>], file: &TomlFile) -> Result<Vec<Keyed<CseSettings>>> {
    let settings = |Keyed { key, entry }: &Keyed<Spec>| {
        Ok(Keyed { key: key.clone(), entry: CseSettings::new(entry, file)? })
    };
    specs.iter().map(settings).collect()
}

/// Stops the `running` connectors that are not `wanted`, and starts those that are.
pub(crate) fn connect(
    node: &Node,
    wanted: Vec<Keyed<CseSettings>>,
    running: &mut Vec<Keyed<Connector>>,
) -> Result<()> {
    running.retain(|connector| wanted.iter().any(|settings| settings.key == connector.key));
    let kept = running.len();
    for Keyed { key, entry } in wanted {
        if !running[..kept].iter().any(|connector| connector.key == key) {
            running.push(Keyed { key, entry: Connector::start(entry, node.clone())? });
        }
    }
    Ok(())
}

impl Host for Node {
    fn id(&self) -> SourceId {
        self.id()
    }

    fn directory(&self) -> Option<&Path> {
        self.spool_directory()
    }

    fn offer(&self, Offer { iri, labels, table, mapping }: Offer) -> Result<Box<dyn StreamOutlet>> {
        let (split_by, timing) = (Vec::new(), Timing::Confirmed);
        Ok(Box::new(self.publish(NewStream { iri, labels, split_by, table, mapping, timing })?))
    }
}

impl StreamOutlet for Publisher {
    fn is_read(&self) -> bool {
        self.is_read()
    }

    fn push(&mut self, time: Time, rows: Rows) -> Result<()> {
        self.push(Some(time), rows)
    }

    fn reject(&mut self, raw: &[u8], why: &Diagnostic) {
        self.reject(raw, why);
    }

    fn lose(&mut self, rows: u64) {
        self.lose(rows);
    }

    fn set_outage(&mut self, why: Option<Diagnostic>) {
        self.set_outage(why);
    }

    fn commit(&mut self, progress: Time, checkpoint: &[u8]) -> Result<()> {
        self.progress(progress);
        self.commit(Some(checkpoint))
    }

    fn checkpoint(&self) -> Option<Vec<u8>> {
        self.checkpoint()
    }

    fn discard(self: Box<Self>) {
        (*self).discard();
    }
}
