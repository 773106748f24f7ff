"""One query, two brokers and two sources, and maybe Mosquitto and workers, each on its own host,
under one schedule of faults."""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import answers
import city
import feeds
import schedule
from feeds import MOSQUITTO
from hosts import Hosts, Process, wait_until

BROKERS = ["east", "west"]
SOURCES = ["a", "b"]
CLIENT = "client"
WORKERS = ["w1", "w2", "w3"]

TURN = 0.05


class Trial:
    def __init__(
        self, binaries: Path, hosts: Hosts, seed: int, has_workers: bool
    ) -> None:
        self.binaries, self.hosts, self.folder, self.seed = (
            binaries,
            hosts,
            hosts.folder,
            seed,
        )
        seeded = random.Random(seed)
        # Any four seeds from a multiple of four run every input and every query, and sixteen run
        # each query on each input.
        self.feed = feeds.KINDS[seed % len(feeds.KINDS)](hosts, SOURCES, seed)
        queries = list(city.queries(self.feed.scale).items())
        self.query, self.text = queries[(seed + seed // 4) % len(queries)]
        self.workers = WORKERS[: seeded.choice([2, 3])] if has_workers else []
        self.are_workers_fed = has_workers and seeded.random() < 0.3
        self.nodes = [*BROKERS, *SOURCES, *self.workers, CLIENT]
        self.names = [MOSQUITTO] * isinstance(self.feed, feeds.Mqtt) + self.nodes
        self.delay = seeded.choice([0, 0, 5, 40])
        self.steps = schedule.draw(seeded, self.names, CLIENT, self.feed.ordeal)
        self.keys: dict[str, str] = {}
        self.processes: dict[str, Process] = {}
        self.output = bytearray()
        self.has_forgotten = False

    def __str__(self) -> str:
        faults = f"{len(self.steps) // 2} faults"
        if self.has_forgotten:
            faults += ", sessions lost"
        if self.workers:
            faults += f", {len(self.workers)} workers"
            faults += " fed by the client" if self.are_workers_fed else ""
        return f"{self.feed}, {self.query}, {faults}, {self.delay} ms delay"

    def run(self) -> int:
        """Gives the number of solutions that were compared."""
        self.hosts.create(self.names)
        if self.delay:
            self.hosts.delay(CLIENT, self.delay, self.delay // 2)
        self.write_files()
        for host in self.names:
            self.start(host)
        return (
            self.run_recorded()
            if type(self.feed) is feeds.Recorded
            else self.run_live()
        )

    def run_recorded(self) -> int:
        expected = self.undisturbed()
        wait_until("the first report", lambda: self.read(1) and bool(self.output))
        # Reading slowly holds the sources back, so that the faults meet them in mid-file.
        self.disturb(reading=int(len(expected) * 0.8 * TURN / self.steps[-1].at))
        wait_until("the end of the query", lambda: not self.read())
        self.check_processes()
        got = answers.solutions(self.output)
        answers.compare(got, answers.solutions(expected), may_lose=False)
        return len(got)

    def run_live(self) -> int:
        def newest_report() -> float:
            self.feed.turn()
            if not self.read():
                raise RuntimeError("the client ended")
            last = self.output.rsplit(b"\n", 2)[-2:-1]
            return answers.instant(last[0]) if last else 0

        longest = self.feed.scale.longest
        wait_until("the first report", lambda: newest_report() > 0)
        # Each source joins at its own moment, and only now have they all surely done so.
        first = self.feed.now() + longest
        wait_until(
            "full windows", lambda: newest_report() > 0 and self.feed.now() > first
        )
        self.disturb(reading=-1)
        last = self.feed.now() + longest
        wait_until("the query to catch up", lambda: newest_report() > last)
        self.processes[CLIENT].send_signal(signal.SIGTERM)
        wait_until("the client to end", lambda: not self.read())
        self.check_processes()
        (self.folder / "reports.jsonl").write_bytes(self.output)
        got, expected = (
            [it for it in answers.solutions(output) if first < it.at <= last]
            for output in (self.output, self.undisturbed())
        )
        answers.compare(got, expected, self.has_forgotten)
        return len(got)

    def check_processes(self) -> None:
        if status := self.processes[CLIENT].wait():
            raise RuntimeError(f"the client ended with status {status}")
        for host, process in self.processes.items():
            if host != CLIENT and (ended := process.poll()) is not None:
                raise RuntimeError(f"{host} ended by itself, with status {ended}")

    def disturb(self, reading: int) -> None:
        """Counts turns and not the clock, so that a busy machine still passes all the rows."""
        turns = 0
        for step in self.steps:
            while turns * TURN < step.at:
                turns += 1
                self.feed.turn()
                self.read(reading)
                time.sleep(TURN)
            self.apply(step)

    def apply(self, step: schedule.Step) -> None:
        process = self.processes[step.host]
        if step.fault in schedule.FILTERS:
            self.hosts.filter(
                step.host, schedule.FILTERS[step.fault] if step.begins else ""
            )
            return
        if step.begins:
            self.feed.stopped[step.host] = step.fault
        else:
            del self.feed.stopped[step.host]
        if step.fault == "pause":
            process.send_signal(signal.SIGSTOP if step.begins else signal.SIGCONT)
        elif step.begins:
            process.send_signal(
                signal.SIGKILL if step.fault == "kill" else signal.SIGTERM
            )
        elif process.wait(timeout=30) in (0, -signal.SIGKILL, -signal.SIGTERM):
            if (step.host, step.fault) == (MOSQUITTO, "kill"):
                # What it saved at an earlier stop is out of date. It starts with no sessions.
                (self.folder / "mosquitto.db").unlink(missing_ok=True)
                self.has_forgotten = True
            self.start(step.host)
        else:
            raise RuntimeError(f"{step.host} ended with status {process.returncode}")

    def write_files(self) -> None:
        self.keys = {
            host: self.eywa("keygen", f"{host}.key").decode().strip()
            for host in self.nodes
        }
        readers = [self.keys[host] for host in (CLIENT, *self.workers)]
        access = f'[[access]]\nkeys = {readers}\nstreams = ["*"]\ngraphs = ["*"]\n'
        recorded = [city.stream(name, f'file = "{name}.csv"') for name in SOURCES]
        files = {
            "allow": "\n".join(self.keys.values()),
            "trust": "\n".join(f"{self.keys[source]} *" for source in SOURCES),
            "a.toml": city.stream("a", self.feed.keys("a")) + access,
            "b.toml": city.stream("b", self.feed.keys("b")) + city.GRAPH + access,
            "all.toml": "".join(recorded) + city.GRAPH,
            "a.csv": city.HEADER,
            "b.csv": city.HEADER,
            "query.rq": self.text,
            "schedule.txt": "".join(f"{step}\n" for step in self.steps),
        }
        for name, text in files.items():
            (self.folder / name).write_text(text)
        city.write_shared(self.folder)
        self.feed.prepare()

    def start(self, host: str) -> None:
        if host == MOSQUITTO:
            mosquitto = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
            self.processes[host] = self.hosts.start(
                host, [mosquitto, "-c", "mosquitto.conf"]
            )
            return
        program, *options = [*self.command(host), f"--key={host}.key"]
        output = subprocess.PIPE if host == CLIENT else None
        process = self.hosts.start(host, [self.binaries / program, *options], output)
        if process.stdout:
            os.set_blocking(process.stdout.fileno(), False)
        self.processes[host] = process

    def command(self, host: str) -> list[str]:
        def at(option: str, hosts: list[str]) -> list[str]:
            addresses = self.hosts.addresses
            return [f"{option}={self.keys[it]}@{addresses[it]}:7700" for it in hosts]

        listening = ["--listen=0.0.0.0:7700", "--allow=allow"]
        asking = ["--trust=trust", *at("--broker", BROKERS)]
        if host in BROKERS:
            return ["eywa-broker", *listening]
        if host in SOURCES:
            return ["eywa-source", f"{host}.toml", *at("--broker", BROKERS)]
        if host in WORKERS:
            return [
                "eywa",
                "worker",
                *listening,
                f"--store={host}.store",
                *([] if self.are_workers_fed else asking),
            ]
        workers = at("--worker", self.workers)
        return ["eywa", "run", "query.rq", "--wait=60s", *asking, *workers]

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
