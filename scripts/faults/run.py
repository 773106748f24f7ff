#!/usr/bin/env python3
"""Runs queries under seeded kills, restarts and partitions, and checks every answer.

Needs root, for network namespaces, and iproute2, nftables, vde-switch, vde-wirefilter and Mosquitto.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from hosts import Hosts
from trial import CLIENT, Trial


def passes(binaries: Path, has_workers: bool, seed: int) -> bool:
    folder = Path(tempfile.mkdtemp(prefix=f"eywa-faults-{seed}-"))
    with Hosts(f"eywa-{os.getpid()}-{seed}", folder) as hosts:
        trial = Trial(binaries, hosts, seed, has_workers)
        try:
            count = trial.run()
        except (OSError, RuntimeError, subprocess.SubprocessError) as error:
            print(
                f"seed {seed} FAILED ({trial}): {error}\n  logs: {folder}", flush=True
            )
            return False
    log = (folder / f"{CLIENT}.log").read_text()
    breaks = log.count("unreachable") + log.count("lost the worker")
    print(f"seed {seed} ok ({trial}): {breaks} breaks, {count} solutions", flush=True)
    shutil.rmtree(folder)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "binaries", type=Path, help="the folder with the three programs"
    )
    parser.add_argument(
        "--seeds", type=int, default=4, help="how many schedules to run"
    )
    parser.add_argument(
        "--first",
        type=int,
        default=0,
        help="the first seed; any four in a row run every kind of input",
    )
    parser.add_argument("--jobs", type=int, default=4, help="how many to run at once")
    parser.add_argument(
        "--workers", action="store_true", help="run each query on two or three workers"
    )
    options = parser.parse_args()
    missing = [
        tool
        for tool in ("ip", "nft", "vde_switch", "wirefilter")
        if not shutil.which(tool)
    ]
    if missing or os.geteuid() != 0:
        parser.error(
            "run it as root, with iproute2, nftables, vde-switch and vde-wirefilter"
        )
    seeds = range(options.first, options.first + options.seeds)
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = sum(
            pool.map(
                partial(passes, options.binaries.resolve(), options.workers), seeds
            )
        )
    print(f"{passed} of {len(seeds)} schedules gave the right answers")
    return passed != len(seeds)


if __name__ == "__main__":
    sys.exit(main())
