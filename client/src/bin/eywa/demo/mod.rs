//! `eywa demo`: a broker, three sources and a client, over real sockets on loopback.

mod city;
mod console;

use crate::audience::Audience;
use crate::run::compiled;
use crate::screen::{self, BOLD, CommandResult, PLAIN};
use city::{City, QUERY};
use eywa::{Format, Heading, Options, Query, Session};
use eywa_service::HttpSettings;
use std::net::SocketAddr;
use std::path::PathBuf;

const CYAN: &str = "\x1b[36m";

#[derive(clap::Args)]
pub struct DemoArguments {
    /// End after this many reports
    #[arg(long, value_name = "COUNT", default_value_t = 4)]
    reports: u64,
    /// Write the city's files to this new folder, and run nothing
    #[arg(long, value_name = "FOLDER")]
    save: Option<PathBuf>,
    /// Keep the city running behind the web console
    #[arg(long, conflicts_with_all = ["reports", "save"])]
    console: bool,
    /// Where the console listens, on loopback
    #[arg(long, value_name = "IP:PORT", requires = "console")]
    #[arg(default_value_t = HttpSettings::default().address)]
    http: SocketAddr,
}

impl DemoArguments {
    pub fn run(self) -> CommandResult {
        if self.console {
            return console::run(self.http);
        }
        if let Some(folder) = &self.save {
            city::save(folder)?;
            let folder = crate::setup::quoted(&folder.to_string_lossy());
            return screen::print(format!(
                "The city is in {folder}. Try:\n\n  cd {folder}\n  eywa streams --node city.toml\n  \
                 eywa explain districts.rq --node city.toml\n  eywa run districts.rq --node city.toml\n"
            ));
        }
        let city = City::start()?;
        screen::print(format!(
            "{BOLD}A small city is running on this machine.{PLAIN}\n\n  \
             traffic source  8 roads    ─┐\n  \
             parking source  4 garages  ─┼─  broker at {}  ─  this client\n  \
             weather source  1 station  ─┘\n\n\
             {BOLD}The sensors send flat rows. The client asks in SPARQL:{PLAIN}\n\n{}\n\
             {BOLD}Each source runs its part of the query, and no triple is ever built:{PLAIN}\n\n",
            city.broker.address(),
            highlighted(QUERY),
        ))?;
        let query = Query::parse(QUERY, "districts.rq")?;
        let format = Format::Table { styled: screen::is_styled() };
        let mut audience = Audience::new(format, vec![Heading::new(&query)]);
        let options = Options::default();
        let ran = compiled(
            Session::new(city.connect()?),
            None,
            vec![(0, query)],
            &options,
            &mut audience,
            self.reports,
        );
        audience.finish(ran)?;
        screen::print(format!(
            "\n{BOLD}What to try next{PLAIN}\n\n  \
             {CYAN}eywa demo --console{PLAIN}     watch the city in a browser, and write your own queries\n  \
             {CYAN}eywa demo --save city{PLAIN}   keep these files, change the query and see its plan\n  \
             {CYAN}eywa init data.csv{PLAIN}      get a node file, a mapping and a query for your own data\n  \
             {CYAN}eywa --help{PLAIN}             see all commands\n"
        ))
    }
}

/// The query, indented, with its keywords in colour.
fn highlighted(query: &str) -> String {
    let word = |word: &str| match word.len() > 1 && word.bytes().all(|b| b.is_ascii_uppercase()) {
        true => format!("{CYAN}{word}{PLAIN}"),
        false => word.to_owned(),
    };
    let line = |line: &str| -> String {
        let pieces = line.split_inclusive(|c: char| !c.is_alphanumeric());
        let piece = |piece: &str| {
            let letters = piece.trim_end_matches(|c: char| !c.is_alphanumeric());
            word(letters) + &piece[letters.len()..]
        };
        pieces.map(piece).collect()
    };
    query.lines().map(|text| format!("  {}\n", line(text))).collect()
}
