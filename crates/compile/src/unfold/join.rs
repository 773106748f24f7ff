//! Joins the parts of a pattern, in an order that the optimiser may change.
//!
//! Static parts of one source are joined first, so that the source can answer them whole. Parts that
//! nothing ties together meet last.

use super::Unfolder;
use crate::catalog::QueryCatalog;
use crate::relation::Relation;
use crate::split::Placement;
use eywa_model::{Plan, Result};

pub(crate) fn join_all(parts: Vec<Relation>, unfolder: &mut Unfolder<'_>) -> Result<Relation> {
    let catalog = unfolder.catalog;
    let (mut moving, fixed): (Vec<_>, Vec<_>) =
        parts.into_iter().partition(|part| Placement::of(&part.plan, catalog) == Placement::Client);
    let mut rest = Vec::new();
    for fixed in connect(fixed, Some(catalog), unfolder)? {
        // Joined to its only partner now, it narrows that one before any other join sees it.
        let mut partners = moving.iter_mut().filter(|relation| relation.is_tied_to(&fixed));
        match (partners.next(), partners.next()) {
            (Some(partner), None) => *partner = unfolder.check(partner.join(&fixed))?,
            _ => rest.push(fixed),
        }
    }
    moving.append(&mut rest);
    let unit = Relation::new(Plan::unit());
    connect(moving, None, unfolder)?
        .iter()
        .try_fold(unit, |all, next| unfolder.check(all.join(next)))
}

/// Joins the relations that variables tie together, each time taking the first that is tied. With
/// a catalog, only those that one source can answer together.
fn connect(
    mut relations: Vec<Relation>,
    catalog: Option<&QueryCatalog>,
    unfolder: &mut Unfolder<'_>,
) -> Result<Vec<Relation>> {
    let at_home = |a: &Relation, b: &Relation| {
        catalog.is_none_or(|catalog| {
            Placement::of(&a.plan, catalog).with(Placement::of(&b.plan, catalog))
                != Placement::Client
        })
    };
    let mut connected = Vec::new();
    while !relations.is_empty() {
        let mut joined = relations.remove(0);
        while let Some(next) =
            relations.iter().position(|next| next.is_tied_to(&joined) && at_home(&joined, next))
        {
            unfolder.spend(next * joined.bindings.len())?;
            joined = unfolder.check(joined.join(&relations.remove(next)))?;
        }
        connected.push(joined);
    }
    Ok(connected)
}
