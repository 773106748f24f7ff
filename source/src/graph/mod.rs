//! Static graphs: their tables, and the threads that answer plans over them.

mod answers;
mod database;
mod evaluation;
mod file;
mod index;
mod table;
mod validity;

pub(crate) use answers::answer_questions;
pub(crate) use evaluation::{GraphDesk, Question};

use crate::catalog::{Lineage, lineage};
use eywa_input::{GraphInput, Refresh};
use eywa_model::{Columns, Description, Diagnostic, Iri, Offering, Result, Select};
use file::FileGraph;
use parking_lot::{Mutex, MutexGuard};
use std::sync::{Arc, OnceLock};
use std::time::Instant;
use table::IndexedTable;

pub(crate) struct ServedGraph {
    pub description: Arc<Description>,
    /// One for each table.
    pub lineages: Vec<Lineage>,
    /// What an edit of the node file has made of it.
    pub successor: OnceLock<Arc<Self>>,
    refresh: Refresh,
    state: Mutex<GraphState>,
}

struct GraphState {
    store: GraphStore,
    /// Rises whenever the contents may have changed.
    version: u64,
    /// The last version whose cells were found to give valid terms.
    valid: Option<u64>,
    refreshed: Instant,
}

enum GraphStore {
    Files(Vec<FileGraph>),
    Database(eywa_sql::Database),
}

/// A graph's contents at one moment.
enum GraphSnapshot {
    Files(Vec<Arc<IndexedTable>>),
    Database(Box<eywa_sql::DatabaseSnapshot>),
}

impl ServedGraph {
    /// `describe` completes a description with what is the same for the whole node.
    pub fn new(
        graph: eywa_input::Graph,
        describe: impl FnOnce(Iri, Offering) -> Description,
    ) -> Result<Self> {
        let eywa_input::Graph { iri, labels, default, refresh, input, .. } = graph;
        let may_change = match refresh {
            Refresh::OnChange => matches!(input, GraphInput::Files { .. }),
            Refresh::Never => false,
            Refresh::Every(_) => true,
        };
        let (tables, mapping, lineages, store) = match input {
            GraphInput::Files { files, mapping } => {
                let tables = files.iter().map(|file| file.table.clone()).collect();
                let lineages =
                    files.iter().map(|file| lineage(&file.table, &file.derived)).collect();
                (
                    tables,
                    mapping,
                    lineages,
                    GraphStore::Files(files.into_iter().map(FileGraph::new).collect()),
                )
            }
            GraphInput::Database(spec) => {
                let (database, mapping) = database::open(&iri, &spec)?;
                // Only the position, which is the first column, is made from others.
                let lineages = database.keys().into_iter().map(|key| vec![key]).collect();
                (database.tables(), mapping, lineages, GraphStore::Database(database))
            }
        };
        let general = describe(iri, Offering::Graph { default, may_change });
        Ok(Self {
            description: Arc::new(Description { labels, tables, mapping, ..general }),
            lineages,
            successor: OnceLock::new(),
            refresh,
            state: Mutex::new(GraphState {
                store,
                version: 0,
                valid: None,
                refreshed: eywa_clock::instant(),
            }),
        })
    }

    /// Whether a plan over one of them means the same over the other.
    fn has_tables_of(&self, other: &Self) -> bool {
        self.description.tables == other.description.tables && self.lineages == other.lineages
    }

    fn may_change(&self) -> bool {
        matches!(self.description.offering, Offering::Graph { may_change: true, .. })
    }

    /// Looks for a change, and gives the present version.
    fn version(&self) -> u64 {
        self.look(false)
    }

    /// The version for a new subscriber. It gets the error of a broken file, and not its last good version.
    fn readable_version(&self) -> Result<u64> {
        let version = self.look(self.fault().is_some());
        self.fault().map_or(Ok(version), Err)
    }

    fn fault(&self) -> Option<Diagnostic> {
        match &self.state().store {
            GraphStore::Files(files) => files.iter().find_map(|file| file.fault.clone()),
            GraphStore::Database(_) => None,
        }
    }

    /// A thread that waits for the file to settle holds the lock, so others wait on the clock too.
    fn state(&self) -> MutexGuard<'_, GraphState> {
        loop {
            match self.state.try_lock() {
                Some(state) => return state,
                None => eywa_clock::sleep(std::time::Duration::from_millis(10)),
            }
        }
    }

    fn look(&self, reload: bool) -> u64 {
        let state = &mut *self.state();
        let due = match self.refresh {
            Refresh::Every(period) => eywa_clock::since(state.refreshed) >= period.to_std(),
            Refresh::OnChange | Refresh::Never => false,
        };
        if due {
            state.refreshed = eywa_clock::instant();
        }
        let changed = match &mut state.store {
            GraphStore::Files(files) => {
                self.may_change()
                    && files
                        .iter_mut()
                        .map(|file| file.reload(due || reload))
                        .fold(false, std::ops::BitOr::bitor)
            }
            GraphStore::Database(_) => due,
        };
        state.version += u64::from(changed);
        state.version
    }

    /// Whether the contents may differ though the version does not.
    fn changes_unseen(&self) -> bool {
        matches!(self.state().store, GraphStore::Database(_))
    }

    /// Checks once for each version that the mapping makes valid terms of the cells in `tables`.
    fn check_terms(&self, tables: &dyn eywa_engine::Tables, memory: usize) -> Result<()> {
        let version = Some(self.state().version);
        if self.state().valid != version {
            validity::check(&self.description, tables, memory)?;
            self.state().valid = version;
        }
        Ok(())
    }

    fn snapshot(&self) -> Result<GraphSnapshot> {
        Ok(match &mut self.state().store {
            GraphStore::Files(files) => {
                GraphSnapshot::Files(files.iter_mut().map(FileGraph::table).collect::<Result<_>>()?)
            }
            GraphStore::Database(database) => {
                GraphSnapshot::Database(Box::new(database.snapshot()?))
            }
        })
    }
}

impl GraphSnapshot {
    fn scan(
        &mut self,
        table: usize,
        select: &Select,
        memory: usize,
        go_on: &dyn Fn() -> Result<()>,
    ) -> Result<Columns> {
        match self {
            Self::Files(tables) => tables
                .get(table)
                .ok_or_else(crate::offers::no_such_table)?
                .scan(select, memory, go_on),
            Self::Database(snapshot) => {
                let rows = snapshot.scan(table, select, memory);
                snapshot.take_warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
                rows.map(Columns::from)
            }
        }
    }

    fn was_interrupted(&self) -> bool {
        matches!(self, Self::Database(snapshot) if snapshot.was_interrupted())
    }
}
