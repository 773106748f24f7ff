"""A source's life beside real CSEs: discovery, subscriptions, outages and crashes."""

import json
import signal
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

from acme import Cse, send, wait_for
from deployment import Deployment, Process

BASE = "eywa://local/onem2m/"
KEYS = """
remote = ["/id-mn/cse-mn"]
scan = "2s"
lateness = "5s"
content = [
    { labels.container = "box", type = "integer", field = "level.0" },
    { labels.container = "photo", type = "string" },
]
"""


class Watch:
    """An RSP-QL query that reports each reading of a container, and what it should report."""

    def __init__(
        self,
        deployment: Deployment,
        cse: Cse,
        path: str,
        node: Path | None = None,
        subscribes: bool = True,
    ) -> None:
        self.cse, self.path = cse, path
        self.expected: list[tuple[datetime, object]] = []
        stream = f"<{BASE}{cse.id}{path}>"
        query = f"""
            PREFIX sosa: <http://www.w3.org/ns/sosa/>
            REGISTER ISTREAM <readings> AS
            SELECT ?made ?value
            FROM NAMED WINDOW <w> ON {stream} [RANGE 1s]
            WHERE {{ WINDOW <w> {{
                [] a sosa:Observation ; sosa:madeBySensor {stream} ;
                    sosa:resultTime ?made ; sosa:hasSimpleResult ?value .
            }} }}
            """
        name = f"{len(deployment.processes)}.rq"
        self.client: Process = deployment.run(deployment.file(name, query), node=node)
        if subscribes:
            wait_for(f"{path} is subscribed to", lambda: path in cse.subscribed())

    def write(self, *values: object) -> None:
        self.expected += [
            (self.cse.write(self.path, str(value)), value) for value in values
        ]

    def provoke(self, listener: "Watch") -> bool:
        """Writes a reading, and tells whether the listener has reported any yet."""
        self.write(0)
        return bool(listener.client.reports())

    def settle(self) -> None:
        """Each reading must come once, in order, at the time that the CSE made it."""
        last = self.expected[-1][0]
        wait_for(
            "the last reading comes",
            lambda: any(t >= last for t, _ in self.client.reports()),
        )
        reports = self.client.reports()
        found = [(at, row["value"]) for at, row in reports]
        assert found == self.expected, f"{found!s:.2000} is not {self.expected!s:.2000}"
        assert all(at == datetime.fromisoformat(row["made"]) for at, row in reports)


def notify(url: str, body: str) -> int:
    parts = urlsplit(url)
    assert parts.hostname == "127.0.0.1" and parts.port
    return send(
        parts.port, "POST", parts.path, {"Content-Type": "application/json"}, body
    )[0]


def subscription(cse: Cse, container: str) -> tuple[str, str]:
    """The path of a container's only subscription, and the URL that it notifies."""
    [path] = [
        path for path in cse.discover("ty=23") if path.startswith(f"{container}/")
    ]
    return path, cse.request("GET", path)["m2m:sub"]["nu"][0]


