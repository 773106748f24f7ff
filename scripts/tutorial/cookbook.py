#!/usr/bin/env python3
"""Checks that docs/cookbook.md shows each query of queries/cookbook, and what it prints.

Usage: cookbook.py FOLDER, which holds eywa.
"""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
QUERIES = ROOT / "queries" / "cookbook"
RECIPE = r"^```sparql\n(.*?)```\n\n```console\n\$ eywa (.*?)\n(.*?)```"


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    eywa = Path(sys.argv[1], "eywa").resolve()
    page = (ROOT / "docs" / "cookbook.md").read_text()
    unseen = {file.name for file in QUERIES.glob("*.rq")}
    for query, command, expected in re.findall(RECIPE, page, re.MULTILINE | re.DOTALL):
        arguments = command.split()
        name = arguments[1]
        unseen.discard(name)
        if (QUERIES / name).read_text() != query:
            sys.exit(f"error: the page shows another query than {name}")
        run = subprocess.run(
            [eywa, *arguments], cwd=QUERIES, capture_output=True, text=True, check=False
        )
        if (run.stdout, run.stderr) != (expected, ""):
            sys.exit(f"error: {name} prints\n{run.stderr}{run.stdout}")
    if unseen:
        sys.exit(f"error: the page lacks {', '.join(sorted(unseen))}")
    print("Each recipe prints what the page says.")


if __name__ == "__main__":
    main()
