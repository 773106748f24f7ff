//! `eywa apply` and `eywa check`: queries that are kept in a folder.

use crate::args::ServiceAddress;
use crate::folder::{folder_of, read_file, read_folder};
use crate::remote::reports;
use crate::screen::{self, CommandResult, Stop};
use eywa::{Diagnostic, Heading, Node, Result, Selector};
use eywa_service::{Checker, Difference, QueryInfo, Registration, Remote, in_order};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Apply {
    /// The folder with the queries' files, and their options and outputs in queries.toml
    folder: PathBuf,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    address: ServiceAddress,
}

/// A query that is new or differs.
struct Change {
    heading: Heading,
    registration: Registration,
    is_new: bool,
    differences: Vec<Difference>,
}

impl Apply {
    pub fn run(self) -> CommandResult {
        let (wanted, remote) = (in_order(read_folder(&self.folder)?)?, self.address.open()?);
        let (mut unwanted, mut changes, mut unchanged) = (remote.list()?, Vec::new(), 0);
        for (heading, registration) in wanted {
            let old = unwanted.extract_if(.., |old| *old.iri == *heading.iri).next();
            let registration = registration.completed(old.as_ref().map(|old| &old.options));
            let differences =
                remote.compare(&heading.iri, &registration).map_err(about(&heading))?;
            match old.is_some() && differences.is_empty() {
                true => unchanged += 1,
                false => changes.push(Change {
                    heading,
                    registration,
                    is_new: old.is_none(),
                    differences,
                }),
            }
        }
        screen::print(screen::harmless(describe(&changes, &unwanted, unchanged)))?;
        check_streams(&remote, &changes)?;
        if self.dry_run {
            return Ok(());
        }
        for Change { heading, registration, .. } in &changes {
            let registered = remote.replace(&heading.iri, registration).map_err(about(heading))?;
            registered.health.warnings.into_iter().map(Diagnostic::from).for_each(screen::warning);
        }
        for QueryInfo { name, iri, .. } in &unwanted {
            if let undelivered @ 1.. = remote.drop_query(iri)? {
                screen::note(format!("{name}: discarded {}", reports(undelivered, "undelivered ")));
            }
        }
        Ok(())
    }
}

/// Has the service check each query whose streams will be as they are now.
fn check_streams(remote: &Remote, changes: &[Change]) -> Result<()> {
    for Change { heading, registration, .. } in changes {
        let query = registration.parse()?;
        let reads = |other: &Change| {
            query.place_of_streams(&Selector::Iri(other.heading.iri.clone())).is_some()
        };
        if !changes.iter().any(reads) {
            remote.check(registration).map_err(about(heading))?;
        }
    }
    Ok(())
}

fn about(heading: &Heading) -> impl Fn(Diagnostic) -> Diagnostic {
    |why| Diagnostic { message: format!("{}: {}", heading.name, why.message), ..why }
}

fn describe(changes: &[Change], unwanted: &[QueryInfo], unchanged: usize) -> String {
    let mut lines = Vec::new();
    for Change { heading, is_new, differences, .. } in changes {
        lines.push(format!("{} {}", if *is_new { "register" } else { "replace" }, heading.name));
        for Difference { key, old, new } in differences {
            match (&**key, old, new) {
                ("query", ..) if *is_new => {}
                ("query", Some(old), Some(new)) => lines.extend(changed_lines(old, new)),
                (_, Some(old), Some(new)) => lines.push(format!("    {key}: {old} -> {new}")),
                (_, Some(old), None) => lines.push(format!("  - to {old}")),
                (_, None, new) => lines.extend(new.iter().map(|new| format!("  + to {new}"))),
            }
        }
    }
    lines.extend(unwanted.iter().map(|query| format!("drop {}", query.name)));
    lines.push(format!("{unchanged} unchanged\n"));
    lines.join("\n")
}

/// The lines between those that two texts begin and end with alike.
fn changed_lines(old: &str, new: &str) -> Vec<String> {
    let (mut old, mut new) =
        (old.split('\n').collect::<Vec<_>>(), new.split('\n').collect::<Vec<_>>());
    while !old.is_empty() && old.last() == new.last() {
        (_, _) = (old.pop(), new.pop());
    }
    let alike = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let removed = old[alike..].iter().map(|line| format!("  - {line}"));
    removed.chain(new[alike..].iter().map(|line| format!("  + {line}"))).collect()
}

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub struct Check {
    /// Queries' files, folders of them as for `eywa apply`, and a node file
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The node file whose streams the queries read
    #[arg(long, value_name = "FILE")]
    node: Option<PathBuf>,
}

impl Check {
    pub fn run(mut self) -> CommandResult {
        self.paths = self.paths.into_iter().map(folder_of).collect();
        let is_node = |path: &mut PathBuf| path.extension().is_some_and(|own| own == "toml");
        let nodes: Vec<_> =
            self.node.into_iter().chain(self.paths.extract_if(.., is_node)).collect();
        if nodes.len() > 1 {
            return Err(Diagnostic::new("only one node file can be checked at a time").into());
        }
        let mut mistakes = 0;
        let mut note = |why: Diagnostic| {
            screen::error(why);
            mistakes += 1;
        };
        let node = nodes.first().and_then(|path| Node::open(path).map_err(&mut note).ok());
        let read = |path: &PathBuf| {
            if path.is_dir() { read_folder(path) } else { Ok(vec![read_file(path)?]) }
        };
        let mut queries: Vec<_> = self
            .paths
            .iter()
            .flat_map(|path| read(path).map_err(&mut note).unwrap_or_default())
            .collect();
        queries.retain(|query| query.parse().map_err(&mut note).is_ok());
        let queries = in_order(queries).map_err(&mut note).unwrap_or_default();
        let mut checker = Checker::new(node);
        for (heading, registration) in &queries {
            let warnings =
                checker.check(heading, registration).map_err(about(heading)).map_err(&mut note);
            warnings.into_iter().flatten().map(about(heading)).for_each(screen::warning);
        }
        if mistakes > 0 {
            return Err(Stop::Reported);
        }
        if nodes.is_empty() {
            screen::note("what the queries read is not checked, since no node file is given");
        }
        let mut checked: Vec<_> = nodes.iter().map(|path| path.display().to_string()).collect();
        checked.extend(queries.into_iter().map(|(heading, _)| heading.name));
        screen::print(screen::harmless(format!("No mistakes in {}.\n", checked.join(", "))))
    }
}
