//! A folder with a node file and a service on it, and the requests that measurements make.

use crate::lab::{self, Lab, Process, pause};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tempfile::TempDir;
use ureq::Agent;

const MAPPING: &str = r#"@prefix : <eywa://local/> .
@prefix s2sml: <http://iot.soton.ac.uk/s2s/s2sml#> .
_:r :k "s.k"^^s2sml:literalMap ; :v "s.v"^^s2sml:literalMap .
"#;
const PATIENCE: Duration = Duration::from_secs(300);

pub struct Site<'a> {
    lab: &'a Lab,
    folder: TempDir,
    agent: Agent,
}

/// A running `eywa serve`.
pub struct Served {
    pub process: Process,
    url: String,
    agent: Agent,
}

/// A stream's entry in a node file. It has a name `k` and a number `v`.
pub fn stream(name: &str, input: &str) -> String {
    let columns = r#"columns = { k = "string", v = "integer" }"#;
    format!("[[stream]]\niri = \"{name}\"\nmapping = \"rows.ttl\"\n{columns}\n{input}\n")
}

/// A query in which each row of the stream `s` binds ?k and ?v.
pub fn query(select: &str, window: &str, filter: &str) -> String {
    format!(
        "SELECT {select} FROM NAMED WINDOW :w ON :s [{window}]
        WHERE {{ WINDOW :w {{ ?r :k ?k ; :v ?v }} {filter} }}"
    )
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds()? {
        ensure!(began.elapsed() < PATIENCE, "it did not come to {what}");
        pause(Duration::from_millis(20))?;
    }
    Ok(())
}

impl<'a> Site<'a> {
    pub fn new(lab: &'a Lab, node: &str) -> Result<Self> {
        let agent = Agent::config_builder().proxy(None).timeout_global(Some(PATIENCE)).build();
        let site = Self { lab, folder: tempfile::tempdir_in(lab.path(""))?, agent: agent.into() };
        lab::write(&site.path("rows.ttl"), MAPPING)?;
        lab::write(&site.path("node.toml"), node)?;
        Ok(site)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn serve(&self) -> Result<Served> {
        let mut command = self.lab.program("eywa")?;
        command.arg("serve").arg("--node").arg(self.path("node.toml"));
        command.arg("--store").arg(self.path("eywa.db")).args(["--http", "127.0.0.1:0"]);
        let mut process = self.lab.start(&mut command)?;
        let url = process.logged("the service listens at ")?;
        Ok(Served { process, url, agent: self.agent.clone() })
    }

    /// Sends lines of `k,v` to an HTTP input.
    pub fn send(&self, port: u16, rows: &str) -> Result<()> {
        let request = self.agent.post(format!("http://127.0.0.1:{port}/")).content_type("text/csv");
        request.send(format!("k,v\n{rows}\n"))?.body_mut().read_to_vec()?;
        Ok(())
    }
}

impl Served {
    /// `options` is an object with the registration's other keys.
    pub fn register(&self, name: &str, query: &str, mut options: Value) -> Result<()> {
        (options["name"], options["query"]) = (json!(name), json!(query));
        let request = self.agent.post(format!("{}/api/queries", self.url));
        request
            .content_type("application/json")
            .send(options.to_string())?
            .body_mut()
            .read_to_vec()?;
        Ok(())
    }

    pub fn state(&self, name: &str) -> Result<Value> {
        let mut answer = self.agent.get(format!("{}/api/queries/{name}", self.url)).call()?;
        let state: Value = serde_json::from_reader(answer.body_mut().as_reader())?;
        ensure!(state["error"].is_null(), "{name} has failed: {}", state["error"]);
        Ok(state)
    }

    pub fn await_state(&self, name: &str, state: &str) -> Result<()> {
        wait_until(state, || Ok(self.state(name)?["state"] == state))
    }

    /// Each call gives the query's next report after the one with this number, once it is there.
    pub fn watch(&self, name: &str, after: u64) -> Result<impl FnMut() -> Result<Value> + use<>> {
        let url = format!("{}/api/queries/{name}/reports?format=json&after={after}", self.url);
        let mut lines =
            BufReader::new(self.agent.get(url).call()?.into_body().into_reader()).lines();
        Ok(move || {
            loop {
                if let Some(data) =
                    lines.next().context("the reports ended")??.strip_prefix("data: ")
                {
                    return Ok(serde_json::from_str(data)?);
                }
            }
        })
    }
}

/// The length of all files in a folder, and in those below it.
pub fn size_of(path: &Path) -> Result<f64> {
    match path.is_dir() {
        true => path.read_dir()?.map(|entry| size_of(&entry?.path())).sum(),
        false => Ok(path.metadata().map_or(0.0, |file| file.len() as f64)),
    }
}
