#!/usr/bin/env python3
"""Writes the lists of the functions that a source and a client usually run.

    crates/layout/record.py target/release            writes them; then build again
    crates/layout/record.py target/release --check    fails if the programs' layout is out of date

It plays a few small scenes under Valgrind, which tells each function that ran. Functions that the
same scenes use are listed together, so a node touches little of what only other kinds of node need.
"""

import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

HERE = Path(__file__).resolve().parent
LISTS = {"eywa-source": "source", "eywa": "client"}
# Which functions run depends a little on timing. One in a hundred already costs a megabyte or two.
MOST_STRAYS = 0.005
CALLGRIND = [
    "valgrind",
    "--quiet",
    "--tool=callgrind",
    "--demangle=no",
    "--fair-sched=yes",
    "--compress-strings=no",
    "--separate-recs=1",
]
HEADER = "time,meter,state,watts,rating\n"
PLAYED = 'file = "rows.csv"\nevery = "1s"\nspeed = 1000.0\nloop = true'
RECORDED = 'file = "rows.csv"\ntime = "time"'
UNSORTED = RECORDED.replace("rows", "reversed")
GRAPH = '[[graph]]\niri = "rooms"\nfile = "rooms.ttl"\ndefault = true\n'


@dataclass(frozen=True)
class Scene:
    # The keys of each stream's input.
    rows: str
    queries: str
    output: str
    graph: bool = False
    keys: bool = False
    metrics: bool = False
    embedded: bool = False


SCENES = [
    Scene(RECORDED, "pairs.rq", "csv"),
    Scene(PLAYED, "pairs.rq", "json", metrics=True),
    Scene(UNSORTED, "pairs.rq", "jsonl"),
    Scene(PLAYED, "rooms.rq", "table", graph=True, keys=True),
    Scene(PLAYED, "pairs.rq pairs.rq rooms.rq rooms.rq", "json", graph=True),
    Scene("http = {{ listen = {port} }}", "mean.json", "jsonl"),
    Scene(RECORDED, "rooms.rq", "jsonl", graph=True, embedded=True),
]


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        probes = (socket.create_server(("127.0.0.1", 0)) for _ in range(count))
        return [stack.enter_context(probe).getsockname()[1] for probe in probes]


def rows(numbers: range) -> str:
    def row(n: int) -> str:
        time = datetime.fromtimestamp(1_700_000_000 + n / 10, UTC)
        return f"{time:%FT%T.%f},{n % 3},on,{n * 37 % 900 / 4},{n % 7 * 100}\n"

    return HEADER + "".join(map(row, numbers))


def stream(side: str, source: str) -> str:
    return f"""[[stream]]
iri = "http://example.org/grid#{side}"
{source}
mapping = "meter.ttl"
labels = {{ side = "{side}" }}
derived.load = "IF(?rating = 0, -1e0, ?watts / ?rating)"
[stream.columns]
meter = "integer"
watts = "double"
rating = "double"
"""


def fetch(port: int, path: str, body: str | None = None) -> None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    data = body.encode() if body else None
    opener.open(f"http://127.0.0.1:{port}{path}", data, timeout=60).close()


