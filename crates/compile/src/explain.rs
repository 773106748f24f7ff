//! Shows a program as a tree, with where each operator runs, and what each source is asked for.

use crate::Compiled;
use crate::algebra::abbreviate;
use eywa_model::{
    Aggregate, AggregateFunction, Events, Expr, Form, Function, Iri, Join, JoinKind, Op, Output,
    Plan,
};
use eywa_model::{Lane, Program, Select, Sequence, Shows, SortKey, Value, Window};
use std::fmt::Write;

type Prefixes = [(String, String)];

/// `program` is a split of `compiled`.
pub fn explain(compiled: &Compiled, program: &Program, prefixes: &Prefixes) -> String {
    let explainer = Explainer { compiled, prefixes };
    let root = explainer.node(&program.plan);
    let shows = match program.shows {
        Shows::All => "all results at each instant",
        Shows::Added | Shows::Arrivals => "what is new",
        Shows::Events => "each new value",
        Shows::Removed => "what has gone",
        Shows::AddedAndRemoved => "what comes and what goes",
    };
    let what = match &program.form {
        Form::Select { .. } => {
            let pairs = compiled.variables.iter().zip(&root.names);
            pairs
                .map(|(variable, name)| format!("?{variable} = {name}"))
                .collect::<Vec<_>>()
                .join(", ")
        }
        Form::Ask => "true or false".to_owned(),
        Form::Construct { template, .. } => format!("{} triples for each solution", template.len()),
    };
    let mut order = explainer.order(&program.order, &root.names);
    if program.lasting.0 > 0 {
        _ = write!(order, ", once it has lasted {}", program.lasting);
    }
    let top = TreeLine {
        line: format!("report {shows}: {what}{order}"),
        names: Vec::new(),
        inputs: vec![root],
    };
    let mut text = String::from("On the client:\n");
    top.draw("  ", "  ", &mut text);
    explainer.requests(program, &mut text);
    if !compiled.inferences.is_empty() {
        text += "\nInferred from the ontology:\n";
        compiled.inferences.iter().for_each(|line| _ = writeln!(text, "  {line}"));
    }
    text
}

/// The first line that [`explain`] has for a part of a program, and what it calls that part's columns.
pub fn explain_leaf(
    compiled: &Compiled,
    leaf: &Plan,
    prefixes: &Prefixes,
) -> (String, Vec<String>) {
    let TreeLine { line, names, .. } = Explainer { compiled, prefixes }.node(leaf);
    (line, names)
}

struct Explainer<'a> {
    compiled: &'a Compiled,
    prefixes: &'a Prefixes,
}

struct TreeLine {
    line: String,
    /// What to call its columns.
    names: Vec<String>,
    inputs: Vec<TreeLine>,
}

impl TreeLine {
    fn draw(&self, first: &str, rest: &str, text: &mut String) {
        _ = writeln!(text, "{first}{}", self.line);
        for (index, input) in self.inputs.iter().enumerate() {
            let (branch, trunk) = if index + 1 == self.inputs.len() {
                ("└─ ", "   ")
            } else {
                ("├─ ", "│  ")
            };
            input.draw(&format!("{rest}{branch}"), &format!("{rest}{trunk}"), text);
        }
    }
}

