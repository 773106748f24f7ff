//! The registered queries. Each change to them is written together with a snapshot, so no frame
//! that follows is about an earlier registration.

use super::record::encode;
use super::{Account, Ledger, Store};
use eywa_model::{Result, Time};
use std::sync::Arc;

pub(crate) struct StoredQuery {
    pub iri: String,
    pub registration: String,
    pub account: Arc<Account>,
}

impl Store {
    pub async fn queries(&self) -> Result<Vec<StoredQuery>> {
        self.with(|disk| {
            let select = "SELECT id, iri, registration FROM queries ORDER BY id";
            let rows = super::Db(&disk.connection).all(select, [], |row| row.try_into())?;
            let query = |(id, iri, registration): (i64, String, String)| {
                let account = disk.books.accounts.get(&id).ok_or("a query has no ledger")?.clone();
                Ok(StoredQuery { iri, registration, account })
            };
            rows.into_iter().map(query).collect()
        })
        .await
    }

    /// Adds a query, whose new ledger is first given to `prepare`.
    pub async fn insert(
        &self,
        iri: &str,
        registration: &str,
        prepare: impl FnOnce(&mut Ledger),
    ) -> Result<Arc<Account>> {
        self.with(|disk| {
            let account = disk.snapshot(|db| {
                let last = db.number("SELECT last_number FROM dropped WHERE iri = ?", [iri])?;
                let mut ledger = Ledger::new(Time::now(), last);
                prepare(&mut ledger);
                let insert = "INSERT INTO queries (iri, registration) VALUES (?, ?)";
                db.execute(insert, [iri, registration])?;
                let id = db.0.last_insert_rowid();
                db.put_ledger(id, &encode(&ledger)?)?;
                Ok(Account::new(id, ledger))
            })?;
            disk.books.accounts.insert(account.id, account.clone());
            Ok(account)
        })
        .await
    }

    /// Changes a query's registration and its ledger in one step. `kept` has the old place of each
    /// output that stays, at its new place.
    pub async fn replace(
        &self,
        account: &Account,
        registration: &str,
        kept: &[Option<usize>],
        edit: impl FnOnce(&mut Ledger),
    ) -> Result<()> {
        let id = account.id;
        self.with(|disk| {
            let mut ledger = account.ledger.borrow().clone();
            edit(&mut ledger);
            disk.snapshot(|db| {
                db.execute("UPDATE queries SET registration = ? WHERE id = ?", (registration, id))?;
                db.renumber_set_aside(id, kept)?;
                Ok(db.put_ledger(id, &encode(&ledger)?)?)
            })?;
            account.ledger.send_replace(ledger);
            Ok(())
        })
        .await
    }

    /// Gives the number of reports that its outputs had not delivered, added up over the outputs.
    pub async fn delete(&self, account: &Account) -> Result<u64> {
        let id = account.id;
        self.with(|disk| {
            let set_aside = disk.snapshot(|db| {
                let remember = "REPLACE INTO dropped SELECT iri, ? FROM queries WHERE id = ?";
                db.execute(remember, (account.last_number(), id))?;
                let count = db.number("SELECT count(*) FROM set_aside WHERE query = ?", [id])?;
                db.execute("DELETE FROM queries WHERE id = ?", [id])?;
                Ok(count)
            })?;
            disk.books.accounts.remove(&id);
            let empty = Ledger { is_dropped: true, ..Ledger::default() };
            let ledger = account.ledger.send_replace(empty);
            disk.tidy();
            Ok(set_aside + ledger.deliveries.iter().map(|own| ledger.pending(own)).sum::<u64>())
        })
        .await
    }
}
