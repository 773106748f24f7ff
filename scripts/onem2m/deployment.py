"""An infrastructure node, a middle node and a broker, and the Eywa processes around them."""

import json
import subprocess
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from acme import Cse, wait_for

Report = tuple[datetime, dict[str, Any]]


class Process:
    """A program whose output goes to files."""

    def __init__(self, command: list[str | Path], stem: Path) -> None:
        self.output, self.log = stem.with_suffix(".out"), stem.with_suffix(".log")
        with self.output.open("w") as output, self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=output, stderr=log)

    def lines(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.output.read_text().split("\n")[:-1]]

    def reports(self, query: str | None = None) -> list[Report]:
        assert self.process.poll() is None, (
            f"the query has ended: {self.log.read_text()}"
        )
        return [
            (datetime.fromisoformat(line["time"]), row)
            for line in self.lines()
            if line.get("query") == query
            for row in line.get("bindings", [])
        ]

    def marks(self) -> list[tuple[str, Any]]:
        usual = {"time", "query", "bindings"}
        return [
            item
            for line in self.lines()
            for item in line.items()
            if item[0] not in usual
        ]

    def stop(self) -> None:
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log.read_text()

    def crash(self) -> None:
        self.process.kill()
        self.process.wait()


class Deployment:
    """Takes three ports from `port` on. The network namespace is the script's own."""

    def __init__(self, binaries: Path, folder: Path, port: int) -> None:
        self.binaries, self.folder = binaries, folder
        self.broker = f"127.0.0.1:{port + 2}"
        self.processes: list[Process] = []
        self.port = port
        self.servers: list[Cse] = []
        self.start("eywa-broker", "--listen", self.broker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for process in [each.process for each in self.processes + self.servers]:
            process.kill()
            process.wait()

    def infrastructure_node(self, certificate: Path | None = None) -> Cse:
        self.servers.append(Cse(self.folder, "in", self.port, certificate=certificate))
        wait_for("the infrastructure node answers", self.servers[0].is_up)
        return self.servers[0]

    def both_nodes(self) -> tuple[Cse, Cse]:
        top = self.infrastructure_node()
        middle = Cse(self.folder, "mn", self.port + 1, top)
        self.servers.append(middle)
        wait_for(
            "the middle node is registered",
            lambda: middle.is_up() and top.discover("ty=16"),
        )
        return top, middle

    def start(self, program: str, *arguments: str | Path) -> Process:
        stem = self.folder / f"{len(self.processes)}-{program}"
        self.processes.append(Process([self.binaries / program, *arguments], stem))
        return self.processes[-1]

    def file(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name

    def node_file(self, name: str, cse: Cse, keys: str = "") -> Path:
        return self.file(f"{name}.toml", f'[[onem2m]]\nurl = "{cse.url}"\n{keys}')

    def source(self, node: Path) -> Process:
        return self.start("eywa-source", node, "--broker", self.broker)

    def run(self, *queries: Path, node: Path | None = None) -> Process:
        origin = ["--node", str(node)] if node else ["--broker", self.broker]
        return self.start("eywa", "run", *queries, "--format", "json", *origin)

    def streams(self) -> list[dict[str, Any]]:
        command = [
            str(self.binaries / "eywa"),
            "streams",
            "--json",
            "--broker",
            self.broker,
        ]
        listed = subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=60
        )
        return [json.loads(line) for line in listed.stdout.splitlines()]
