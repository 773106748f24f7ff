#!/usr/bin/env python3
"""Types the commands of docs/tutorial.md into one shell, and checks what they print.

Each `sh` block is run, and each line of a `text` block is waited for. Only the two ports are
changed, to free ones. Usage: run.py FOLDER, which holds eywa. It needs Mosquitto and its clients.
"""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

PAGE = Path(__file__).resolve().parents[2] / "docs" / "tutorial.md"
PATIENCE_SECONDS = 90

# What Mosquitto logs once a command that was put in the background is ready, and how many times.
READY = {
    "mosquitto -v": (" running", 1),
    "eywa serve": ("Sending SUBACK", 1),
    "mosquitto_sub": ("Sending SUBACK", 2),
}


def free_ports(*usual: str) -> dict[str, int]:
    """A free port in the place of each usual one."""
    with contextlib.ExitStack() as stack:
        holders = {port: stack.enter_context(socket.socket()) for port in usual}
        for holder in holders.values():
            holder.bind(("127.0.0.1", 0))
        return {port: holder.getsockname()[1] for port, holder in holders.items()}


class Terminal:
    """A shell in an empty folder, which stops at the first command that fails."""

    def __init__(self, folder: Path, binaries: Path, url: str) -> None:
        self.folder = folder
        self.url = url
        self.typed = 0
        path = f"{binaries}:{os.environ['PATH']}:/usr/sbin"
        with (folder / "screen").open("ab") as screen:
            self.shell = subprocess.Popen(
                ["bash", "-e"],
                stdin=subprocess.PIPE,
                stdout=screen,
                stderr=screen,
                cwd=folder,
                env={**os.environ, "PATH": path, "EYWA_SERVICE": url},
                start_new_session=True,
            )

    def read(self, name: str = "screen") -> str:
        file = self.folder / name
        return file.read_text(errors="replace") if file.exists() else ""

    def wait(self, what: str, holds: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not holds():
            if self.shell.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{self.read()}\nerror: the tutorial did not come to: {what}")
            time.sleep(0.05)

    def type(self, commands: str) -> None:
        assert self.shell.stdin
        self.typed += 1
        done = self.folder / f"done-{self.typed}"
        self.shell.stdin.write(f"{commands}touch {done.name}\n".encode())
        self.shell.stdin.flush()
        self.wait(f"the end of {commands}", done.exists)
        for start, (words, times) in READY.items():
            if commands.startswith(start):
                self.expect_log(words, times)

    def expect_log(self, words: str, times: int) -> None:
        self.wait(words, lambda: self.read("mosquitto.log").count(words) >= times)

    def expect(self, line: str) -> None:
        pattern = "^" + ".*".join(map(re.escape, line.split("…"))) + "$"
        self.wait(line, lambda: re.search(pattern, self.read(), re.MULTILINE))

    def query(self, name: str) -> Any:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{self.url}/api/queries/{name}") as answer:
            return json.load(answer)

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.shell.pid, signal.SIGKILL)
        self.shell.wait()


def check_alerts(terminal: Terminal) -> None:
    """A report that is made after the last reading shows that no more alerts are on their way."""
    later = terminal.query("averages")["last_report"] + 1
    terminal.wait(
        "a later report", lambda: terminal.query("averages")["last_report"] >= later
    )
    alerts = [
        json.loads(line)
        for line in terminal.read().splitlines()
        if '"query":"hot"' in line
    ]
    attic = [{"sensor": "eywa://local/sensor/attic"}]
    seen = [(alert["bindings"], alert.get("removed", [])) for alert in alerts]
    if seen != [(attic, []), ([], attic)] or terminal.query("hot")["last_report"] != 2:
        sys.exit(f"error: the alert was not raised once and cleared once: {alerts}")


def follow(
    path: Path, binaries: Path, ports: dict[str, int], check: Callable[[Terminal], None]
) -> None:
    """Goes through a page, and calls `check` before its last block, which stops everything."""
    page = path.read_text().replace(
        "eywa serve --node", "eywa serve --http 127.0.0.1:7780 --node"
    )
    page = re.sub("|".join(ports), lambda port: str(ports[port[0]]), page)
    *steps, (_, stop) = re.findall(
        r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL
    )
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        terminal = Terminal(
            Path(folder), binaries.resolve(), f"http://127.0.0.1:{ports['7780']}"
        )
        with contextlib.closing(terminal):
            for language, block in steps:
                if language == "sh":
                    terminal.type(block)
                else:
                    for line in block.splitlines():
                        terminal.expect(line)
            check(terminal)
            terminal.type(f"{stop}wait\n")
            print(terminal.read())


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    follow(PAGE, Path(sys.argv[1]), free_ports("1884", "7780"), check_alerts)
    print("The alert was raised once and cleared once.")


if __name__ == "__main__":
    main()
