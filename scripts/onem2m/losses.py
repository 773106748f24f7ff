"""Readings that the CSE deletes, and containers that come and go."""

import signal
import time
from collections.abc import Iterator

from acme import wait_for
from deployment import Deployment
from life import Watch

BY_LABEL = """
PREFIX sosa: <http://www.w3.org/ns/sosa/>
SELECT ?value FROM NAMED WINDOW <w> ON LABELS(kind = "late") [RANGE 10m]
WHERE { WINDOW <w> { [] sosa:hasSimpleResult ?value } }
"""


def check(deployment: Deployment) -> Iterator[str]:
    cse = deployment.infrastructure_node()
    cse.admit(["Ceywa"])
    cse.application("home")
    cse.container("/home/bytes", [], mbs=4)
    cse.container("/home/emptied", [], mia=3600)
    cse.container("/home/small", ["kind:late"], capacity=2)
    keys = 'scan = "2s"\nlateness = "5s"\nmax_containers = 4'
    node = deployment.node_file("site", cse, keys)
    source = deployment.source(node)

    def offered() -> list[str]:
        return [stream["labels"]["container"] for stream in deployment.streams()]

    def is_marked(watch: Watch) -> bool:
        return "dropped" in dict(watch.client.marks())

    for value in "01234":
        cse.write("/home/small", value)
    wait_for("the streams are offered", lambda: len(offered()) == 3)
    tight, emptied, small = (
        Watch(deployment, cse, f"/home/{name}")
        for name in ("bytes", "emptied", "small")
    )
    for watch in (emptied, small):
        watch.write(1)
        watch.settle()
    assert not is_marked(small)
    yield "readings that were deleted before a query began leave no mark on it"

    source.stop()
    tight.write(10, 11, 12, 13)
    del tight.expected[:2]
    for value in ("2", "3"):
        cse.write("/home/emptied", value)
    for _ in range(3):
        cse.request("DELETE", "/home/emptied/ol")
    source = deployment.source(node)
    wait_for(
        "the loss is seen", lambda: "emptied are deleted" in source.log.read_text()
    )
    emptied.write(4)
    for watch in (tight, emptied):
        watch.settle()
        assert is_marked(watch)
    assert not is_marked(small)
    yield "a loss is marked where a container is limited in bytes, or has been emptied"

    small.client.process.send_signal(signal.SIGSTOP)
    wait_for("the client is given up", lambda: "/home/small" not in cse.subscribed())
    small.write(2, 3, 4, 5)
    del small.expected[1:3]
    small.client.process.send_signal(signal.SIGCONT)
    small.settle()
    assert is_marked(small)
    yield "a client that was cut off is told of what the CSE has deleted meanwhile"

    small.client.stop()
    wait_for("the subscription goes", lambda: "/home/small" not in cse.subscribed())
    client = deployment.run(deployment.file("labels.rq", BY_LABEL))
    wait_for("the query stands", lambda: "/home/small" in cse.subscribed())
    source.process.send_signal(signal.SIGSTOP)
    cse.container("/home/young", ["kind:late"])
    for value in ("1", "2"):
        cse.write("/home/young", value)
    time.sleep(3)
    source.process.send_signal(signal.SIGCONT)
    wait_for("its readings come", lambda: len(client.reports()) >= 2)
    assert sorted(row["value"] for _, row in client.reports()) == [1, 2]
    yield "a window over labels gets the readings of a container from before it was found"

    for name in ("zone1", "zone2"):
        cse.container(f"/home/{name}", [])
    cse.request("DELETE", "/home/bytes")
    expected = ["emptied", "small", "young", "zone1"]
    wait_for("another takes the place", lambda: offered() == expected)
    yield "past `max_containers`, a deleted container makes room for another"
