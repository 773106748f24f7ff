"""Seeded schedules of faults."""

import random
from dataclasses import dataclass

SECONDS = 12.0
LONG = 9.0

KILLS = ["kill", "kill", "terminate"]
FILTERS = {
    "partition": "drop",
    "reset": "meta l4proto tcp tcp flags & rst == 0 reject with tcp reset",
    "loss": "numgen random mod 100 < 20 drop",
}


@dataclass(frozen=True, order=True)
class Step:
    at: float
    host: str
    fault: str
    begins: bool

    def __str__(self) -> str:
        return f"{self.at:5.2f} s  {self.host}: {self.fault} {'begins' if self.begins else 'ends'}"


def draw(
    seeded: random.Random,
    hosts: list[str],
    survivor: str,
    ordeal: tuple[str, str] | None,
) -> list[Step]:
    """Faults on different hosts overlap, and some outlast a link's lease.

    The `ordeal` names a host, and a long fault with which that begins.
    """
    steps = []
    for host in hosts:
        faults = [*FILTERS, "pause", *([] if host == survivor else KILLS)]
        at = seeded.uniform(0, SECONDS / 2)
        if ordeal and host == ordeal[0]:
            steps += [Step(0.5, *ordeal, True), Step(0.5 + LONG, *ordeal, False)]
            at = 0.5 + LONG + seeded.uniform(0.2, 2)
        while at < SECONDS:
            fault = seeded.choice(faults)
            length = seeded.choice([0.1, 0.5, 1.0, 2.0, LONG]) * seeded.uniform(1, 1.2)
            steps += [
                Step(at, host, fault, True),
                Step(at + length, host, fault, False),
            ]
            at += length + seeded.uniform(0.2, SECONDS / 2)
    return sorted(steps)
