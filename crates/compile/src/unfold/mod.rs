//! Matches triple patterns against mappings.
//!
//! Each pattern has *candidates*: the mapped triples that it could match. Those that no candidate of
//! another pattern can join are pruned. Patterns that are tied by a row's blank node then become one
//! scan for each way of matching them, as do those that a subject's IRI settles. Everything else stays a join of unions, so the plan does
//! not grow with the product of the choices.
//!
//! Under an ontology, the triples that follow from the mapped ones are candidates too.

mod infer;
mod join;
mod premise;
mod prune;
mod row;
mod scan;
mod show;
mod subject;
mod term;
mod transitive;

pub(crate) use join::join_all;
pub(crate) use row::RowMatch;
pub use show::mapping_under;

use crate::catalog::{ActiveGraph, QueryCatalog};
use crate::relation::{Binding, Relation, Var};
use eywa_model::{Diagnostic, Expr, MappedTriple, Op, Plan, Result};
use foldhash::HashMap;
use infer::{Findings, Inferred};
use term::MappedTerm;

/// The most comparisons of terms that one query may take. It keeps a refusal within a second.
const MAX_STEPS: usize = 20_000_000;

/// A triple pattern, and where it is matched.
#[derive(Clone)]
pub(crate) struct Atom {
    pub slots: [PatternTerm; 3],
    pub scope: ActiveGraph,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum PatternTerm {
    Var(Var),
    Const(Expr),
}

/// An atom with the candidates that it has left.
#[derive(Clone)]
struct Matching<'a> {
    slots: [PatternTerm; 3],
    candidates: Vec<Candidate<'a>>,
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    input: usize,
    triple: &'a MappedTriple,
    terms: [MappedTerm<'a>; 3],
    /// The rows that the terms read, unless they are just those of the triple's table.
    rows: Option<&'a Plan>,
    /// For an inferred triple, the tests that a row must pass to give it.
    filter: Option<&'a [Expr]>,
    /// What TIME and its like read of its row.
    added: &'a [Binding],
}

/// What became of an atom.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MatchOutcome {
    /// No mapped triple has its form.
    NoMatch,
    /// Some do, but none can join those of the other atoms.
    NoJoin,
    /// It matches triples of a stream that nothing ties to one row, so equal readings count once.
    Collapses,
    /// It matches triples of a stream, each of which belongs to one row.
    PerRow,
    Other,
}

pub(crate) struct Unfolder<'a> {
    catalog: &'a QueryCatalog,
    steps: usize,
    findings: Findings,
    /// Each pattern that matches inferred triples, with those.
    inferred: Vec<([PatternTerm; 3], Vec<Inferred>)>,
}

impl<'a> Unfolder<'a> {
    pub fn new(catalog: &'a QueryCatalog) -> Self {
        Self { catalog, steps: 0, findings: Findings::default(), inferred: Vec::new() }
    }

    /// Relations whose join is that of the atoms, and the fate of each atom.
    pub fn unfold(&mut self, atoms: &[Atom]) -> Result<(Vec<Relation>, Vec<MatchOutcome>)> {
        self.unfold_with(atoms, true)
    }

    fn unfold_with(
        &mut self,
        atoms: &[Atom],
        with_chains: bool,
    ) -> Result<(Vec<Relation>, Vec<MatchOutcome>)> {
        let mut triples = Vec::new();
        for atom in atoms {
            triples.push(self.triples_for(atom, with_chains)?);
        }
        // Its candidates borrow the inferred triples, which live only as long as this call.
        let mut matcher = Unfolder { steps: self.steps, ..Unfolder::new(self.catalog) };
        let open = atoms
            .iter()
            .zip(&triples)
            .map(|(atom, (stated, inferred))| matcher.candidates(atom, stated, inferred));
        let unfolded = open.collect::<Result<_>>().and_then(|open| matcher.match_all(open));
        self.steps = matcher.steps;
        let inferred = atoms.iter().zip(triples).map(|(atom, (_, all))| (atom.slots.clone(), all));
        self.inferred.extend(inferred.filter(|(_, all)| with_chains && !all.is_empty()));
        unfolded
    }

    /// The inputs whose mappings give an atom's matches as they are, and what follows in the others.
    fn triples_for(
        &mut self,
        atom: &Atom,
        with_chains: bool,
    ) -> Result<(Vec<usize>, Vec<Inferred>)> {
        if self.catalog.ontology.is_empty() {
            return Ok((atom.scope.to_vec(), Vec::new()));
        }
        let (mut stated, mut inferred) =
            (Vec::new(), if with_chains { self.chains(atom)? } else { Vec::new() });
        if !(with_chains && self.is_chain(atom)) {
            for &input in atom.scope.iter() {
                match self.infer(&atom.slots, input)? {
                    Some(triples) => inferred.extend(triples),
                    None => stated.push(input),
                }
            }
        }
        Ok((stated, inferred))
    }

