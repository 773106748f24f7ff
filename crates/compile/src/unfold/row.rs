//! Matches patterns against one row alone, as PREVIOUS and its like need.
//!
//! Nothing is joined here: each way in which a row can match is a list of tests on its cells.

use super::{Atom, Candidate, PatternTerm, Unfolder};
use crate::relation::Relation;
use eywa_model::{Diagnostic, Expr, Function, Plan, Result};
use eywa_syntax::{PlacedTriple, RowPattern, TripleOrigin};

/// The most ways in which one row may match. Each costs every row a look-up.
const MAX_MATCHES: usize = 256;

/// One way in which a row gives a solution.
#[derive(Clone)]
pub(crate) struct RowMatch {
    pub tests: Vec<Expr>,
    /// Its variables are expressions over the row's cells. Its plan is the unit.
    pub solution: Relation,
}

impl RowMatch {
    fn unit() -> Self {
        Self { tests: Vec::new(), solution: Relation::new(Plan::unit()) }
    }

    /// `None` if no row passes.
    fn checked(tests: Vec<Expr>, solution: Relation) -> Option<Self> {
        let tests = Expr::conjuncts(tests);
        (tests != [Expr::FALSE]).then_some(Self { tests, solution })
    }

    fn and(&self, other: &Self) -> Option<Self> {
        let (agree, bindings) = self.solution.pair(&other.solution);
        let tests = [&self.tests[..], &other.tests, &agree].concat();
        Self::checked(tests, Relation { plan: Plan::unit(), bindings })
    }

    /// `value` where the row passes the tests.
    pub fn guarded(&self, value: Expr) -> Expr {
        Expr::call(Function::If, [all(&self.tests), value, Expr::NULL])
    }

    /// This match with an OPTIONAL that has these `options`.
    fn or_else(&self, options: &[Self]) -> Vec<Self> {
        let mut extended: Vec<_> = options.iter().filter_map(|option| self.and(option)).collect();
        let further = |longer: &Self| {
            all(&Vec::from_iter(
                longer.tests.iter().filter(|test| !self.tests.contains(test)).cloned(),
            ))
        };
        let mut unmatched = self.clone();
        if let [only] = extended.as_slice() {
            // With one option there is one solution either way, so many OPTIONALs do not multiply.
            let is_open = |var: &str| self.solution.get(var).is_none_or(|own| !own.certain);
            for binding in only.solution.bindings.iter().filter(|binding| is_open(&binding.var)) {
                let matches = Expr::call(Function::Coalesce, [further(only), Expr::FALSE]);
                let either = [matches, binding.expr.clone(), self.solution.expr(&binding.var)];
                unmatched.solution.bindings.retain(|own| own.var != binding.var);
                unmatched.solution =
                    unmatched.solution.bind(&binding.var, Expr::call(Function::If, either), false);
            }
            return vec![unmatched];
        }
        let fails =
            |longer| Expr::call(Function::Coalesce, [further(longer), Expr::FALSE]).negated();
        unmatched.tests.extend(extended.iter().map(fails));
        extended.extend(Self::checked(unmatched.tests, unmatched.solution));
        extended
    }
}

fn all(tests: &[Expr]) -> Expr {
    if let [only] = tests { only.clone() } else { Expr::call(Function::And, tests) }
}

