//! Registering, replacing and dropping a query.

use super::sequel::Sequel;
use super::{Active, Queries, Registry, RegistryRefusal, unknown};
use crate::entry::RegistryEntry;
use crate::plan::{Difference, differences};
use crate::publish;
use crate::registration::Registration;
use crate::runner::RunnerCommand;
use crate::store::{Ledger, ReportCommit, Standing};
use eywa_format::Heading;
use eywa_model::{Diagnostic, Duration, Result, Selector};
use std::sync::Arc;

/// A registration that has been checked.
struct CheckedRegistration {
    registration: Registration,
    heading: Heading,
    warnings: Vec<Diagnostic>,
    /// For each output: whether it gets no reports from before the registration.
    skip_history: Vec<bool>,
}

impl Registry {
    /// Stores and starts a query, if it can run now.
    pub async fn register(
        &self,
        request: Registration,
    ) -> Result<Arc<RegistryEntry>, RegistryRefusal> {
        let checked =
            self.check(request, Registration::default()).await.map_err(RegistryRefusal::Invalid)?;
        let mut queries = self.queries.lock().await;
        let Heading { name, iri, .. } = &checked.heading;
        if queries.contains_key(iri) {
            let problem = Diagnostic::new(format!("a query named `{name}` is registered already"));
            return Err(RegistryRefusal::Taken(
                problem.help("give --replace, or choose another name"),
            ));
        }
        self.add(&mut queries, checked).await
    }

    /// Swaps the query that has the request's name, or leaves it as it was. If there is none it
    /// adds one, and says so.
    pub async fn replace(
        &self,
        name: &str,
        request: Registration,
    ) -> Result<(Arc<RegistryEntry>, bool), RegistryRefusal> {
        let iri = Heading::iri_of(name);
        if request.name.as_deref().is_some_and(|own| Heading::iri_of(own) != iri) {
            return Err(RegistryRefusal::Invalid(Diagnostic::new(
                "the body and the path differ in `name`",
            )));
        }
        let old = self.get(name).await.map(|old| old.registration.clone()).unwrap_or_default();
        let request = Registration { name: Some(name.to_owned()), ..request };
        let checked = self.check(request, old).await.map_err(RegistryRefusal::Invalid)?;
        let mut queries = self.queries.lock().await;
        let Some(active) = queries.get_mut(&iri) else {
            return Ok((self.add(&mut queries, checked).await?, true));
        };
        let (old, mut checked) = (active.entry.clone(), checked);
        let sequel = Sequel::of(&old, &checked.registration, checked.skip_history.contains(&true));
        let sequel = sequel.map_err(RegistryRefusal::Invalid)?;
        self.runner.ask(|done| RunnerCommand::Stop(old.account.id, done)).await;
        active.stop_outputs().await;
        match &sequel {
            Sequel::GoesOn(warning) => checked.warnings.extend(warning.clone()),
            // That deletes its checkpoint.
            Sequel::StartsOver => self.runner.send(RunnerCommand::Drop(old.account.id)),
        }
        let stored = self.store_replacement(&old, &checked, &sequel).await;
        let CheckedRegistration { heading, registration, warnings, .. } = match stored {
            Ok(()) => checked,
            Err(_) => CheckedRegistration {
                heading: old.heading.clone(),
                registration: old.registration.clone(),
                warnings: Vec::new(),
                ..checked
            },
        };
        // Queries that read the stream go on undisturbed, unless its description changes.
        let is_alike = publish::describe(&old.heading, &old.registration)
            == publish::describe(&heading, &registration);
        if !is_alike {
            active.withdraw();
        }
        let offer = old.offer.clone().filter(|_| is_alike);
        *active = self.activate(old.account.clone(), heading, registration, offer);
        let entry = self.begin(active, warnings);
        stored.map(|()| (entry, false)).map_err(RegistryRefusal::Broken)
    }

    /// How a replacement would change the query of this name, or how a new one differs from the
    /// defaults. It checks the outputs too, but not the streams.
    pub async fn compare(&self, name: &str, request: Registration) -> Result<Vec<Difference>> {
        let old = self.get(name).await.ok();
        let names: Vec<_> =
            old.iter().flat_map(|old| &old.outputs).map(|own| own.target.clone()).collect();
        let old = old.map(|old| old.registration.clone()).unwrap_or_default();
        let new = Registration { name: Some(name.to_owned()), ..request }
            .replacing(old.clone())?
            .anchored()?;
        let copy = new.clone();
        let heading = self.aside(move |_| Ok(copy.heading(&copy.parse()?))).await?;
        let outputs: Vec<_> =
            self.open_outputs(&heading, &new)?.iter().map(|own| own.name()).collect();
        Ok(differences((&old, &names), (&new, &outputs)))
    }

