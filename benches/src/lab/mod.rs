//! Where measurements take place: the programs under test, a folder for files, and their processes.

mod fog;
mod process;

pub use fog::{Anonymous, Fog};
pub use process::{Finished, Process};

use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs};
use tempfile::TempDir;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args, Default)]
pub struct LabOptions {
    /// The folder with eywa, eywa-source and eywa-broker [default: that of this program]
    #[arg(long, value_name = "FOLDER")]
    bin: Option<PathBuf>,
    /// Keep the generated files in this folder, and use those that are there already
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
    /// Print each command that is run
    #[arg(long)]
    verbose: bool,
}

pub struct Lab {
    bin: PathBuf,
    dir: PathBuf,
    verbose: bool,
    _temporary: Option<TempDir>,
}

impl Lab {
    pub fn new(LabOptions { bin, dir, verbose }: LabOptions) -> Result<Self> {
        eywa_net::on_signal(|| INTERRUPTED.store(true, Ordering::Relaxed))?;
        let bin = bin.unwrap_or(env::current_exe()?.with_file_name(""));
        let (dir, _temporary) = match dir {
            Some(dir) => (std::path::absolute(dir)?, None),
            None => tempfile::tempdir().map(|dir| (dir.path().to_owned(), Some(dir)))?,
        };
        fs::create_dir_all(&dir).with_context(|| format!("cannot make {}", dir.display()))?;
        Ok(Self { bin, dir, verbose, _temporary })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.path(name);
        write(&path, text)?;
        Ok(path)
    }

    /// Makes a file or a folder, unless an earlier run has finished making it.
    pub fn generated(&self, name: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let (path, unfinished) = (self.path(name), self.path(&format!("{name}.part")));
        if !path.exists() {
            make(&unfinished).with_context(|| format!("cannot write {}", path.display()))?;
            fs::rename(unfinished, &path)?;
        }
        Ok(path)
    }

    pub fn program(&self, name: &str) -> Result<Command> {
        let path = self.bin.join(name);
        ensure!(
            path.exists(),
            "there is no {}: run `cargo build --release`, or name its folder with --bin",
            path.display()
        );
        Ok(Command::new(path))
    }

    /// `eywa run`, still to be told where the streams are. It has one worker, as its peers have one
    /// thread, unless it is given `--workers`.
    pub fn client(&self, queries: &[PathBuf], format: &str) -> Result<Command> {
        let mut command = self.program("eywa")?;
        command.arg("run").args(queries).args(["--format", format]).env("EYWA_WORKERS", "1");
        Ok(command)
    }

    /// `eywa run` with no network.
    pub fn embedded(&self, queries: &[PathBuf], node: &Path, format: &str) -> Result<Command> {
        let mut command = self.client(queries, format)?;
        command.arg("--node").arg(node);
        Ok(command)
    }

    pub fn start(&self, command: &mut Command) -> Result<Process> {
        self.announce(command);
        Process::start(command, &self.dir)
    }

    pub fn run(&self, command: &mut Command) -> Result<Finished> {
        self.watch(command, |_| Ok(()))
    }

    /// Runs a command, and calls `watch` every few milliseconds. An error there ends the process.
    pub fn watch(
        &self,
        command: &mut Command,
        watch: impl FnMut(&Process) -> Result<()>,
    ) -> Result<Finished> {
        self.announce(command);
        Process::run(command, &self.dir, watch)
    }

    fn announce(&self, command: &Command) {
        if self.verbose {
            eprintln!("{command:?}");
        }
    }
}

/// This program, to run one of its hidden subcommands as a process of its own.
pub fn helper(subcommand: &str) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["helper", subcommand]);
    Ok(command)
}

/// A command, run by a program such as `taskset` that takes its own options first.
pub fn under(program: &str, options: &[String], command: &Command) -> Command {
    let mut outer = Command::new(program);
    outer.args(options).arg(command.get_program()).args(command.get_args());
    outer.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer
}

/// A command that runs on these cores only.
pub fn pinned(command: &Command, cores: &[u32]) -> Command {
    let cores: Vec<_> = cores.iter().map(u32::to_string).collect();
    under("taskset", &["-c".into(), cores.join(",")], command)
}

/// Every wait goes through here, so that a signal unwinds the run and ends its processes.
pub fn pause(duration: Duration) -> Result<()> {
    std::thread::sleep(duration);
    ensure!(!INTERRUPTED.load(Ordering::Relaxed), "interrupted");
    Ok(())
}

pub fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn write(path: &Path, text: &str) -> Result<()> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and(fs::write(path, text));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// The processor, and how many of its cores this process may use.
pub fn hardware() -> String {
    let model = process::field("/proc/cpuinfo", "model name");
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    format!("{}, {cores} cores", model.as_deref().unwrap_or(env::consts::ARCH))
}

/// The numbers of the cores that this process may use.
pub fn cores() -> Result<Vec<u32>> {
    let mut cores = Vec::new();
    for range in process::field("/proc/self/status", "Cpus_allowed_list")?.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cores.extend(first.parse::<u32>()?..=last.parse()?);
    }
    Ok(cores)
}
