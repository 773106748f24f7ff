#!/usr/bin/env python3
"""Types the commands of the manual's pages into a shell, and checks what they print.

Usage: run.py FOLDER [PAGE...], where FOLDER holds eywa, eywa-source and eywa-broker, and a PAGE is
a name from pages.py, such as `tutorial`. It needs Mosquitto, its clients and PostgreSQL.

The first line of a fenced block says what is done with it:

  sh                  It is typed, and must succeed. All blocks of a page share one shell.
  text                It is what the last `sh` block prints. `…` stands for any text within a line,
                      and alone on a line for any lines. While a command runs in the background,
                      the lines are waited for, and other lines may come between them.
  text figures-vary   The same, but a number stands for any number.
  LANG file=NAME      It is the whole text of that file.
  LANG part-of=NAME   Its lines are in that file, in this order.
"""

import contextlib
import os
import re
import socket
import sys
import tempfile
from pathlib import Path

from pages import PAGES, ROOT, Page, Ports
from terminal import Mismatch, Terminal

PORTS = ["1884", "5432", "7700", "7780"]

# The page's commands are changed only so that they use the given binaries, and stay on loopback.
# CI runs `cargo test` itself, and scripts/check-install.sh runs `cargo install`.
REWRITES = {
    r"cargo run --bin eywa --": "eywa",
    r"(?m)^cargo (test|install) .*\n": "",
    r"eywa serve ": "eywa serve --http 127.0.0.1:7780 ",
    r"(hub|0\.0\.0\.0):7700": "127.0.0.1:7700",
}

# What Mosquitto logs once a command that was put in the background is ready, and how many times.
READY = {
    "mosquitto -v": (" running", 1),
    "eywa serve": ("Sending SUBACK", 1),
    "mosquitto_sub": ("Sending SUBACK", 2),
}


def free_ports() -> Ports:
    with contextlib.ExitStack() as stack:
        holders = {port: stack.enter_context(socket.socket()) for port in PORTS}
        for holder in holders.values():
            holder.bind(("127.0.0.1", 0))
        return {port: holder.getsockname()[1] for port, holder in holders.items()}


def blocks(page: Page, ports: Ports) -> list[tuple[str, str, str]]:
    """The language, the option and the text of each fenced block."""
    text = (ROOT / page.path).read_text()
    for pattern, replacement in REWRITES.items():
        text = re.sub(pattern, replacement, text)
    text = re.sub(rf"\b({'|'.join(ports)})\b", lambda port: str(ports[port[0]]), text)
    return re.findall(r"(?ms)^```(\w*) ?([^\n]*)\n(.*?)^```", text)


def line_pattern(line: str, figures_vary: bool) -> str:
    if line == "…":
        return r"(?:.*\n)*?"
    pattern = ".*".join(map(re.escape, line.split("…")))
    if figures_vary:
        # A number that is aligned in a column takes the spaces before it along.
        pattern = re.sub(r"(\\ )*\d+(\\\.\d+)?", r" *[0-9.]+", pattern)
    return rf"{pattern}\n"


def expect(terminal: Terminal, start: int, shown: str, figures_vary: bool) -> None:
    """Compares what the page shows with the screen from `start` on."""
    lines = [line_pattern(line, figures_vary) for line in shown.splitlines()]
    if terminal.has_jobs:
        pattern = "(?m)^" + r"(?:.*\n)*?".join(lines)
        terminal.wait(
            f"\n{shown}", lambda: re.search(pattern, terminal.screen()[start:])
        )
    elif not re.fullmatch("".join(lines), terminal.screen()[start:]):
        raise Mismatch(f"the last command did not print\n{shown}")


def compare_with_file(folder: Path, option: str, shown: str) -> None:
    kind, name = option.split("=")
    text = (folder / name).read_text()
    if kind == "file":
        agrees = text == shown
    else:
        # `in` uses up the iterator, so each line is looked for after the one before.
        remaining = map(str.strip, text.splitlines())
        agrees = all(line.strip() in remaining for line in shown.splitlines())
    if not agrees:
        raise Mismatch(f"{name} differs from\n{shown}")


def wait_until_ready(terminal: Terminal, commands: str) -> None:
    log = terminal.folder / "mosquitto.log"
    for start, (words, times) in READY.items():
        if commands.startswith(start):
            break
    else:
        return
    terminal.wait(words, lambda: log.exists() and log.read_text().count(words) >= times)


def follow(page: Page, ports: Ports, terminal: Terminal) -> None:
    steps = blocks(page, ports)
    if not steps:
        raise Mismatch("the page has nothing to run")
    # The page's promise is checked while its programs still run.
    stop = steps.pop()[2] if steps[-1][2].startswith("kill ") else None
    terminal.type(page.setup)
    start = 0
    for language, option, text in steps:
        if language == "sh" and not option:
            start = len(terminal.screen())
            terminal.type(text)
            wait_until_ready(terminal, text)
        elif language == "text" and option in ("", "figures-vary"):
            expect(terminal, start, text, figures_vary=bool(option))
        elif option.startswith(("file=", "part-of=")):
            compare_with_file(terminal.folder, option, text)
        elif option:
            raise Mismatch(f"a block has the unknown option `{option}`")
    if page.check:
        page.check(terminal)
    if stop:
        terminal.type(f"{stop}wait\n")


def passes(page: Page, binaries: Path) -> bool:
    ports = free_ports()
    env = {
        **os.environ,
        "PATH": f"{binaries}:{os.environ['PATH']}:/usr/sbin",
        "EYWA_SERVICE": f"http://127.0.0.1:{ports['7780']}",
    }
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        page.server(ports),
    ):
        folder = ROOT / page.folder if page.folder else Path(scratch, "empty")
        folder.mkdir(exist_ok=True)
        with contextlib.closing(Terminal(folder, Path(scratch), env)) as terminal:
            try:
                follow(page, ports, terminal)
            except Mismatch as mismatch:
                print(
                    f"{terminal.screen()}\nerror: {page.path}: {mismatch}",
                    file=sys.stderr,
                )
                return False
    print(f"ok: {page.path}", flush=True)
    return True


def main() -> None:
    pages = {Path(page.path).stem: page for page in PAGES}
    names = sys.argv[2:] or list(pages)
    if len(sys.argv) < 2 or not set(names) <= set(pages):
        sys.exit(__doc__)
    outcomes = [passes(pages[name], Path(sys.argv[1]).resolve()) for name in names]
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()