class Stage:
    """A folder in which one scene plays."""

    def __init__(self, binaries: Path, folder: Path) -> None:
        self.binaries, self.folder = binaries, folder
        shutil.copytree(HERE / "scenes", folder)
        (folder / "rows.csv").write_text(rows(range(20_000)))
        (folder / "reversed.csv").write_text(rows(range(20_000, 0, -1)))

    @contextmanager
    def running(self, program: str, *words: str) -> Iterator[subprocess.Popen[bytes]]:
        command = [str(self.binaries / program), *words]
        if program in LISTS:
            command = [*CALLGRIND, f"--callgrind-out-file={program}.ran", *command]
        with (
            (self.folder / f"{program}.out").open("w") as out,
            (self.folder / f"{program}.log").open("w") as log,
            subprocess.Popen(
                command, cwd=self.folder, stdout=out, stderr=log
            ) as process,
        ):
            try:
                yield process
            finally:
                process.terminate()

    def wait_for(self, name: str, text: str, count: int = 1) -> Iterator[None]:
        """Yields until a program's output has the text so many times."""
        deadline = time.monotonic() + 120
        while (self.folder / name).read_text().count(text) < count:
            if time.monotonic() > deadline:
                logs = (log.read_text() for log in self.folder.glob("*.log"))
                sys.exit(f"error: {name} never had {text!r}\n{''.join(logs)}")
            yield
            time.sleep(0.1)

    def key(self, name: str) -> str:
        command = [str(self.binaries / "eywa"), "keygen", name]
        return subprocess.check_output(
            command, cwd=self.folder, text=True, stderr=subprocess.DEVNULL
        ).strip()

    def play(self, scene: Scene) -> None:
        listen, metrics, north, south = free_ports(4)
        node = stream("north", scene.rows.format(port=north))
        node += stream("south", scene.rows.format(port=south)) + GRAPH * scene.graph
        address = f"127.0.0.1:{listen}"
        broker, source = ["--listen", address], ["node.toml"]
        client = ["run", *scene.queries.split(), "--format", scene.output, "--wait=60s"]
        if scene.keys:
            keys = {name: self.key(name) for name in ("broker", "source", "client")}
            (self.folder / "allow").write_text("\n".join(keys.values()))
            (self.folder / "trust").write_text(f"{keys['source']} *")
            node += f'[[access]]\nkeys = ["{keys["client"]}"]\n'
            node += 'streams = ["*"]\ngraphs = ["*"]\n'
            broker += ["--key", "broker", "--allow", "allow"]
            source += ["--key", "source"]
            client += ["--key", "client", "--trust", "trust"]
            address = f"{keys['broker']}@{address}"
        source += ["--broker", address]
        source += ["--metrics", f"127.0.0.1:{metrics}"] * scene.metrics
        client += ["--node", "node.toml"] if scene.embedded else ["--broker", address]
        (self.folder / "node.toml").write_text(node)

        with ExitStack() as stack:
            if not scene.embedded:
                stack.enter_context(self.running("eywa-broker", *broker))
                stack.enter_context(self.running("eywa-source", *source))
                list(self.wait_for("eywa-source.log", "connected to the broker"))
            process = stack.enter_context(self.running("eywa", *client))
            for _ in self.wait_for("eywa.out", "\n", 8):
                if scene.rows.startswith("http"):
                    fetch(north, "/", '{"meter": 1, "watts": 21.5, "rating": 100}')
            if scene.metrics:
                fetch(metrics, "/metrics")
            if scene.rows in (RECORDED, UNSORTED):
                process.wait(300)
            else:
                # The source has to wait for its client, beats, and then loses it.
                for order in (signal.SIGSTOP, signal.SIGCONT, signal.SIGTERM):
                    process.send_signal(order)
                    time.sleep(1.5)

    def ran(self, program: str) -> set[str]:
        path = self.folder / f"{program}.ran"
        lines = path.read_text().splitlines() if path.exists() else []
        return {line.removeprefix("fn=") for line in lines if line.startswith("fn=")}


def sections(binary: Path) -> dict[str, str]:
    """The section of each of the program's own functions."""
    table = subprocess.check_output(["objdump", "--syms", binary], text=True)
    symbols = (line.split() for line in table.splitlines() if " F .text" in line)
    return {words[-1]: words[words.index("F") + 1] for words in symbols}


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["--check"]):
        sys.exit(__doc__)
    binaries = Path(sys.argv[1]).resolve()
    ran: dict[str, list[set[str]]] = {program: [] for program in LISTS}
    with tempfile.TemporaryDirectory() as folder:
        for number, scene in enumerate(SCENES):
            stage = Stage(binaries, Path(folder) / str(number))
            stage.play(scene)
            for program, scenes in ran.items():
                scenes.append(stage.ran(program))

    for program, scenes in ran.items():
        own = sections(binaries / program)
        used = sorted(
            ([name not in scene for scene in scenes], name)
            for name in own.keys() & set().union(*scenes)
        )
        strays = sum(own[name] != ".text.hot" for _, name in used)
        print(f"{program} ran {len(used)} functions, {strays} of them out of place")
        if "--check" not in sys.argv:
            lines = ["# Written by crates/layout/record.py", *(n for _, n in used), ""]
            path = HERE.parent.parent / LISTS[program] / "hot-functions.txt"
            path.write_text("\n".join(lines))
        elif not used or strays > MOST_STRAYS * len(used):
            sys.exit(f"error: the layout is out of date\n  help: run {sys.argv[0]}")


if __name__ == "__main__":
    main()
