#!/usr/bin/env python3
"""Runs one broker with many sources and clients on loopback, and prints their resident memory.

It fails if a node ends, a client stops reporting, or memory grows in the second half.
"""

import argparse
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import city
from hosts import Process, end

SAMPLES = 10
ALLOWED_GROWTH = 1.05


def query(streams: range) -> str:
    windows = (
        f"FROM NAMED WINDOW :w{n} ON ex:s{n} [RANGE 10s STEP 5s]\n" for n in streams
    )
    patterns = (f"{{ WINDOW :w{n} {{ ?r ex:watts ?watts }} }}" for n in streams)
    body = "\nUNION ".join(patterns)
    return f"{city.PREFIX}SELECT (SUM(?watts) AS ?sum)\n{''.join(windows)}WHERE {{ {body} }}"


def megabytes(process: Process) -> float:
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def cpu_seconds(process: Process) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def start(
    stack: ExitStack, binaries: Path, folder: Path, sources: int, clients: int
) -> dict[str, list[Process]]:
    def node(output: str, program: str, *arguments: str) -> Process:
        with (folder / output).open("ab") as file:
            process = subprocess.Popen(
                [binaries / program, *arguments], cwd=folder, stdout=file
            )
        stack.callback(end, process)
        return process

    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    city.write_shared(folder)
    (folder / "rows.csv").write_text(city.HEADER + city.rows(0, range(60)))
    for n in range(sources):
        played = 'file = "rows.csv"\nspeed = 1\nloop = true'
        (folder / f"{n}.toml").write_text(city.stream(f"s{n}", played))
    for n in range(clients):
        (folder / f"{n}.rq").write_text(query(range(n, sources, clients)))
    broker = f"--broker={address}"
    return {
        "broker": [node(os.devnull, "eywa-broker", f"--listen={address}")],
        "source": [
            node(os.devnull, "eywa-source", f"{n}.toml", broker) for n in range(sources)
        ],
        "client": [
            node(f"{n}.jsonl", "eywa", "run", f"{n}.rq", broker, "--wait=2m")
            for n in range(clients)
        ],
    }


def watch(nodes: dict[str, list[Process]], folder: Path, minutes: float) -> str | None:
    """Gives what went wrong, if anything did."""
    print("minute", *(f"{kind} MB (mean, most)" for kind in nodes), sep="\t")
    means: dict[str, list[float]] = {kind: [] for kind in nodes}
    sizes = dict.fromkeys(folder.glob("*.jsonl"), 0)
    for sample in range(1, SAMPLES + 1):
        time.sleep(minutes * 60 / SAMPLES)
        cells = []
        for kind, processes in nodes.items():
            if any(process.poll() is not None for process in processes):
                return f"a {kind} ended"
            resident = [megabytes(process) for process in processes]
            means[kind].append(statistics.mean(resident))
            cells.append(f"{means[kind][-1]:.2f}, {max(resident):.2f}")
        print(f"{minutes * sample / SAMPLES:g}", *cells, sep="\t", flush=True)
        before, sizes = sizes, {path: path.stat().st_size for path in sizes}
        if any(sizes[path] == before[path] for path in sizes):
            return "a client has stopped reporting"
    for kind, processes in nodes.items():
        share = statistics.mean(map(cpu_seconds, processes)) / (minutes * 60)
        print(f"a {kind} took {share:.2%} of a core")
    grown = [
        kind
        for kind, mb in means.items()
        if mb[-1] > mb[SAMPLES // 2 - 1] * ALLOWED_GROWTH
    ]
    return f"memory grows: {', '.join(grown)}" if grown else None


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "binaries", type=Path, help="the folder with the three programs"
    )
    parser.add_argument("--sources", type=int, default=200)
    parser.add_argument("--clients", type=int, default=20)
    parser.add_argument("--minutes", type=float, default=20, help="3 or more")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="eywa-soak-"))
        )
        nodes = start(
            stack, options.binaries.resolve(), folder, options.sources, options.clients
        )
        return watch(nodes, folder, options.minutes)


if __name__ == "__main__":
    sys.exit(main())
