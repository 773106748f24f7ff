//! Chooses the order of joins.
//!
//! Static parts of one source are joined first, starting from the narrowest, so that the source can
//! answer them whole. Parts that nothing ties together meet last.

use super::{Open, Slot, Unfolder};
use crate::catalog::Catalog;
use crate::relation::Relation;
use crate::split::Home;
use eywa_model::{Op, Plan, Result};

/// One side of a join of many.
pub(crate) struct Part {
    relation: Relation,
    /// The higher, the fewer rows it is likely to have.
    narrowness: usize,
}

impl Part {
    pub(super) fn of_atoms(relation: Relation, atoms: &[Open<'_>]) -> Self {
        const WEIGHTS: [usize; 3] = [4, 1, 2];
        let of_atom = |atom: &Open<'_>| {
            let constants =
                atom.slots.iter().zip(WEIGHTS).filter(|(slot, _)| matches!(slot, Slot::Const(_)));
            constants.map(|(_, weight)| weight).sum()
        };
        let part = Self::from(relation);
        Self { narrowness: atoms.iter().map(of_atom).fold(part.narrowness, usize::max), ..part }
    }
}

impl From<Relation> for Part {
    fn from(relation: Relation) -> Self {
        let narrowness = if matches!(relation.plan.op(), Op::Values(_)) { usize::MAX } else { 0 };
        Self { relation, narrowness }
    }
}

pub(crate) fn join_all(parts: Vec<Part>, unfolder: &mut Unfolder<'_>) -> Result<Relation> {
    let catalog = unfolder.catalog;
    let home = |part: &Part| Home::of(&part.relation.plan, catalog);
    let (moving, mut fixed): (Vec<_>, Vec<_>) =
        parts.into_iter().partition(|part| home(part) == Home::Client);
    fixed.sort_by_key(|part| std::cmp::Reverse(part.narrowness));
    let relations =
        |parts: Vec<Part>| parts.into_iter().map(|part| part.relation).collect::<Vec<_>>();
    let mut moving = relations(moving);
    let mut rest = Vec::new();
    for fixed in connect(relations(fixed), Some(catalog), unfolder)? {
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
    catalog: Option<&Catalog>,
    unfolder: &mut Unfolder<'_>,
) -> Result<Vec<Relation>> {
    let at_home = |a: &Relation, b: &Relation| {
        catalog.is_none_or(|catalog| {
            Home::of(&a.plan, catalog).with(Home::of(&b.plan, catalog)) != Home::Client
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