impl Unfolder<'_> {
    /// Calls `look` with the atom's candidates.
    fn with_candidates<T>(
        &mut self,
        atom: &Atom,
        look: impl FnOnce(&[Candidate<'_>]) -> T,
    ) -> Result<T> {
        let (stated, inferred) = self.triples_for(atom, false)?;
        let mut matcher = Unfolder { steps: self.steps, ..Unfolder::new(self.catalog) };
        let seen = look(&matcher.candidates(atom, &stated, &inferred)?.candidates);
        self.steps = matcher.steps;
        Ok(seen)
    }

    pub fn origin(&mut self, atom: &Atom) -> Result<TripleOrigin> {
        let inputs = &self.catalog.inputs;
        self.with_candidates(atom, |candidates| {
            let streamed = candidates.iter().filter(|own| inputs[own.input].window.is_some());
            let mapped = streamed.clone().filter(|own| !inputs[own.input].is_rdf);
            let tells = |slot: usize| mapped.clone().all(|own| own.terms[slot].identifies_row());
            match (mapped.clone().next(), streamed.clone().next(), candidates) {
                (Some(_), ..) => TripleOrigin::Mapped([0, 1, 2].map(tells)),
                (_, Some(_), _) => TripleOrigin::Rdf,
                (.., []) => TripleOrigin::Nothing,
                _ => TripleOrigin::Static,
            }
        })
    }

    /// The ways in which one row matches a pattern. `atom_of` places a triple in that row's stream.
    pub fn row_matches(
        &mut self,
        pattern: &RowPattern,
        atom_of: &dyn Fn(&PlacedTriple) -> Atom,
    ) -> Result<Vec<RowMatch>> {
        let matches = match pattern {
            RowPattern::Triple(triple) => {
                let atom = atom_of(triple);
                self.with_candidates(&atom, |candidates| {
                    candidates
                        .iter()
                        .filter_map(|own| triple_match(&atom.slots, own).transpose())
                        .collect()
                })?
            }
            RowPattern::Join(parts) => {
                parts.iter().try_fold(vec![RowMatch::unit()], |left, part| {
                    let right = self.row_matches(part, atom_of)?;
                    self.spend(200 * left.len() * right.len())?;
                    few(left
                        .iter()
                        .flat_map(|own| right.iter().filter_map(|other| own.and(other)))
                        .collect())
                })
            }
            RowPattern::Optional(parts) => {
                let (left, right) =
                    (self.row_matches(&parts[0], atom_of)?, self.row_matches(&parts[1], atom_of)?);
                self.spend(200 * left.len() * right.len())?;
                Ok(left.iter().flat_map(|own| own.or_else(&right)).collect())
            }
            RowPattern::Union(parts) => {
                Ok([self.row_matches(&parts[0], atom_of)?, self.row_matches(&parts[1], atom_of)?]
                    .concat())
            }
        };
        let matches = few(matches?)?;
        let expressions = matches.iter().flat_map(|own| {
            own.solution.bindings.iter().map(|binding| &binding.expr).chain(&own.tests)
        });
        self.spend(100 * expressions.map(Expr::size).sum::<usize>())?;
        Ok(matches)
    }
}

fn triple_match(slots: &[PatternTerm; 3], candidate: &Candidate<'_>) -> Result<Option<RowMatch>> {
    if candidate.rows.is_some() {
        return Err(Diagnostic::new(
            "a pattern of this row has too many inferred classes or properties",
        )
        .help("name the class or the property in the pattern"));
    }
    let RowMatch { mut tests, mut solution } = RowMatch::unit();
    tests.extend(candidate.filter.into_iter().flatten().cloned());
    for (slot, term) in slots.iter().zip(&candidate.triple.terms) {
        if let PatternTerm::Var(var) = slot
            && solution.get(var).is_none()
        {
            solution = solution.bind(var, term.clone(), true);
        }
        tests.push(term.clone().same_term(match slot {
            PatternTerm::Const(constant) => constant.clone(),
            PatternTerm::Var(var) => solution.expr(var),
        }));
    }
    Ok(RowMatch::checked(tests, solution))
}

fn few(matches: Vec<RowMatch>) -> Result<Vec<RowMatch>> {
    if matches.len() <= MAX_MATCHES {
        return Ok(matches);
    }
    Err(Diagnostic::new(format!(
        "one row can match the patterns of this call in more than {MAX_MATCHES} ways"
    ))
    .help("use constants in place of variables for their predicates"))
}
