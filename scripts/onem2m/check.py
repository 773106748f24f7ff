#!/usr/bin/env python3
"""Checks Eywa's oneM2M input against real ACME servers.

Usage: check.py BINARIES [CASE...]

BINARIES is the folder of eywa, eywa-source and eywa-broker. The Python that runs this needs the
packages of requirements.txt. All runs in a new network namespace that has only loopback.
"""

import os
import shutil
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import life
import losses
import paper
import secure
from deployment import Deployment

CASES: dict[str, Callable[[Deployment], Iterator[str]]] = {
    "life": life.check,
    "losses": losses.check,
    "secure": secure.check,
    "cloud": lambda deployment: paper.check(deployment, has_edge=False),
    "edge": lambda deployment: paper.check(deployment, has_edge=True),
}
INSIDE = "EYWA_ONEM2M_NAMESPACE"


def passes(binaries: Path, case: str) -> bool:
    folder = Path(tempfile.mkdtemp(prefix=f"eywa-onem2m-{case}-"))
    try:
        with Deployment(
            binaries, folder, 8000 + 10 * list(CASES).index(case)
        ) as deployment:
            for shown in CASES[case](deployment):
                print(f"ok: {case}: {shown}", flush=True)
    except (AssertionError, OSError):
        logs = (
            f"--- {log.name}\n{log.read_text()[-2000:]}"
            for log in sorted(folder.glob("*.log"))
        )
        print(
            f"FAILED: {case}, in {folder}",
            traceback.format_exc(),
            *logs,
            sep="\n",
            flush=True,
        )
        return False
    shutil.rmtree(folder)
    return True


def main() -> int:
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(CASES):
        print(__doc__, f"The cases are {', '.join(CASES)}.", file=sys.stderr)
        return 2
    if INSIDE not in os.environ:
        inside = [
            "sh",
            "-c",
            'ip link set lo up && exec "$@"',
            "sh",
            sys.executable,
            *sys.argv,
        ]
        command = ["unshare", "--map-root-user", "--net", *inside]
        os.execvpe(command[0], command, os.environ | {INSIDE: "1"})
    binaries, cases = Path(sys.argv[1]).resolve(), sys.argv[2:] or list(CASES)
    with ThreadPoolExecutor(len(cases)) as pool:
        return (
            0 if all(list(pool.map(lambda case: passes(binaries, case), cases))) else 1
        )


if __name__ == "__main__":
    sys.exit(main())