def check(deployment: Deployment) -> Iterator[str]:
    top, middle = deployment.both_nodes()
    top.admit(["Ceywa"])
    middle.admit([f"/{top.id}/Ceywa"])
    top.application("home")
    top.container("/home/idle", [])
    top.container("/home/photo", [])
    top.container("/home/small", [], capacity=3)
    middle.application("pier")
    middle.container("/pier/wind", ["unit:m/s"])
    middle.write("/pier/wind", "-1")
    node = deployment.node_file("site", top, KEYS)

    def labels() -> dict[str, object]:
        return {s["iri"].removeprefix(BASE): s["labels"] for s in deployment.streams()}

    alone = Watch(deployment, middle, "/pier/wind", node)
    alone.write(1, 2.5)
    alone.settle()
    alone.client.stop()
    assert not middle.subscribed()
    yield "`eywa run --node` reads a remote container with RSP-QL, and unsubscribes"

    source = deployment.source(node)
    wait_for("the streams are offered", lambda: len(labels()) == 4)
    assert labels()["id-mn/pier/wind"] == {
        "cse": "id-mn",
        "ae": "pier",
        "container": "wind",
        "unit": "m/s",
    }
    assert not top.subscribed() and not middle.subscribed()
    wait_for("the CSE is claimed", lambda: top.discover("lbl=eywa:source"))
    yield "containers are offered with their labels, and none is subscribed to"

    middle.container("/pier/box", [])
    wait_for("the new container is offered", lambda: "id-mn/pier/box" in labels())
    box = Watch(deployment, middle, "/pier/box")
    middle.write("/pier/box", "no JSON")
    box.expected.append((middle.write("/pier/box", {"level": [7, 8]}), 7))
    box.settle()
    assert "rejects a message" in source.log.read_text()
    _, ended = subscription(middle, "/pier/box")
    box.client.stop()
    wait_for("the subscription goes", lambda: not middle.subscribed())
    yield "a later container is found, its JSON is read, and its subscription goes"

    middle.write("/pier/box", {"level": [9]})
    box = Watch(deployment, middle, "/pier/box")
    box.expected.append((middle.write("/pier/box", {"level": [10]}), 10))
    box.settle()
    box.client.stop()
    middle.request("DELETE", "/pier/box")
    wait_for(
        "the deleted container is withdrawn", lambda: "id-mn/pier/box" not in labels()
    )
    yield "a new query sees no earlier reading, and a deleted container is withdrawn"

    wind, other = (
        Watch(deployment, middle, "/pier/wind"),
        Watch(deployment, middle, "/pier/wind"),
    )
    wait_for("the second query stands", lambda: wind.provoke(other))
    assert middle.subscribed() == ["/pier/wind"] and not top.subscribed()
    other.client.stop()
    yield "two queries share one subscription"

    path, url = subscription(middle, "/pier/wind")
    latest = middle.request("GET", "/pier/wind/la")["m2m:cin"]
    forged = latest | {"ri": "forged", "st": latest["st"] + 1, "con": "666"}
    forgery, repeat = (
        json.dumps({"m2m:sgn": {"nev": {"net": 3, "rep": {"m2m:cin": instance}}}})
        for instance in (forged, latest)
    )
    for foreign in (url[:-32] + "0" * 32, url[:-32], ended):
        assert notify(foreign, forgery) == 403
    assert (notify(url, "{"), notify(url, repeat)) == (400, 200)
    wind.write(1)
    wind.settle()
    yield "a foreign notification is refused, and a repeated one counts once"

    middle.request("DELETE", path)
    wind.write(*range(2, 8))
    wind.settle()
    wait_for(
        "the subscription is made again", lambda: middle.subscribed() == ["/pier/wind"]
    )
    yield "readings that no notification told of are fetched"

    idle, photo, small = (
        Watch(deployment, top, f"/home/{n}") for n in ("idle", "photo", "small")
    )
    small.write(1)
    small.settle()
    wind.write(*range(10, 20))
    source.crash()
    idle.client.crash()
    wind.write(*range(20, 40))
    photo.write(*(letter * 700_000 for letter in "abcdefg"))
    small.write(2, 3, 4, 5, 6)
    del small.expected[1:3]
    source = deployment.source(node)
    wind.write(*range(40, 60))
    for watch in (wind, photo, small):
        watch.settle()
    assert not wind.client.marks() and not photo.client.marks()
    assert "dropped" in dict(small.client.marks())
    yield "kill -9 loses no reading, and those that the CSE has deleted are marked as dropped"
    wait_for("the stale subscription goes", lambda: len(top.subscribed()) == 2)
    assert top.subscribed() == ["/home/photo", "/home/small"]
    assert (
        middle.subscribed() == ["/pier/wind"]
        and subscription(middle, "/pier/wind")[1] != url
    )
    yield "after the crash, subscriptions are replaced or removed"

    source.stop()
    assert not top.subscribed() and not middle.subscribed()
    top.process.send_signal(signal.SIGSTOP)
    wind.write(*range(60, 70))
    source = deployment.source(node)
    wait_for("the streams are offered from memory", lambda: len(labels()) == 4)
    top.process.send_signal(signal.SIGCONT)
    wind.write(70)
    wind.settle()
    assert not wind.client.marks()
    yield "a source that restarts while its CSE is silent loses no reading"

    wind.client.process.send_signal(signal.SIGSTOP)
    wait_for("the source gives the client up", lambda: not middle.subscribed())
    wind.write(*range(80, 90))
    wind.client.process.send_signal(signal.SIGCONT)
    wind.settle()
    assert not wind.client.marks()
    yield "a client that was cut off gets what was made while nothing was subscribed"

    middle.process.send_signal(signal.SIGSTOP)
    wait_for(
        "the query hears of it", lambda: "oneM2M server" in wind.client.log.read_text()
    )
    middle.process.send_signal(signal.SIGCONT)
    wind.write(91)
    wind.settle()
    yield "a query says that it waits for a silent CSE, and then goes on"

    top.request("DELETE", "/Ceywa")
    wait_for("the source is back", lambda: top.discover("lbl=eywa:source"))
    wind.write(90)
    wind.settle()
    yield "a source that the CSE has forgotten registers again"
