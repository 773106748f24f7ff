//! Patterns around one subject that an IRI template names.
//!
//! Two rows can give the same IRI, so such patterns stay a join of sets. Two rules make it small:
//!
//! - Templates that never give the same IRI are matched one by one, each by its own cells.
//! - A triple that reads only cells of its subject is the same in all rows with that subject. So any
//!   row that another pattern matches will do for it, and it needs no scan of its own.

use super::term::MappedTerm;
use super::{Matching, PatternTerm, Unfolder, components};
use crate::relation::Relation;
use eywa_model::{Expr, Function, Result};

/// More templates than this are not compared in pairs.
const MAX_TEMPLATES: usize = 256;

impl<'a> Unfolder<'a> {
    /// Relations whose join is that of atoms which no row's identity ties together.
    pub(super) fn by_subject(&mut self, atoms: Vec<Matching<'a>>) -> Result<Vec<Relation>> {
        self.spend(atoms.len().pow(2) / 4)?;
        let mut parts = Vec::new();
        for star in components(atoms, |a, b| a.slots[0] == b.slots[0]) {
            match (&star[0].slots[0], self.disjoint_subjects(&star)?) {
                (PatternTerm::Var(var), Some(terms)) => {
                    parts.push(self.branch(&star, var, &terms)?)
                }
                _ => parts.extend(self.scans(star)?),
            }
        }
        Ok(parts)
    }

    /// The terms that the subject of several atoms can be, if they are several and never equal.
    fn disjoint_subjects(&mut self, star: &[Matching<'a>]) -> Result<Option<Vec<MappedTerm<'a>>>> {
        let mut seen = foldhash::HashSet::default();
        let all = star.iter().flat_map(|atom| atom.terms(0));
        let terms: Vec<_> = all.filter(|term| seen.insert(*term)).collect();
        if star.len() < 2 || !(2..=MAX_TEMPLATES).contains(&terms.len()) {
            return Ok(None);
        }
        self.spend(terms.len().pow(2))?;
        let is_apart =
            |(at, a): (usize, &MappedTerm<'a>)| terms[..at].iter().all(|b| !a.may_equal(*b));
        Ok(terms.iter().enumerate().all(is_apart).then_some(terms))
    }
}

/// Moves each atom that its subject settles into another group which has that subject.
pub(super) fn attach_settled(groups: &mut Vec<Vec<Matching<'_>>>) {
    for index in (0..groups.len()).rev() {
        let Some(atom) = groups[index].first() else { continue };
        let hosts = |other: &usize| {
            *other != index && groups[*other].iter().any(|host| have_one_subject(atom, host))
        };
        if groups[index].iter().all(is_settled_by_subject)
            && let Some(host) = (0..groups.len()).find(hosts)
        {
            let settled = std::mem::take(&mut groups[index]);
            groups[host].extend(settled);
        }
    }
    groups.retain(|group| !group.is_empty());
}

fn is_settled_by_subject(atom: &Matching<'_>) -> bool {
    let [only] = atom.candidates.as_slice() else { return false };
    let [Expr::Call(Function::Template(template), holes), rest @ ..] = &only.triple.terms else {
        return false;
    };
    let mut read = rest.iter().chain(only.filter.into_iter().flatten()).flat_map(Expr::columns);
    template.is_injective() && read.all(|column| holes.contains(&Expr::Column(column)))
}

/// Whether both have the same subject, and make it in the same way of the same rows.
fn have_one_subject<'a>(a: &Matching<'a>, b: &Matching<'a>) -> bool {
    let ([one], [other]) = (a.candidates.as_slice(), b.candidates.as_slice()) else { return false };
    one.rows.or(other.rows).is_none()
        && (one.input, one.triple.table) == (other.input, other.triple.table)
        && (&a.slots[0], one.terms[0]) == (&b.slots[0], other.terms[0])
}