impl Explainer<'_> {
    fn iri(&self, iri: &Iri) -> String {
        abbreviate(&Value::Iri(iri.clone()), self.prefixes)
    }

    fn source(&self, iri: &Iri) -> &str {
        self.compiled.description(iri).map_or("", |description| &description.source_name)
    }

    fn table(&self, iri: &Iri, table: usize) -> Vec<String> {
        let table =
            self.compiled.description(iri).and_then(|description| description.tables.get(table));
        let names = table.into_iter().flat_map(|table| table.columns.iter().skip(1));
        std::iter::once("position".to_owned())
            .chain(names.map(|column| column.name.clone()))
            .chain(["TIME".to_owned()])
            .collect()
    }

    fn show(&self, expr: &Expr, names: &[String]) -> String {
        // Names are built of names, and would otherwise double at each level.
        const LONGEST: usize = 160;
        let name = |column: usize| names.get(column).cloned().unwrap_or_default();
        // A fence of shapes is a literal of up to 256 KiB.
        let term = |value: &Value| match abbreviate(value, self.prefixes) {
            long if long.len() > 300 => format!("{long:.80}… ({} bytes)", long.len()),
            text => text,
        };
        let text = expr.show(&name, &term);
        match text.char_indices().nth(LONGEST) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        }
    }

    fn show_all(&self, exprs: &[Expr], names: &[String]) -> Vec<String> {
        exprs.iter().map(|expr| self.show(expr, names)).collect()
    }

    fn condition(&self, word: &str, filter: &[Expr], names: &[String]) -> String {
        clause(word, &self.show_all(filter, names), " && ")
    }

    fn order(&self, order: &[SortKey], names: &[String]) -> String {
        let key = |key: &SortKey| {
            self.show(&key.expr, names) + if key.descending { " descending" } else { "" }
        };
        clause(" ordered by", &order.iter().map(key).collect::<Vec<_>>(), ", ")
    }

    fn aggregates(&self, aggregates: &[Aggregate], names: &[String]) -> Vec<String> {
        let show = |aggregate: &Aggregate| {
            if aggregate.function == AggregateFunction::CountRows && !aggregate.distinct {
                return "COUNT(*)".to_owned();
            }
            let name = match aggregate.function.name() {
                iri if iri.contains(':') => self.show(&Expr::Const(Value::iri(iri)), names),
                keyword => keyword.to_owned(),
            };
            let distinct = if aggregate.distinct { "DISTINCT " } else { "" };
            let mut arguments = self.show_all(&aggregate.arguments, names);
            if let AggregateFunction::Percentile(bits) = aggregate.function {
                arguments.push(f64::from_bits(bits).to_string());
            }
            let arguments = arguments.join(", ");
            // The least of several least values reads better as just the least.
            let repeats = matches!(&*name, "MIN" | "MAX" | "partial")
                && arguments.strip_prefix(&name).is_some_and(|rest| rest.starts_with('('));
            if repeats { arguments } else { format!("{name}({distinct}{arguments})") }
        };
        aggregates.iter().map(show).collect()
    }

    /// Names the columns that a sequence adds.
    fn add_columns(&self, sequence: &Sequence, names: &mut Vec<String>) {
        let word = if sequence.includes_row { "LATEST" } else { "PREVIOUS" };
        for Lane { key, value } in &sequence.lanes {
            let value = match value {
                // Which rows are in the sequence shows in the query's own patterns.
                Expr::Call(Function::If, choice)
                    if let [_, own, Expr::Const(Value::Null)] = &**choice =>
                {
                    own
                }
                _ => value,
            };
            let per = clause(" PER", &self.show_all(key, names), " ");
            names.push(format!("{word}({}{per})", self.show(value, names)));
        }
    }

    /// What a select does, and the names of its columns.
    fn select(&self, select: &Select, names: &[String]) -> (String, Vec<String>) {
        let columns = self.show_all(&select.columns, names);
        let list = if columns.is_empty() { "no column".to_owned() } else { columns.join(", ") };
        (format!("select {list}{}", self.condition(" where", &select.filter, names)), columns)
    }

    /// A line for its scan and one for each thing that the source does after it, and the names of its columns.
    fn output(&self, stream: &Iri, output: &Output) -> (Vec<String>, Vec<String>) {
        let (line, mut names) = self.scan(stream, output);
        let mut lines = vec![line];
        for plan in output.then.iter().flat_map(Plan::chain) {
            match plan.op() {
                Op::Events(Events::Window { .. }, _) => names.push("time".to_owned()),
                Op::Aggregate { input, keys, aggregates }
                    if let Some((range, step)) = input.op().stepped_window() =>
                {
                    let results = self.aggregates(aggregates, &names);
                    let window = Window::Stepped { range, step };
                    lines.push(format!("then {} over {window}", results.join(", ")));
                    names = [self.show_all(keys, &names), results].concat();
                }
                Op::Select(_, select) => {
                    lines.extend(self.transform(select, &names));
                    names = self.show_all(&select.columns, &names);
                }
                _ => {}
            }
        }
        (lines, names)
    }

    /// The lines for a select of one value, with each test before or after the value that it computes.
    fn transform(&self, select: &Select, names: &[String]) -> Vec<String> {
        let computed = select.columns.iter().find(|column| !matches!(column, Expr::Column(_)));
        let tests =
            select.filter.iter().filter(|test| !matches!(test, Expr::Call(Function::Bound, _)));
        let (after, before): (Vec<_>, _) = tests.partition(|test| {
            let mut reads_it = false;
            test.walk(&mut |part| reads_it |= Some(part) == computed);
            reads_it
        });
        let keep = |test| format!("then keep where {}", self.show(test, names));
        let value = computed.map(|value| format!("then {}", self.show(value, names)));
        before.into_iter().map(keep).chain(value).chain(after.into_iter().map(keep)).collect()
    }

    fn scan(&self, stream: &Iri, output: &Output) -> (String, Vec<String>) {
        let table = self.table(stream, 0);
        let (line, mut names) = self.select(&output.select, &table);
        let Some(panes) = &output.panes else { return (line, names) };
        let (aggregates, keys) =
            (self.aggregates(&panes.aggregates, &table), clause(" and each", &names, ", "));
        let what = if aggregates.is_empty() { "one row".to_owned() } else { aggregates.join(", ") };
        let filter = self.condition(" where", &output.select.filter, &table);
        names.extend(aggregates);
        (format!("{what} for each pane of {}{keys}{filter}", panes.step.size), names)
    }

    fn join(&self, join: &Join, left: &[String], right: &[String]) -> (String, Vec<String>) {
        let both = [left, right].concat();
        let keys = join
            .keys
            .iter()
            .map(|(a, b)| format!("{} = {}", self.show(a, left), self.show(b, right)));
        let tests = clause(" on", &keys.collect::<Vec<_>>(), ", ")
            + &self.condition(" where", &join.filter, &both);
        match join.kind {
            JoinKind::Inner if tests.is_empty() => {
                ("join every row with every row".to_owned(), both)
            }
            JoinKind::Inner => (format!("join{tests}"), both),
            JoinKind::Left => (format!("optional join{tests}"), both),
            JoinKind::Mark => (
                format!("mark the rows that have a match{tests}"),
                [left, &["matched".to_owned()]].concat(),
            ),
        }
    }

    fn node(&self, plan: &Plan) -> TreeLine {
        let mut inputs: Vec<_> = plan.op().inputs().map(|input| self.node(input)).collect();
        let names = inputs.first().map(|input| input.names.clone()).unwrap_or_default();
        let (line, names) = match plan.op() {
            Op::Values(rows) => (
                format!("{} constant rows", rows.len()),
                (1..=rows.width()).map(|n| format!("value{n}")).collect(),
            ),
            Op::Table { graph, table, select } => {
                let (line, names) = self.select(select, &self.table(graph, *table));
                let names = by_predicate(select, names);
                (format!("from {} {line}", self.iri(graph)), names)
            }
            Op::Answer { graph, .. } => {
                (format!("static answer, worked out on source {}", self.source(graph)), names)
            }
            Op::Window { stream, window, output, sequences } => {
                let (lines, names) = self.output(stream, output);
                let mut names = by_predicate(&output.select, names);
                sequences.iter().for_each(|sequence| self.add_columns(sequence, &mut names));
                inputs.extend(lines.iter().map(|line| {
                    let line = format!("on source {}: {line}", self.source(stream));
                    TreeLine { line, names: Vec::new(), inputs: Vec::new() }
                }));
                let iri = self.iri(stream);
                if *window == Window::MOMENT {
                    (format!("each value from {iri}"), names)
                } else {
                    (format!("window {window} on {iri}"), names)
                }
            }
            Op::Select(_, select) => {
                let (line, names) = self.select(select, &names);
                // Leaving out columns is not worth a line.
                if select.filter.is_empty()
                    && select.columns.iter().all(|column| matches!(column, Expr::Column(_)))
                {
                    return TreeLine { names, ..inputs.remove(0) };
                }
                (line, names)
            }
            Op::Join(join) => self.join(join, &names, &inputs[1].names),
            Op::Union(_) => ("union".to_owned(), names),
            Op::Distinct(_) => ("distinct".to_owned(), names),
            Op::Aggregate { keys, aggregates, .. } => {
                let (keys, aggregates) =
                    (self.show_all(keys, &names), self.aggregates(aggregates, &names));
                // OMQ groups by a constant, so that an empty window has no group.
                let shown = if keys == ["true"] { &[] } else { &*keys };
                (
                    format!(
                        "group{}{}",
                        clause(" by", shown, ", "),
                        clause(":", &aggregates, ", ")
                    ),
                    [keys, aggregates].concat(),
                )
            }
            Op::Top(_, top) => {
                let limit =
                    top.limit.map_or("all rows".to_owned(), |limit| format!("the first {limit}"));
                let offset =
                    if top.offset > 0 { format!(" after {}", top.offset) } else { String::new() };
                let per = clause(" for each", &names[..top.per.min(names.len())], ", ");
                (format!("keep {limit}{offset}{per}{}", self.order(&top.order, &names)), names)
            }
            Op::Events(kind, _) => {
                let mut names: Vec<_> =
                    inputs.iter().flat_map(|input| input.names.clone()).collect();
                names.extend(matches!(kind, Events::Window { .. }).then(|| "time".to_owned()));
                (on_events(*kind), names)
            }
            Op::Unnest(_, column) => {
                (format!("take each value of {}", self.show(&Expr::Column(*column), &names)), names)
            }
            Op::Closure { .. } => ("follow one or more steps".to_owned(), names),
        };
        TreeLine { line, names, inputs }
    }

    /// Lists the work function of each stream.
    fn requests(&self, program: &Program, text: &mut String) {
        let mut outputs = foldhash::HashMap::<&Iri, Vec<&Output>>::default();
        for root in program.roots() {
            root.walk(&mut |plan| {
                if let Op::Window { stream, output, .. } = plan.op() {
                    let own = outputs.entry(stream).or_default();
                    own.extend(Some(output).filter(|output| !own.contains(output)));
                }
            });
        }
        let mut listed = foldhash::HashSet::default();
        for (stream, _) in program.windows.iter().filter(|(stream, _)| listed.insert(stream)) {
            _ = writeln!(
                text,
                "\nWork function for {}, on source {}:",
                self.iri(stream),
                self.source(stream)
            );
            for output in outputs.get(stream).into_iter().flatten() {
                let times_only = output.width() == 0
                    && output.select.filter.is_empty()
                    && output.panes.is_none();
                let line = if times_only {
                    "the time of every row".to_owned()
                } else {
                    self.output(stream, output).0.join("\n    ")
                };
                _ = writeln!(text, "  {line}");
            }
            _ = writeln!(text, "  its progress");
        }
    }
}

