//! `eywa init` and `eywa keygen`: the files that a new node needs.

use crate::screen::{self, Outcome};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Init {
    /// A CSV, JSON or JSON Lines file with some rows
    sample: PathBuf,
    /// Where to write the files
    #[arg(long, default_value = ".")]
    folder: PathBuf,
}

impl Init {
    pub fn run(self) -> Outcome {
        let files = eywa_input::init(&self.sample, &self.folder)?;
        let shown = |path: &PathBuf| path.strip_prefix(".").unwrap_or(path).display().to_string();
        let files: Vec<_> = files.iter().map(shown).collect();
        let mut text = format!("Wrote {}.\n", files.join(", "));
        if let [node, _mapping, query] = &*files {
            text += &format!("Try:\n\n  eywa run {} --node {}\n", quoted(query), quoted(node));
        }
        screen::print(text)
    }
}

#[derive(clap::Args)]
pub struct Keygen {
    /// The key file to make. It is never overwritten
    file: PathBuf,
    /// Print the public key of a file that exists, and make none
    #[arg(long)]
    show: bool,
}

impl Keygen {
    pub fn run(self) -> Outcome {
        let key =
            if self.show { eywa_net::public_key(&self.file) } else { eywa_net::keygen(&self.file) };
        screen::print(format!("{}\n", key?))
    }
}

/// A path as one word for a shell.
pub fn quoted(path: &str) -> String {
    match path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        true => path.to_owned(),
        false => format!("'{}'", path.replace('\'', r"'\''")),
    }
}
