//! The registered queries.

use super::{Db, Position, Store};
use eywa_model::{Iri, Result, Time};
use rusqlite::params;

pub(crate) struct StoredQuery {
    pub id: i64,
    pub iri: String,
    pub registration: String,
    pub position: Position,
    /// The streams that its labels have matched.
    pub members: Vec<Iri>,
}

impl Store {
    pub async fn queries(&self) -> Result<Vec<StoredQuery>> {
        self.with(|db| {
            let ids = db.all("SELECT id FROM queries ORDER BY id", [], |row| row.get(0))?;
            ids.into_iter().map(|id| load(db, id)).collect()
        })
        .await
    }

    pub async fn insert(
        &self,
        iri: &str,
        registration: &str,
        outputs: usize,
    ) -> Result<StoredQuery> {
        self.with(|db| {
            let insert = "INSERT INTO queries (iri, registration, since, last_number) VALUES
                (?1, ?2, ?3, coalesce((SELECT last_number FROM dropped WHERE iri = ?1), 0))";
            db.execute(insert, params![iri, registration, Time::now().0])?;
            let id = db.0.last_insert_rowid();
            let add = "INSERT INTO outputs (query, position, delivered, handled)
                SELECT id, ?, last_number, last_number FROM queries WHERE id = ?";
            for position in 0..outputs {
                db.execute(add, params![position, id])?;
            }
            load(db, id)
        })
        .await
    }

    /// Gives the number of reports that its outputs had not delivered, added up over the outputs.
    pub async fn delete(&self, id: i64) -> Result<u64> {
        self.with(|db| {
            let count = "SELECT coalesce(sum(pending + set_aside), 0) FROM outputs WHERE query = ?";
            let undelivered = db.value(count, [id])?.unwrap_or(0);
            db.execute(
                "REPLACE INTO dropped SELECT iri, last_number FROM queries WHERE id = ?",
                [id],
            )?;
            db.execute("DELETE FROM queries WHERE id = ?", [id])?;
            Ok(undelivered)
        })
        .await
    }
}

fn load(db: &Db<'_>, id: i64) -> rusqlite::Result<StoredQuery> {
    let members = "SELECT iri FROM members WHERE query = ? ORDER BY iri";
    let members = db.all(members, [id], |row| Ok(row.get::<_, String>(0)?.as_str().into()))?;
    db.0.prepare_cached("SELECT * FROM queries WHERE id = ?")?.query_row([id], |row| {
        Ok(StoredQuery {
            id,
            iri: row.get("iri")?,
            registration: row.get("registration")?,
            position: Position {
                since: Time(row.get("since")?),
                last_number: row.get("last_number")?,
                progress: row.get::<_, Option<i64>>("progress")?.map(Time),
                at_progress: row.get("at_progress")?,
                finished: row.get("finished")?,
            },
            members,
        })
    })
}
