"""One query, two brokers and two sources, each on its own host, under one schedule of faults."""

import json
import os
import random
import signal
import subprocess
import time
from datetime import datetime
from pathlib import Path

import city
import schedule
from hosts import Hosts, Process, wait_until

BROKERS = ["east", "west"]
SOURCES = ["a", "b"]
CLIENT = "client"
HOSTS = [*BROKERS, *SOURCES, CLIENT]

RECORDED_ROWS = 100_000
# A live stream gets this many rows in each turn of the schedule's loop.
LIVE_ROWS = 25
TURN = 0.05

Report = tuple[float, bytes]


class Trial:
    def __init__(self, binaries: Path, hosts: Hosts, seed: int) -> None:
        self.binaries, self.hosts, self.folder, self.seed = (
            binaries,
            hosts,
            hosts.folder,
            seed,
        )
        seeded = random.Random(seed)
        self.live = seed % 2 == 1
        # Any four seeds from a multiple of four run every query, and eight run each both ways.
        self.query = list(city.QUERIES)[(seed + seed // 4) % len(city.QUERIES)]
        self.delay = seeded.choice([0, 0, 5, 40])
        self.steps = schedule.draw(seeded, HOSTS, survivor=CLIENT)
        self.keys: dict[str, str] = {}
        self.processes: dict[str, Process] = {}
        self.written = 0
        self.output = bytearray()

    def __str__(self) -> str:
        kind = "live" if self.live else "recorded"
        return f"{kind}, {self.query}, {len(self.steps) // 2} faults, {self.delay} ms delay"

    def run(self) -> int:
        """Gives the number of reports that were compared."""
        self.hosts.create(HOSTS)
        if self.delay:
            self.hosts.delay(CLIENT, self.delay, self.delay // 2)
        self.write_files()
        for host in HOSTS:
            self.start(host)
        return self.run_live() if self.live else self.run_recorded()

    def run_recorded(self) -> int:
        expected = self.undisturbed()
        wait_until("the first report", lambda: self.read(1) and bool(self.output))
        # Reading slowly holds the sources back, so that the faults meet them in mid-file.
        share = int(len(expected) * 0.8 * TURN / self.steps[-1].at)
        self.disturb(reading=share, writing=0)
        wait_until("the end of the query", lambda: not self.read())
        return self.compare(reports(self.output), reports(expected))

    def run_live(self) -> int:
        def newest_report() -> float:
            self.append(LIVE_ROWS)
            if not self.read():
                raise RuntimeError("the client ended")
            last = self.output.rsplit(b"\n", 2)[-2:-1]
            return instant(last[0]) if last else 0

        wait_until("the first report", lambda: newest_report() > 0)
        # Each source joins at its own moment, and only now have they all surely done so.
        first = city.START + self.written + city.LONGEST_RANGE
        self.disturb(reading=-1, writing=LIVE_ROWS)
        last = city.START + self.written
        wait_until("the query to catch up", lambda: newest_report() > last)
        self.processes[CLIENT].send_signal(signal.SIGTERM)
        wait_until("the client to end", lambda: not self.read())
        got, expected = (
            [report for report in reports(output) if first < report[0] <= last]
            for output in (self.output, self.undisturbed())
        )
        return self.compare(got, expected)

    def compare(self, got: list[Report], expected: list[Report]) -> int:
        if status := self.processes[CLIENT].wait():
            raise RuntimeError(f"the client ended with status {status}")
        for host in BROKERS + SOURCES:
            if (ended := self.processes[host].poll()) is not None:
                raise RuntimeError(f"{host} ended by itself, with status {ended}")
        times = [at for at, _ in got]
        if times != sorted(times):
            raise RuntimeError("the times of the reports go back")
        if not got or sorted(got) != sorted(expected):
            odd = min(set(got) ^ set(expected), default=None)
            raise RuntimeError(
                f"{len(got)} reports for {len(expected)}; the first odd one: {odd}"
            )
        return len(got)

    def disturb(self, reading: int, writing: int) -> None:
        """Counts turns and not the clock, so that a busy machine still passes all the rows."""
        turns = 0
        for step in self.steps:
            while turns * TURN < step.at:
                turns += 1
                self.append(writing)
                self.read(reading)
                time.sleep(TURN)
            self.apply(step)

    def apply(self, step: schedule.Step) -> None:
        process = self.processes[step.host]
        if step.fault in schedule.FILTERS:
            self.hosts.filter(
                step.host, schedule.FILTERS[step.fault] if step.begins else ""
            )
        elif step.fault == "pause":
            process.send_signal(signal.SIGSTOP if step.begins else signal.SIGCONT)
        elif step.begins:
            process.send_signal(
                signal.SIGKILL if step.fault == "kill" else signal.SIGTERM
            )
        elif process.wait(timeout=30) in (0, -signal.SIGKILL, -signal.SIGTERM):
            self.start(step.host)
        else:
            raise RuntimeError(f"{step.host} ended with status {process.returncode}")

    def write_files(self) -> None:
        self.keys = {
            host: self.eywa("keygen", f"{host}.key").decode().strip() for host in HOSTS
        }
        reading = (
            'follow = "{}.csv"\nclock = "data"' if self.live else 'file = "{}.csv"'
        )
        access = f'[[access]]\nkeys = ["{self.keys[CLIENT]}"]\nstreams = ["*"]\ngraphs = ["*"]\n'
        recorded = [city.stream(name, f'file = "{name}.csv"') for name in SOURCES]
        files = {
            "allow": "\n".join(self.keys.values()),
            "trust": "\n".join(f"{self.keys[source]} *" for source in SOURCES),
            "a.toml": city.stream("a", reading.format("a")) + access,
            "b.toml": city.stream("b", reading.format("b")) + city.GRAPH + access,
            "all.toml": "".join(recorded) + city.GRAPH,
            "a.csv": city.HEADER,
            "b.csv": city.HEADER,
            "query.rq": city.QUERIES[self.query],
            "schedule.txt": "".join(f"{step}\n" for step in self.steps),
        }
        for name, text in files.items():
            (self.folder / name).write_text(text)
        city.write_shared(self.folder)
        self.append(0 if self.live else RECORDED_ROWS)

    def start(self, host: str) -> None:
        options = [f"--key={host}.key"]
        if host in BROKERS:
            program, options = (
                "eywa-broker",
                [*options, "--listen=0.0.0.0:7700", "--allow=allow"],
            )
        else:
            options += [
                f"--broker={self.keys[b]}@{self.hosts.addresses[b]}:7700"
                for b in BROKERS
            ]
            program, options = "eywa-source", [f"{host}.toml", *options]
        if host == CLIENT:
            program, options = (
                "eywa",
                ["run", "query.rq", "--trust=trust", "--wait=60s", *options[1:]],
            )
        output = subprocess.PIPE if host == CLIENT else None
        process = self.hosts.start(host, [self.binaries / program, *options], output)
        if process.stdout:
            os.set_blocking(process.stdout.fileno(), False)
        self.processes[host] = process

    def append(self, count: int) -> None:
        for salt, name in enumerate(SOURCES, 2 * self.seed):
            with (self.folder / f"{name}.csv").open("a") as file:
                file.write(city.rows(salt, range(self.written, self.written + count)))
        self.written += count

    def read(self, size: int = -1) -> bool:
        """Takes up to `size` bytes of what the client has written. False at their end."""
        pipe = self.processes[CLIENT].stdout
        more = pipe.read(size) if pipe else b""
        self.output += more or b""
        return more != b""

    def undisturbed(self) -> bytes:
        return self.eywa("run", "query.rq", "--node=all.toml")

    def eywa(self, *arguments: str) -> bytes:
        with (self.folder / "eywa.log").open("ab") as log:
            command = [str(self.binaries / "eywa"), *arguments]
            return subprocess.check_output(command, cwd=self.folder, stderr=log)


def instant(line: bytes | bytearray) -> float:
    return datetime.fromisoformat(json.loads(line)["time"]).timestamp()


def reports(output: bytes | bytearray) -> list[Report]:
    """One for each solution, since a line may hold any number of those of its instant."""
    found = []
    for line in output.split(b"\n")[:-1]:
        report = json.loads(line)
        at = datetime.fromisoformat(report.pop("time")).timestamp()
        for solution in report.pop("bindings") or [None]:
            found.append((at, json.dumps([solution, report], sort_keys=True).encode()))
    return found
