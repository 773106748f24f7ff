#!/usr/bin/env python3
"""Types the commands of docs/zigbee.md into one shell, as run.py does those of the tutorial.

Usage: zigbee.py FOLDER, which holds eywa. It needs Mosquitto, its clients and PostgreSQL.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from run import PAGE, Terminal, follow, free_ports

# PostgreSQL refuses to run as root.
NOBODY = 65534


@contextlib.contextmanager
def postgres(port: int) -> Iterator[None]:
    """A server with the database and the user that the page asks for."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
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
            run("createdb", "-h", "127.0.0.1", "-p", str(port), "-U", "home", "home")
            yield
        finally:
            run("pg_ctl", "stop", "-D", "data", "-m", "immediate")


def check_commands(terminal: Terminal) -> None:
    def states() -> list[str]:
        return re.findall(r'^zigbee2mqtt/.*"(ON|OFF)"', terminal.read(), re.MULTILINE)

    terminal.wait("a third command", lambda: len(states()) >= 3)
    if states() != ["ON", "OFF", "ON"]:
        sys.exit(f"error: the fan was told {states()}")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    ports = free_ports("1884", "7780", "5432")
    with postgres(ports["5432"]):
        follow(PAGE.with_name("zigbee.md"), Path(sys.argv[1]), ports, check_commands)
    print("The fan followed the humidity, and the table has its mean.")


if __name__ == "__main__":
    main()