/// In a table of triples every column is a subject or an object, so the predicate names them better.
fn by_predicate(select: &Select, names: Vec<String>) -> Vec<String> {
    let predicate = select.filter.iter().find_map(|test| match test {
        Expr::Call(Function::SameTerm, pair)
            if let [Expr::Column(_), Expr::Const(Value::Iri(iri))] = &**pair =>
        {
            (pair[0] == Expr::Column(2)).then(|| iri.rsplit(['#', '/', ':']).next())?
        }
        _ => None,
    });
    let rename = |name: String| match (predicate, name.as_str()) {
        (Some(predicate), "subject") => format!("^{predicate}"),
        (Some(predicate), "object") => predicate.to_owned(),
        _ => name,
    };
    names.into_iter().map(rename).collect()
}

fn on_events(kind: Events) -> String {
    match kind {
        Events::Pulse(step) => format!("give the value every {}", step.size),
        Events::Window { range, step } => {
            format!("window {} on the values of", Window::Stepped { range, step })
        }
        Events::Latest { max_age: None } => "join the latest values".to_owned(),
        Events::Latest { max_age: Some(age) } => {
            format!("join the latest values that are at most {age} old")
        }
        Events::Simultaneous => "join the values of equal time".to_owned(),
    }
}

/// `word` and the items, or nothing where there are none.
fn clause(word: &str, items: &[String], separator: &str) -> String {
    if items.is_empty() { String::new() } else { format!("{word} {}", items.join(separator)) }
}
