//! `eywa demo --console`: the city behind a service, until a signal stops it.

use super::city::{City, QUERY};
use crate::screen::{self, BOLD, CommandResult, PLAIN};
use eywa::{Duration, Node, SourceOptions};
use eywa_service::{HttpSettings, Registration, Remote, Service, Settings};
use std::net::SocketAddr;
use std::sync::mpsc;

pub fn run(address: SocketAddr) -> CommandResult {
    let (stop, stopped) = mpsc::channel();
    eywa_net::on_signal(move || drop(stop))?;
    let city = City::start()?;
    let node = Node::empty("eywa serve", Some(&city.folder.path().join("eywa.db.spool")))?;
    let settings = Settings {
        workers: None,
        keepers: None,
        store: city.folder.path().join("eywa.db"),
        keep: 4 << 20,
        outputs: city.folder.path().join("outputs"),
        wait: Duration::from_secs(3),
        node: node.clone(),
        metrics: Box::new(Default::default),
    };
    let http = HttpSettings { address, ..HttpSettings::default() };
    let service = Service::start(city.connect()?, settings, http)?;
    let _server = node.serve(&[city.broker.address().to_owned()], SourceOptions::default())?;
    let name = Some("districts".to_owned());
    let registration = Registration { query: QUERY.to_owned(), name, ..Registration::default() };
    Remote::new(service.url(), None)?.register(&registration)?;
    screen::print(format!(
        "A small city is running on this machine. Its console is at\n\n  \
         {BOLD}{}{PLAIN}\n\nPress Ctrl-C to stop it. Nothing is kept.\n",
        service.url()
    ))?;
    let _: Result<(), _> = stopped.recv();
    Ok(())
}
