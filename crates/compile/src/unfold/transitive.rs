//! Transitive properties, the one rule of an ontology that joins rows.
//!
//! The other rules give a property's single steps. Their closure is then one more source of stated
//! triples, from which the other rules go on. No further round is needed: a step that follows from
//! a chain is itself a chain of steps that follow from the links.

use super::infer::{Inferred, Stated};
use super::premise::Premise;
use super::{Atom, PatternTerm, Unfolder, join_all};
use crate::catalog::ActiveGraph;
use eywa_model::{Diagnostic, Expr, Iri, MappedTriple, Op, Plan, Result, Value};

impl Unfolder<'_> {
    /// Whether all of the atom's matches are in the closure of its own property.
    pub(super) fn is_chain(&self, atom: &Atom) -> bool {
        self.catalog.ontology.transitive_properties().any(|iri| atom.slots[1].iri() == Some(iri))
    }

    /// The triples that follow from chains, and may match the atom. They belong to no single row.
    pub(super) fn chains(&mut self, atom: &Atom) -> Result<Vec<Inferred>> {
        let (mut found, is_chain) = (Vec::new(), self.is_chain(atom));
        let Some(&input) = atom.scope.first() else { return Ok(found) };
        let ends = [Expr::Column(0), Expr::Column(1)];
        let properties = self.catalog.ontology.transitive_properties();
        for property in properties.filter(|iri| !is_chain || atom.slots[1].iri() == Some(iri)) {
            let terms =
                [ends[0].clone(), Expr::Const(Value::Iri(property.clone())), ends[1].clone()];
            let stated = Stated { terms: &terms, table: None, width: 2, is_whole: true };
            let mut derivations = self.derive(&atom.slots, &stated)?;
            derivations.retain(|one| one.is_stated || !is_chain);
            // What speaks of only one end of a chain follows from its first or last step already.
            derivations.retain(|one| {
                ends.iter().all(|end| {
                    one.terms.contains(end)
                        || one.premise.reads(end)
                        || one.lookup.as_ref().is_some_and(|(key, _)| key == end)
                })
            });
            if derivations.is_empty() {
                continue;
            }
            let steps = self.steps(property, &atom.scope)?;
            for derivation in derivations.into_iter().filter(|_| !steps.is_empty()) {
                // From a constant end, only what that reaches is searched.
                let fixed =
                    (0..2).find_map(|end| Some((end, derivation.premise.fixes(&ends[end])?)));
                let order =
                    if let Some((1, _)) = fixed { [1, 0] } else { [0, 1] }.map(Expr::Column);
                let start = fixed.map(|(_, node)| node.clone());
                let pairs = Plan::new(Op::Closure { edges: steps.project(order.to_vec()), start });
                let rows = Some(derivation.rows(pairs.project(order.to_vec())));
                if let Some(filter) = Premise::any_of(&[derivation.premise]) {
                    let triple = MappedTriple::new(usize::MAX, derivation.terms);
                    found.push(Inferred { input, triple, rows, filter });
                }
            }
        }
        let mut inputs = atom.scope.iter().map(|input| &self.catalog.inputs[*input]);
        let reads_row = inputs.any(|input| input.added.variables.contains_key(&atom.slots));
        if reads_row && !found.is_empty() {
            return Err(Diagnostic::new(
                "TIME, PREVIOUS and their like need one row, but a pattern of that row can match a \
                 transitive property, whose chains run through several",
            )
            .help("make the call in a subquery that leaves that pattern out"));
        }
        Ok(found)
    }

    /// The pairs that a property connects without the rule of transitivity.
    fn steps(&mut self, property: &Iri, scope: &ActiveGraph) -> Result<Plan> {
        let [from, to] = ["from", "to"].map(|name| PatternTerm::Var(name.into()));
        let slots = [from, PatternTerm::Const(Expr::Const(Value::Iri(property.clone()))), to];
        let (parts, _) = self.unfold_with(&[Atom { slots, scope: scope.clone() }], false)?;
        let steps = join_all(parts, self)?;
        Ok(steps.plan.project(vec![steps.expr("from"), steps.expr("to")]))
    }
}
