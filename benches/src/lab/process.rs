//! A child process, and what Linux tells of its CPU time and memory.

use super::{pause, read};
use anyhow::{Context, Result, bail, ensure};
use std::fs::File;
use std::io::{self, BufReader, Seek};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;
use wait4::Wait4;

const POLL: Duration = Duration::from_millis(4);
/// Linux counts the times in `/proc` in hundredths of a second.
const TICKS_A_SECOND: f64 = 100.0;

/// Runs until it is dropped.
pub struct Process {
    name: String,
    child: Child,
    log: NamedTempFile,
    reaped: bool,
}

/// What a process took from its start to its end, in seconds and bytes.
pub struct Finished {
    pub cpu: f64,
    pub wall: f64,
    pub peak: f64,
    output: File,
}

impl Process {
    pub(super) fn start(command: &mut Command, dir: &Path) -> Result<Self> {
        Self::spawn(command.stdout(Stdio::piped()), dir)
    }

    pub(super) fn run(
        command: &mut Command,
        dir: &Path,
        mut watch: impl FnMut(&Self) -> Result<()>,
    ) -> Result<Finished> {
        let (output, began) = (tempfile::tempfile_in(dir)?, Instant::now());
        let mut process = Self::spawn(command.stdout(output.try_clone()?), dir)?;
        // The peak that `wait4` gives is never below the parent's, so it is read from `/proc`.
        let mut peak = 0.0;
        let (status, cpu) = process.wait(|process| {
            peak = process.peak().unwrap_or(peak);
            watch(process)
        })?;
        let wall = began.elapsed().as_secs_f64();
        ensure!(status.success(), process.failure(status));
        Ok(Finished { cpu, wall, peak, output })
    }

    fn spawn(command: &mut Command, dir: &Path) -> Result<Self> {
        let name = command.get_program().display().to_string();
        let log = NamedTempFile::new_in(dir)?;
        let spawned = command.stdin(Stdio::null()).stderr(log.reopen()?).spawn();
        let child = spawned.with_context(|| format!("cannot start {name}"))?;
        Ok(Self { name, child, log, reaped: false })
    }

    pub fn output(&mut self) -> Result<BufReader<ChildStdout>> {
        let output = self.child.stdout.take().context("the output is being read already")?;
        Ok(BufReader::with_capacity(1 << 16, output))
    }

    /// Waits for a line of the log with these words, and gives what follows them.
    pub fn logged(&mut self, words: &str) -> Result<String> {
        loop {
            let log = read(self.log.path())?;
            if let Some((rest, _)) = log.split_once(words).and_then(|(_, s)| s.split_once('\n')) {
                return Ok(rest.to_owned());
            }
            self.check()?;
            pause(POLL)?;
        }
    }

    /// Fails with the process's log if it has ended.
    pub fn check(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!(self.failure(status)),
            None => Ok(()),
        }
    }

    pub fn stop(&mut self) {
        if !self.reaped {
            self.child.kill().and_then(|()| self.child.wait()).ok();
        }
    }

    /// Ends the process, and gives the CPU seconds of its whole life, more finely than `cpu`.
    pub fn end(mut self) -> Result<f64> {
        self.check()?;
        self.child.kill()?;
        Ok(self.wait(|_| Ok(()))?.1)
    }

    /// Calls `meanwhile` until the process has ended, and gives its status and its CPU seconds.
    fn wait(
        &mut self,
        mut meanwhile: impl FnMut(&Self) -> Result<()>,
    ) -> Result<(ExitStatus, f64)> {
        loop {
            if let Some(ended) = self.child.try_wait4()? {
                self.reaped = true;
                let cpu = ended.rusage.utime + ended.rusage.stime;
                return Ok((ended.status, cpu.as_secs_f64()));
            }
            meanwhile(self)?;
            pause(POLL)?;
        }
    }

    fn failure(&self, status: ExitStatus) -> String {
        let log = read(self.log.path()).unwrap_or_default();
        format!("{} ended ({status}):\n{}", self.name, log.trim_end())
    }

    /// In bytes.
    pub fn resident(&self) -> Result<f64> {
        self.memory("VmRSS")
    }

    /// The resident bytes that no file backs: heap and stacks, without the program's code.
    pub fn anonymous(&self) -> Result<f64> {
        self.memory("RssAnon")
    }

    /// The most bytes that were resident so far.
    pub fn peak(&self) -> Result<f64> {
        self.memory("VmHWM")
    }

    fn memory(&self, name: &str) -> Result<f64> {
        let size = field(&format!("/proc/{}/status", self.child.id()), name)?;
        Ok(size.trim_end_matches(" kB").parse::<f64>()? * 1024.0)
    }

    /// The bytes that it has had written to a disk so far, in whole pages.
    pub fn written(&self) -> Result<f64> {
        Ok(field(&format!("/proc/{}/io", self.child.id()), "write_bytes")?.parse()?)
    }

    pub fn descriptors(&self) -> Result<f64> {
        Ok(std::fs::read_dir(format!("/proc/{}/fd", self.child.id()))?.count() as f64)
    }

    /// The CPU seconds so far.
    pub fn cpu(&self) -> Result<f64> {
        let stat = read(format!("/proc/{}/stat", self.child.id()).as_ref())?;
        let after_name = stat.rsplit(") ").next().unwrap_or_default();
        let user_and_system = after_name.split(' ').skip(11).take(2).map(str::parse::<f64>);
        Ok(user_and_system.sum::<Result<f64, _>>()? / TICKS_A_SECOND)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Finished {
    /// Reads what the process printed, from its start.
    pub fn output(&self) -> Result<BufReader<&File>> {
        (&self.output).rewind()?;
        Ok(BufReader::with_capacity(1 << 16, &self.output))
    }

    pub fn text(&self) -> Result<String> {
        Ok(io::read_to_string(self.output()?)?)
    }
}

/// The value in a `name: value` line of a file in `/proc`.
pub(super) fn field(path: &str, name: &str) -> Result<String> {
    let text = read(path.as_ref())?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let (_, value) =
        fields.find(|(key, _)| key.trim() == name).context(format!("{path} has no {name}"))?;
    Ok(value.trim().to_owned())
}
