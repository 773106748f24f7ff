#!/usr/bin/env python3
"""Runs the commands of docs/two-makes.md, and checks that they print the lines that it shows.

Usage: page.py FOLDER, which holds eywa.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def main() -> None:
    page = (ROOT / "docs" / "two-makes.md").read_text()
    env = {**os.environ, "PATH": f"{Path(sys.argv[1]).resolve()}:{os.environ['PATH']}"}
    steps = re.findall(r"```sh\n(.*?)```\n\n```text\n(.*?)```", page, re.DOTALL)
    if not steps or len(steps) != page.count("```sh"):
        sys.exit("error: each command of the page needs its output after it")
    for command, shown in steps:
        printed = subprocess.check_output(
            ["bash", "-ec", command], cwd=ROOT, env=env, text=True, timeout=60
        )
        for line in shown.splitlines():
            if line not in printed:
                sys.exit(f"{printed}\nerror: {command.strip()} did not print: {line}")
    print(f"{len(steps)} commands print what the page shows")


if __name__ == "__main__":
    main()
