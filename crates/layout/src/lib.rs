//! Has the linker put the functions that a program usually runs side by side.
//!
//! Linux maps a program's code in blocks of 64 KiB or more. A node runs a fifth of its code, but in
//! the compiler's order that fifth touches three blocks in four, and they are most of its memory.
//! The order changes nothing else, so a list that is out of date only costs memory.
//! `record.py`, beside this crate's manifest, writes the lists.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const LIST: &str = "hot-functions.txt";
/// Which of these functions run depends on timing, so no recording has them all.
const LIKELY: [&str; 9] = [
    "*eywa_link*",
    "*eywa_net*",
    "*omq_tokio*",
    "*fanring*",
    "_ZN5tokio*",
    "*parking_lot*",
    "*3std3sys4sync*",
    "*3std6thread*",
    "*4core3fmt*",
];
/// Shrinks the table of relocations, which the loader reads whole. It needs glibc 2.36.
const PACK: &str = "-Wl,-z,pack-relative-relocs";

/// For the build script of a package that has a list. Only release builds for Linux are affected.
pub fn order_code() -> io::Result<()> {
    if setting("PROFILE") != "release" || setting("CARGO_CFG_TARGET_OS") != "linux" {
        println!("cargo::rerun-if-changed=build.rs");
        return Ok(());
    }
    println!("cargo::rerun-if-changed={LIST}");
    let folder = PathBuf::from(setting("OUT_DIR"));
    let path = folder.join("layout.ld");
    fs::write(&path, script(&fs::read_to_string(LIST)?))?;
    let order = format!("-T{}", path.display());
    // Where nothing links without Cargo, as under `-Zbuild-std`, a failure says nothing.
    if probe(&folder, Some(&order))?.is_some() || probe(&folder, None)?.is_none() {
        println!("cargo::rustc-link-arg-bins={order}");
    } else {
        println!("cargo::warning=this linker refuses the layout, so the program needs more memory");
    }
    let runs = |program| Command::new(program).output().is_ok_and(|run| run.status.success());
    if setting("HOST") == setting("TARGET") && probe(&folder, Some(PACK))?.is_some_and(runs) {
        println!("cargo::rustc-link-arg-bins={PACK}");
    }
    Ok(())
}

fn setting(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// A symbol ends in a hash, which tells the copies of a generic function apart, but which changes
/// with the compiler and the features. So the listed copies come first, and then any of that name.
fn script(list: &str) -> String {
    let symbols = || list.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let names = symbols().filter_map(|symbol| Some(format!("{}17h*", without_hash(symbol)?)));
    let mut script = String::from("SECTIONS {\n.text.hot : {\n*crt*.o(.text)\n");
    let mut seen = HashSet::new();
    for pattern in symbols().map(str::to_owned).chain(names).chain(LIKELY.map(str::to_owned)) {
        if seen.insert(pattern.clone()) {
            script += &format!("*(.text.{pattern} .text.unlikely.{pattern})\n");
        }
    }
    script + "}\n} INSERT BEFORE .text;\n"
}

fn without_hash(symbol: &str) -> Option<&str> {
    let (name, hash) = symbol.strip_prefix("_ZN").and(symbol.rsplit_once("17h"))?;
    (hash.find('E') == Some(16)).then_some(name)
}

/// An empty program, if it links as Cargo would link it. `gold` and `mold` refuse the script.
fn probe(folder: &Path, argument: Option<&str>) -> io::Result<Option<PathBuf>> {
    let (source, program) = (folder.join("probe.rs"), folder.join("probe"));
    fs::write(&source, "fn main() {}")?;
    let flags = setting("CARGO_ENCODED_RUSTFLAGS");
    let compiled = Command::new(setting("RUSTC"))
        .args([source.as_os_str(), "-o".as_ref(), program.as_os_str()])
        .args(["--target", &setting("TARGET")])
        .args(flags.split_terminator('\x1f'))
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(argument.map(|argument| format!("-Clink-arg={argument}")))
        .output()?;
    Ok(compiled.status.success().then_some(program))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_listed_copies_come_first_and_then_each_name_once() {
        let list = "# A remark\n_ZN1a1f17h0123456789abcdefE\nmain\n_ZN1a1f17hfedcba9876543210E.7\n";
        let script = super::script(list);
        assert_eq!(script.matches("*(.text._ZN1a1f17h* ").count(), 1);
        let patterns = script.lines().filter_map(|line| line.strip_prefix("*(.text."));
        assert_eq!(
            patterns.filter_map(|rest| rest.split(' ').next()).take(4).collect::<Vec<_>>(),
            ["_ZN1a1f17h0123456789abcdefE", "main", "_ZN1a1f17hfedcba9876543210E.7", "_ZN1a1f17h*"]
        );
    }
}
