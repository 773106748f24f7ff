//! Who may read what: the `[[access]]` rules, and the view of the node that they give each key.

mod aggregates;
mod rules;
mod view;
mod visible;

pub(crate) use rules::RuleSpec;

use crate::node_file::NodeFile;
use crate::offers::Offers;
use eywa_input::{TomlFile, parse_toml, read_text};
use eywa_model::{Result, Sources};
use eywa_net::Key;
use parking_lot::Mutex;
use rules::Grant;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use view::View;

/// How often the rules' file is read again, while anyone asks for a view.
const RELOAD: Duration = Duration::from_millis(500);

pub(crate) struct AccessControl {
    offers: Arc<Offers>,
    state: Mutex<AccessState>,
}

#[derive(Default)]
struct AccessState {
    views: BTreeMap<Key, Arc<View>>,
    /// Once there have been rules, a file that is half written must not open the node to all.
    restricted: bool,
    file: Option<RulesFile>,
}

struct RulesFile {
    path: PathBuf,
    /// A hash of the text that was last tried.
    text: Option<u64>,
    read: Instant,
}

impl AccessControl {
    pub fn new(offers: Arc<Offers>) -> Self {
        Self { offers, state: Mutex::default() }
    }

    /// Takes the rules of a file, and watches it from now on.
    pub fn follow(&self, file: &TomlFile, rules: Vec<RuleSpec>) -> Result<()> {
        let mut state = self.state.lock();
        self.apply(&mut state, file, rules)?;
        let path = file.path().to_owned();
        state.file = Some(RulesFile { path, text: None, read: eywa_clock::instant() });
        Ok(())
    }

    pub fn has_rules(&self) -> bool {
        self.state.lock().restricted
    }

    /// A client without a key is on the same machine, and reads everything unless there are rules.
    /// A key must be listed: a broker admits keys too, but a source does not trust its brokers.
    pub fn view(&self, key: Option<&Key>) -> Option<Arc<dyn Sources>> {
        let mut state = self.state.lock();
        if let Err(error) = self.reload(&mut state) {
            // The change may have been meant to revoke a key.
            tracing::error!("no key is admitted until the node file is mended: {error}");
            state.views.clear();
        }
        match key {
            Some(key) => Some(state.views.get(key)?.clone()),
            None if state.restricted => None,
            None => Some(self.offers.clone()),
        }
    }

    fn reload(&self, state: &mut AccessState) -> Result<()> {
        let Some(file) = state.file.as_mut().filter(|file| eywa_clock::since(file.read) >= RELOAD)
        else {
            return Ok(());
        };
        file.read = eywa_clock::instant();
        let text = read_text(&file.path);
        let hash = eywa_model::origin(&[text.as_deref().unwrap_or_default()]);
        if file.text.replace(hash) == Some(hash) {
            return Ok(());
        }
        let (spec, file) = parse_toml::<NodeFile>(&text?, &file.path)?;
        self.apply(state, &file, spec.access)
    }

    fn apply(&self, state: &mut AccessState, file: &TomlFile, rules: Vec<RuleSpec>) -> Result<()> {
        state.restricted |= !rules.is_empty();
        let mut grants = BTreeMap::<Key, Vec<Grant>>::new();
        for rule in rules {
            let (keys, grant) = rule.read(file, &self.offers.catalog)?;
            keys.into_iter().for_each(|key| grants.entry(key).or_default().push(grant.clone()));
        }
        let view = |(key, grants): (Key, Vec<Grant>)| {
            let unchanged = state.views.get(&key).filter(|view| *view.grants == grants).cloned();
            let new = || Arc::new(View { offers: self.offers.clone(), grants: grants.into() });
            (key, unchanged.unwrap_or_else(new))
        };
        let views: BTreeMap<_, _> = grants.into_iter().map(view).collect();
        for key in state.views.keys().filter(|key| !views.contains_key(key)) {
            tracing::info!("revoked the key {key}: no access rule lists it now");
        }
        state.views = views;
        Ok(())
    }
}