    /// Stops a query, and deletes its reports. Gives the count of those that were not delivered.
    pub async fn remove(&self, name: &str) -> Result<u64, RegistryRefusal> {
        let (mut queries, iri) = (self.queries.lock().await, Heading::iri_of(name));
        let entry = queries.get(&iri).ok_or_else(|| unknown(&queries, name))?.entry.clone();
        let undelivered =
            self.store.delete(&entry.account).await.map_err(RegistryRefusal::Broken)?;
        self.runner.send(RunnerCommand::Drop(entry.account.id));
        if let Some(mut active) = queries.remove(&iri) {
            active.withdraw();
            active.stop_outputs().await;
        }
        if undelivered > 0 {
            let name = &entry.heading.name;
            tracing::warn!("{name} is dropped with {undelivered} undelivered reports");
        }
        Ok(undelivered)
    }

    async fn check(&self, request: Registration, old: Registration) -> Result<CheckedRegistration> {
        let registration = request.replacing(old)?.anchored()?;
        let (heading, plan) = self.explain(&registration).await?;
        if matches!(&*heading.name, "" | "." | "..") || heading.name.len() > 1024 {
            return Err(Diagnostic::new("a query's name is a word or an IRI of up to 1024 bytes"));
        }
        let outputs = self.open_outputs(&heading, &registration)?;
        let skips = outputs.iter().map(|own| registration.skips_history(&**own));
        let skip_history = skips.collect();
        Ok(CheckedRegistration { registration, heading, warnings: plan.warnings, skip_history })
    }

    async fn add(
        &self,
        queries: &mut Queries,
        checked: CheckedRegistration,
    ) -> Result<Arc<RegistryEntry>, RegistryRefusal> {
        let CheckedRegistration { registration, heading, warnings, skip_history } = checked;
        let (iri, own) = (heading.iri.clone(), self.settings.node.id());
        let selector = Selector::Iri(iri.clone());
        let others = self.aside(|sources| eywa_session::find(sources, selector, Duration::ZERO));
        // The offer of a query that was just dropped here may still be on the network.
        if others.await.map_err(RegistryRefusal::Broken)?.iter().any(|offer| offer.source != own)
            || self.settings.node.offers(&iri)
        {
            let message = format!("the reports cannot be published: <{iri}> is offered already");
            let problem = Diagnostic::new(message).help("give the query another name with --name");
            return Err(RegistryRefusal::Taken(problem));
        }
        let text = serde_json::json!(registration).to_string();
        let prepare = |ledger: &mut Ledger| {
            ledger.standing = registration.reports_changes().then(|| Standing::new(&heading));
            ledger.deliveries =
                skip_history.iter().map(|skips| ledger.new_delivery(*skips)).collect();
        };
        let account =
            self.store.insert(&iri, &text, prepare).await.map_err(RegistryRefusal::Broken)?;
        let active = self.activate(account, heading, registration, None);
        Ok(self.begin(queries.entry(iri).or_insert(active), warnings))
    }

    fn begin(
        &self,
        Active { entry, .. }: &Active,
        warnings: Vec<Diagnostic>,
    ) -> Arc<RegistryEntry> {
        let warnings = warnings.into_iter().map(Into::into).collect();
        entry.health.send_modify(|health| health.warnings = warnings);
        self.run(entry);
        entry.clone()
    }

    /// If the new query cannot take over the results that stand, their removal is reported first.
    /// Should the rest then fail, the old query reports them anew, so changes add up either way.
    async fn store_replacement(
        &self,
        old: &RegistryEntry,
        new: &CheckedRegistration,
        sequel: &Sequel,
    ) -> Result<()> {
        let CheckedRegistration { registration, heading, skip_history, .. } = new;
        let (position, standing) = {
            let ledger = old.account.ledger.borrow();
            (ledger.position, ledger.standing.clone())
        };
        let fitted = standing.as_ref().and_then(|standing| standing.fitted(heading));
        let goes_on = matches!(sequel, Sequel::GoesOn(_));
        let fitted = fitted.filter(|_| goes_on && registration.reports_changes());
        if let Some(standing) = standing.filter(|sum| fitted.is_none() && !sum.is_empty()) {
            let removal = standing.removal(position.progress.unwrap_or(position.registered));
            let commit = ReportCommit::new(position, standing.columns, vec![removal]);
            self.store.commit(&[(old.account.id, commit)]).await?;
        }
        let mut free: Vec<_> = old.registration.outputs().iter().map(Some).collect();
        let place = |output| {
            let place = free.iter().position(|old| *old == Some(output))?;
            free[place].take().map(|_| place)
        };
        let kept: Vec<_> = registration.outputs().iter().map(place).collect();
        let edit = |ledger: &mut Ledger| {
            let is_unknown = old.registration.reports_changes() && ledger.standing.is_none();
            let keeps_sum = registration.reports_changes() && !is_unknown;
            ledger.standing = keeps_sum.then(|| fitted.unwrap_or_else(|| Standing::new(heading)));
            let delivery = |(kept, skips): (&Option<usize>, &bool)| {
                let old = kept.and_then(|place| ledger.deliveries.get(place));
                old.cloned().unwrap_or_else(|| ledger.new_delivery(*skips))
            };
            ledger.deliveries = kept.iter().zip(skip_history).map(delivery).collect();
            match sequel {
                Sequel::GoesOn(_) => ledger.position.finished = false,
                Sequel::StartsOver => ledger.start_over(),
            }
        };
        let text = serde_json::json!(registration).to_string();
        self.store.replace(&old.account, &text, &kept, edit).await
    }
}
