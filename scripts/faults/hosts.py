"""Test hosts: network namespaces on one bridge, with no route to anywhere else."""

import ctypes
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import IO

SWITCH = "switch"
PATIENCE = 120.0

Process = subprocess.Popen[bytes]


def wait_until(what: str, done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not done():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.05)


def end(process: Process) -> None:
    process.kill()
    process.wait()


class Hosts(ExitStack):
    """Leaving the context ends its processes and deletes its namespaces."""

    def __init__(self, prefix: str, folder: Path) -> None:
        super().__init__()
        self.prefix = prefix
        self.folder = folder
        self.addresses: dict[str, str] = {}

    def create(self, names: Sequence[str]) -> None:
        for name in [SWITCH, *names]:
            subprocess.run(["ip", "netns", "add", self.namespace(name)], check=True)
            self.callback(subprocess.run, ["ip", "netns", "del", self.namespace(name)])
        self.ip(SWITCH, "link add lan up type bridge")
        for number, name in enumerate(names, 1):
            self.addresses[name] = f"10.77.0.{number}"
            peer = f"peer name eth0 netns {self.namespace(name)}"
            self.ip(SWITCH, f"link add to-{name} up master lan type veth {peer}")
            address = f"addr add {self.addresses[name]}/24 dev eth0"
            self.ip(name, address, "link set eth0 up", "link set lo up")

    def namespace(self, host: str) -> str:
        return f"{self.prefix}-{host}"

    def ip(self, host: str, *commands: str) -> None:
        batch = ["ip", "-netns", self.namespace(host), "-batch", "-"]
        subprocess.run(batch, input="\n".join(commands) + "\n", text=True, check=True)

    def start(
        self,
        host: str,
        command: Sequence[str | Path],
        output: IO[bytes] | int | None = None,
    ) -> Process:
        log = self.enter_context((self.folder / f"{host}.log").open("ab"))
        process = subprocess.Popen(
            ["ip", "netns", "exec", self.namespace(host), *command],
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=output or log,
            stderr=log,
        )
        self.enter_context(process)
        self.callback(end, process)
        return process

    def connect(self, host: str, port: int) -> socket.socket:
        """Connects within a host, on its loopback. A socket stays in the namespace of the thread
        that made it."""

        def within() -> socket.socket:
            with Path("/run/netns", self.namespace(host)).open() as namespace:
                if ctypes.CDLL(None).setns(namespace.fileno(), 0) != 0:
                    raise OSError(f"cannot enter the namespace of {host}")
            return socket.create_connection(("127.0.0.1", port), PATIENCE)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(within).result()

    def filter(self, host: str, rule: str) -> None:
        """Applies an nftables rule to all that enters or leaves a host. "" lifts it."""
        chains = "".join(
            f"chain {hook} {{\ntype filter hook {hook} priority 0;\n{side} lo accept\n{rule}\n}}\n"
            for hook, side in (("input", "iif"), ("output", "oif"))
        )
        script = (
            f"table ip faults\ndelete table ip faults\ntable ip faults {{\n{chains}}}\n"
        )
        nft = ["ip", "netns", "exec", self.namespace(host), "nft", "-f", "-"]
        subprocess.run(nft, input=script, text=True, check=True)

    def delay(self, host: str, milliseconds: int, jitter: int) -> None:
        """Leads a host's link through wirefilter, which needs nothing of the kernel but taps."""
        self.ip(
            SWITCH,
            "link add slow up type bridge",
            f"link set to-{host} master slow",
            "tuntap add near mode tap",
            "tuntap add far mode tap",
            "link set near master slow up",
            "link set far master lan up",
        )
        hub = self.folder / "hub"
        self.start(SWITCH, ["vde_switch", "--hub", "--tap", "near", "--sock", hub])
        wait_until("vde_switch", (hub / "ctl").exists)
        self.start(
            SWITCH,
            ["wirefilter", "-v", f"{hub}:tap://far", "-d", f"{milliseconds}+{jitter}"],
        )
