"""The OMQ paper's q21 to q25 over four nodes, two on each CSE, against a calculation here."""

import json
import math
import random
import time
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import fmean

from acme import ADMIN, Cse, wait_for
from deployment import Deployment, Report

QUERIES = sorted((Path(__file__).parent / "queries").glob("q2*.json"))
KINDS = {"temp": "cpu_temp", "cpu": "cpu_use", "memory": "memory_use"}
NODES = range(1, 5)
NEEDED = [("temp", 1), ("temp", 3)] + [
    (kind, n) for kind in ("cpu", "memory") for n in NODES
]
# The seconds until the windows of q24 are full, and for which readings are made.
FILLED, SECONDS = 65, 76
# Only ACME's administrator may list remote CSEs. A busy machine may be slow to store a reading.
KEYS = f"""
originator = "{ADMIN}"
scan = "5s"
lease = "20s"
lateness = "5s"
"""

Readings = dict[str, list[tuple[datetime, float]]]


def install(cse: Cse, node: int) -> None:
    """Each place that labels can come from is needed to find some of the streams."""
    root = f"/node{node}"
    cse.application(f"node{node}")
    cse.container(f"{root}/metadata", [])
    cse.write(f"{root}/metadata", json.dumps({"node": f"node{node}"}))
    cse.container(f"{root}/temp", ["sensor_type:cpu_temp"])
    cse.container(f"{root}/cpu", ["sensor_type=cpu_use"])
    cse.container(f"{root}/memory", [])
    cse.container(f"{root}/xxmemory", [])
    cse.write(f"{root}/xxmemory", {"sensor_type": "memory_use"})


def joined(readings: Readings, names: list[str]) -> list[Report]:
    events = sorted((at, name, value) for name in names for at, value in readings[name])
    latest: dict[str, float] = {}
    rows = {}
    for at, name, value in events:
        latest[name] = value
        if len(latest) == len(names):
            rows[at] = dict(latest)
    return list(rows.items())


def steps(start: datetime, end: datetime, seconds: int) -> Iterator[datetime]:
    """As a stepped window, this includes its start and not its end."""
    first = math.ceil(start.timestamp() / seconds) * seconds
    for second in range(first, math.ceil(end.timestamp()), seconds):
        yield datetime.fromtimestamp(second, UTC)


def means(readings: Readings, at: datetime) -> dict[str, float]:
    start = at - timedelta(seconds=60)
    names = [f"cpu{node}" for node in NODES]
    return {
        name: fmean(v for t, v in readings[name] if start <= t < at) for name in names
    }


def calculate(
    readings: Readings, full: datetime, end: datetime
) -> dict[str, list[Report]]:
    def mean_of_means(at: datetime) -> float:
        moments = steps(at - timedelta(seconds=5), at, 2)
        return fmean(fmean(means(readings, moment).values()) for moment in moments)

    memory = joined(readings, [f"memory{node}" for node in NODES])
    return {
        "q21": joined(readings, [f"{kind}{node}" for node in (1, 3) for kind in KINDS]),
        "q22": [(at, {"memory": math.fsum(row.values())}) for at, row in memory],
        "q23": [(at, means(readings, at)) for at in steps(full, end, 2)],
        "q24": [(at, {"cpu": mean_of_means(at)}) for at in steps(full, end, 5)],
        "q25": [
            (at, {"temp3": value}) for at, value in readings["temp3"] if value > 60
        ],
    }


def compare(query: str, found: list[Report], expected: list[Report]) -> None:
    assert [at for at, _ in found] == [at for at, _ in expected], (
        f"{query}: {found} {expected}"
    )
    for (at, row), (_, wanted) in zip(found, expected, strict=True):
        is_close = row.keys() == wanted.keys() and all(
            math.isclose(row[k], wanted[k]) for k in row
        )
        assert is_close, f"{query} at {at}: {row} is not {wanted}"


def check(deployment: Deployment, has_edge: bool) -> Iterator[str]:
    top, middle = deployment.both_nodes()
    top.admit([ADMIN, f"/{middle.id}/{ADMIN}"])
    middle.admit([ADMIN, f"/{top.id}/{ADMIN}"])
    home = {node: top if node <= 2 else middle for node in NODES}
    for node in NODES:
        install(home[node], node)

    def servers() -> Counter[str]:
        return Counter(stream["source"] for stream in deployment.streams())

    deployment.source(deployment.node_file("cloud", top, KEYS))
    wait_for("the cloud offers all streams", lambda: servers() == {"cloud": 12})
    if has_edge:
        edge = deployment.source(deployment.node_file("edge", middle, KEYS))
        wait_for(
            "the edge takes its streams over",
            lambda: servers() == {"cloud": 6, "edge": 6},
        )
        yield "a source beside the middle node takes its streams over, and no others"

    client = deployment.run(*QUERIES)
    needed = sorted(f"/node{node}/{kind}" for kind, node in NEEDED)
    wait_for(
        "the queries stand", lambda: top.subscribed() + middle.subscribed() == needed
    )
    began, chance = datetime.now(UTC), random.Random(21)
    readings: Readings = {f"{kind}{node}": [] for kind, node in NEEDED}
    while (end := datetime.now(UTC)) < began + timedelta(seconds=SECONDS):
        for kind, node in chance.sample(NEEDED, len(NEEDED)):
            value = round(chance.uniform(30, 90), 1)
            made = home[node].write(f"/node{node}/{kind}", str(value))
            readings[f"{kind}{node}"].append((made, value))
            time.sleep(0.1)

    def reach(query: str, last: datetime) -> None:
        wait_for(
            f"{query} reaches {last}",
            lambda: any(at >= last for at, _ in client.reports(query)),
        )

    full = began + timedelta(seconds=FILLED)
    for query, expected in calculate(readings, full, end).items():
        assert expected, f"{query} has nothing to report"
        reach(query, expected[-1][0])
        found = client.reports(query)
        if query in ("q23", "q24"):
            found = [(at, row) for at, row in found if full <= at < end]
        compare(query, found, expected)
        yield f"{query} gives the {len(expected)} right reports"
    assert not client.marks(), client.marks()
    assert top.subscribed() + middle.subscribed() == needed

    if has_edge:
        edge.stop()
        assert not middle.subscribed()
        wait_for("the cloud takes the streams back", lambda: servers() == {"cloud": 12})
        yield "a source that stops unsubscribes, and the cloud takes over when its lease ends"