    fn match_all(
        &mut self,
        mut open: Vec<Matching<'a>>,
    ) -> Result<(Vec<Relation>, Vec<MatchOutcome>)> {
        let nothing = || vec![Relation::new(Plan::empty(0))];
        if open.iter().any(|atom| atom.candidates.is_empty()) {
            let fate = |atom: &Matching| {
                if atom.candidates.is_empty() { MatchOutcome::NoMatch } else { MatchOutcome::Other }
            };
            return Ok((nothing(), open.iter().map(fate).collect()));
        }
        match self.prune(&mut open)? {
            Ok(constants) => {
                let fates = open.iter().map(|atom| self.fate(atom)).collect();
                Ok((self.solve(open, constants)?, fates))
            }
            Err(emptied) => {
                let fate = |index| {
                    if index == emptied { MatchOutcome::NoJoin } else { MatchOutcome::Other }
                };
                Ok((nothing(), (0..open.len()).map(fate).collect()))
            }
        }
    }

    /// Counts work against the limit.
    pub fn spend(&mut self, steps: usize) -> Result<()> {
        self.steps = self.steps.saturating_add(steps);
        within(self.steps, MAX_STEPS, "steps of matching")
    }

    fn candidates(
        &mut self,
        atom: &Atom,
        stated: &[usize],
        inferred: &'a [Inferred],
    ) -> Result<Matching<'a>> {
        let (mut candidates, inputs) = (Vec::new(), &self.catalog.inputs);
        let stated = stated.iter().flat_map(|&input| {
            let triples = inputs[input].description.mapping.triples.iter();
            triples
                .zip(&inputs[input].joined)
                .map(move |(triple, rows)| (input, triple, rows, None))
        });
        let inferred =
            inferred.iter().map(|one| (one.input, &one.triple, &one.rows, Some(&*one.filter)));
        for (input, triple, rows, filter) in stated.chain(inferred) {
            self.spend(1)?;
            let table = inputs[input].description.tables.get(triple.table);
            let terms = triple.terms.each_ref().map(|expr| MappedTerm::new(expr, table));
            let fits = |(slot, term): (&PatternTerm, MappedTerm<'_>)| match slot {
                PatternTerm::Const(constant) => term.may_equal(MappedTerm::new(constant, None)),
                PatternTerm::Var(_) => true,
            };
            if atom.slots.iter().zip(terms).all(fits) {
                let is_of_a_row = !triple.is_constant()
                    && (inputs[input].is_rdf || terms.iter().any(|term| term.identifies_row()))
                    && !rows.iter().any(|rows| rows.any(&|op| matches!(op, Op::Closure { .. })));
                let added = inputs[input].added.variables.get(&atom.slots).filter(|_| is_of_a_row);
                let added = added.map_or(&[][..], Vec::as_slice);
                candidates.push(Candidate {
                    input,
                    triple,
                    terms,
                    rows: rows.as_ref(),
                    filter,
                    added,
                });
            }
        }
        Ok(Matching { slots: atom.slots.clone(), candidates })
    }

    fn fate(&self, atom: &Matching<'_>) -> MatchOutcome {
        let mut mapped = atom.candidates.iter().filter(|candidate| {
            let input = &self.catalog.inputs[candidate.input];
            input.window.is_some() && !input.is_rdf && !candidate.is_constant()
        });
        let has_own_node = |own: &Candidate<'_>| own.terms.iter().any(|term| term.identifies_row());
        match mapped.clone().next() {
            None => MatchOutcome::Other,
            Some(_) if mapped.all(has_own_node) => MatchOutcome::PerRow,
            Some(_) => MatchOutcome::Collapses,
        }
    }

    /// The parts of pruned atoms, with `constants` for the variables that pruning has settled.
    fn solve(&mut self, atoms: Vec<Matching<'a>>, constants: Relation) -> Result<Vec<Relation>> {
        let row_variables = self.row_variables(&atoms)?;
        let ties = |a: &Matching, b: &Matching| {
            row_variables.iter().any(|(var, _)| a.has(var) && b.has(var))
        };
        self.spend(atoms.len().pow(2) * (row_variables.len() + 1) / 4)?;
        let (mut parts, mut untied) = (vec![constants], Vec::new());
        for star in components(atoms, ties) {
            let open = |(var, terms): &&(Var, Vec<MappedTerm>)| {
                terms.len() > 1 && star.iter().any(|a| a.has(var))
            };
            match row_variables.iter().find(open) {
                Some((var, terms)) => parts.push(self.branch(&star, var, terms)?),
                None if star.len() == 1 => untied.extend(star),
                None => parts.extend(self.scans(star)?),
            }
        }
        parts.extend(self.by_subject(untied)?);
        Ok(parts)
    }

    /// The variables that tie atoms to one row, each with the terms that it can be. No two of those
    /// can be equal, so each solution belongs to exactly one.
    fn row_variables(&mut self, atoms: &[Matching<'a>]) -> Result<Vec<(Var, Vec<MappedTerm<'a>>)>> {
        let mut found = Vec::new();
        for (var, places) in prune::occurrences(atoms) {
            let mut seen = foldhash::HashSet::default();
            let all = places.iter().flat_map(|&(atom, slot)| atoms[atom].terms(slot));
            self.spend(places.iter().map(|(atom, _)| atoms[*atom].candidates.len()).sum())?;
            let terms: Vec<_> = all.filter(|term| seen.insert(*term)).collect();
            if places.len() < 2 || !terms.iter().all(|term| term.identifies_row()) {
                continue;
            }
            let loose: Vec<_> = terms.iter().filter(|term| !term.is_rigid()).collect();
            self.spend(loose.len().pow(2))?;
            if loose.iter().enumerate().all(|(i, a)| loose[..i].iter().all(|b| !a.may_equal(**b))) {
                found.push((var, terms));
            }
        }
        Ok(found)
    }

    /// The union over the terms that `var` can be.
    fn branch(
        &mut self,
        star: &[Matching<'a>],
        var: &Var,
        terms: &[MappedTerm<'a>],
    ) -> Result<Relation> {
        let by_term = star.iter().map(|atom| {
            let slot = atom.slots.iter().position(|slot| slot.is(var))?;
            let mut buckets = HashMap::<_, Vec<_>>::default();
            atom.candidates.iter().for_each(|c| buckets.entry(c.terms[slot]).or_default().push(*c));
            Some(buckets)
        });
        let mut by_term: Vec<_> = by_term.collect();
        let (mut branches, mut size) = (Vec::new(), 0usize);
        for term in terms {
            let narrowed = star.iter().zip(&mut by_term).map(|(atom, buckets)| {
                let candidates = match buckets {
                    Some(buckets) => buckets.remove(term).unwrap_or_default(),
                    None => atom.candidates.clone(),
                };
                Matching { slots: atom.slots.clone(), candidates }
            });
            let mut narrowed: Vec<_> = narrowed.collect();
            if let Ok(constants) = self.prune(&mut narrowed)? {
                let parts = self.solve(narrowed, constants)?;
                let branch = join_all(parts, self)?;
                size = size.saturating_add(branch.plan.size());
                within(size, Plan::MAX_SIZE, PARTS)?;
                branches.push(branch);
            }
        }
        Ok(Relation::union(branches))
    }

    /// Refuses a relation that has outgrown the limits on a plan.
    pub fn check(&mut self, relation: Relation) -> Result<Relation> {
        // What the later passes add must still fit.
        const HEADROOM: usize = 16;
        let plan = &relation.plan;
        self.spend(plan.width() * 16 + relation.bindings.len().pow(2) / 8 + plan.size() / 4)?;
        let deepest = plan.op().expressions().into_iter().map(Expr::depth).max().unwrap_or(0);
        within(plan.size(), Plan::MAX_SIZE, PARTS)?;
        within(plan.depth() + HEADROOM, Plan::MAX_DEPTH, "levels of operators")?;
        within(deepest, Expr::MAX_DEPTH, "levels in an expression")?;
        Ok(relation)
    }
}

const PARTS: &str = "operators and expressions";

fn within(count: usize, limit: usize, what: &str) -> Result<()> {
    if count <= limit {
        return Ok(());
    }
    Err(Diagnostic::new(format!("the query unfolds into too large a plan: more than {limit} {what}"))
        .help("split the query, or use constants in place of variables for predicates, graphs and windows"))
}

impl PatternTerm {
    fn is(&self, var: &Var) -> bool {
        matches!(self, Self::Var(own) if own == var)
    }
}

impl<'a> Matching<'a> {
    fn has(&self, var: &Var) -> bool {
        self.slots.iter().any(|slot| slot.is(var))
    }

    fn terms(&self, slot: usize) -> impl Iterator<Item = MappedTerm<'a>> {
        self.candidates.iter().map(move |candidate| candidate.terms[slot])
    }
}

impl Candidate<'_> {
    fn identifies_row(&self) -> bool {
        self.rows.is_none() && self.terms.iter().any(|term| term.identifies_row())
    }

    /// Whether the triple is there even with no rows.
    fn is_constant(&self) -> bool {
        self.triple.is_constant() && self.rows.is_none() && self.filter.is_none_or(<[_]>::is_empty)
    }
}

/// Groups the items that `ties` connects, directly or through others, keeping their order.
fn components<T>(mut items: Vec<T>, ties: impl Fn(&T, &T) -> bool) -> Vec<Vec<T>> {
    let mut components = Vec::new();
    while !items.is_empty() {
        let (mut component, mut next) = (vec![items.remove(0)], 0);
        while let Some(member) = component.get(next) {
            let tied: Vec<_> = items.extract_if(.., |item| ties(member, item)).collect();
            component.extend(tied);
            next += 1;
        }
        components.push(component);
    }
    components
}
