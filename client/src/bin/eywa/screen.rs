//! Standard output, standard error and the exit status.

use eywa::Diagnostic;
use eywa_format::printable;
use indicatif::{MultiProgress, ProgressDrawTarget};
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::LazyLock;

pub const BOLD: &str = "\x1b[1m";
pub const PLAIN: &str = "\x1b[0m";

/// Progress bars step aside whenever anything else is written.
pub static BARS: LazyLock<MultiProgress> =
    LazyLock::new(|| MultiProgress::with_draw_target(ProgressDrawTarget::stderr()));

pub type CommandResult<T = ()> = Result<T, Stop>;

/// Why a command ended early.
pub enum Stop {
    Error(Diagnostic),
    /// It failed, and has said why.
    Reported,
    /// Nobody reads its output any more, which is no failure.
    Closed,
}

impl From<Diagnostic> for Stop {
    fn from(error: Diagnostic) -> Self {
        Self::Error(error)
    }
}

/// An error in writing to standard output.
impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::Closed,
            _ => Diagnostic::new(format!("cannot write the output: {error}")).into(),
        }
    }
}

pub fn exit(outcome: CommandResult) -> ExitCode {
    match outcome {
        Ok(()) | Err(Stop::Closed) => ExitCode::SUCCESS,
        Err(Stop::Reported) => ExitCode::FAILURE,
        Err(Stop::Error(problem)) => {
            error(problem);
            ExitCode::FAILURE
        }
    }
}

/// Standard output, for reports.
pub struct Out;

impl Write for Out {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stdout().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// Whether standard output takes escape codes.
pub fn is_styled() -> bool {
    anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never
}

/// Writes to standard output, with escape codes only where it takes them.
pub fn print(text: impl Display) -> CommandResult {
    Ok(write!(anstream::stdout(), "{text}")?)
}

pub fn error(problem: impl Display) {
    tell("\x1b[1;31merror", problem);
}

pub fn warning(problem: impl Display) {
    tell("\x1b[1;33mwarning", problem);
}

pub fn note(notice: impl Display) {
    tell("\x1b[1mnote", notice);
}

/// Text from a source or a file, with its lines kept and all other control characters escaped.
pub fn harmless(text: impl Display) -> String {
    text.to_string().split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

fn tell(kind: &str, text: impl Display) {
    let line = format!("{kind}:{PLAIN} {}\n", harmless(text));
    // With standard error closed there is nobody to tell.
    let _ = BARS.suspend(|| anstream::stderr().write_all(line.as_bytes()));
}

/// Sends the libraries' warnings to standard error, and for a `daemon` their news too.
pub fn start_log(daemon: bool) {
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false);
    if daemon {
        log.with_max_level(tracing::Level::INFO).init();
    } else {
        log.with_max_level(tracing::Level::WARN).without_time().init();
    }
}
