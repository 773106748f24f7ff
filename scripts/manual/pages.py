"""The pages whose commands are run, with what each takes for granted and what it promises."""

import contextlib
import json
import os
import re
import subprocess
import tempfile
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from terminal import Mismatch, Terminal

ROOT = Path(__file__).resolve().parents[2]

# The free port that stands in for each port of the manual.
Ports = dict[str, int]

# PostgreSQL refuses to run as root.
NOBODY = 65534

SAMPLE = """cat > readings.csv <<END
time,room,temp
2024-05-01T10:00:00Z,lab,21.5
2024-05-01T10:00:00Z,hall,18.0
2024-05-01T10:00:05Z,lab,22.5
END
"""


@dataclass(frozen=True)
class Page:
    path: str
    # Where its commands run, if that is in the repository and not an empty folder.
    folder: str | None = None
    # Commands that make the files which the reader is expected to have.
    setup: str = ""
    # A server that the reader is expected to have.
    server: Callable[[Ports], AbstractContextManager[object]] = contextlib.nullcontext
    # Checks a promise of its prose, before the page stops its programs.
    check: Callable[[Terminal], None] | None = None


@contextlib.contextmanager
def postgres(ports: Ports) -> Iterator[None]:
    """A server with the database and the user that the Zigbee how-to asks for."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    port = str(ports["5432"])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        Path(folder, "password").write_text("secret")

        def run(program: str, *arguments: str) -> None:
            subprocess.run(
                [programs / program, *arguments],
                check=True,
                cwd=folder,
                env={**os.environ, "PGPASSWORD": "secret"},
                stdout=subprocess.DEVNULL,
                user=NOBODY if os.geteuid() == 0 else None,
            )

        login = ["-U", "home", "-A", "scram-sha-256", "--pwfile=password"]
        run("initdb", "-D", "data", "--no-sync", "--no-locale", *login)
        options = f"-h 127.0.0.1 -p {port} -k {folder}"
        run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)
        try:
            run("createdb", "-h", "127.0.0.1", "-p", port, "-U", "home", "home")
            yield
        finally:
            run("pg_ctl", "stop", "-D", "data", "-m", "immediate")


def last_report(terminal: Terminal, query: str) -> Any:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{terminal.env['EYWA_SERVICE']}/api/queries/{query}") as answer:
        return json.load(answer)["last_report"]


def both_runs_agree(terminal: Terminal) -> None:
    reports = re.findall(r'(?m)^\{"time".*"bindings".*', terminal.screen())
    if len(reports) != 2 or reports[0] != reports[1]:
        raise Mismatch("one process and the network did not give the same one report")


def alert_is_raised_once(terminal: Terminal) -> None:
    # A report that is made after the last reading shows that no more alerts are on their way.
    later = last_report(terminal, "averages") + 1
    terminal.wait("a later report", lambda: last_report(terminal, "averages") >= later)
    alerts = terminal.screen().count('"query":"hot"')
    if alerts != 2 or last_report(terminal, "hot") != 2:
        raise Mismatch("the alert was not raised once and cleared once")


def fan_gets_no_other_command(terminal: Terminal) -> None:
    states = re.findall(r'(?m)^zigbee2mqtt/.*"(ON|OFF)"', terminal.screen())
    if states != ["ON", "OFF", "ON"]:
        raise Mismatch(f"the fan was told {states}")


def every_recipe_is_shown(terminal: Terminal) -> None:
    page = (ROOT / "docs/cookbook.md").read_text()
    for query in terminal.folder.glob("*.rq"):
        if f"file={query.name}\n" not in page:
            raise Mismatch(f"the page lacks {query.name}")


PAGES = [
    Page("README.md", setup=SAMPLE, check=both_runs_agree),
    Page("docs/tutorial.md", check=alert_is_raised_once),
    Page("docs/life-of-a-query.md"),
    Page("docs/cookbook.md", folder="queries/cookbook", check=every_recipe_is_shown),
    Page("docs/zigbee.md", server=postgres, check=fan_gets_no_other_command),
    Page("docs/two-makes.md", folder="."),
    Page("docs/deployment.md", setup=f"{SAMPLE}eywa init readings.csv\n"),
    Page("docs/extending.md", folder="."),
]
