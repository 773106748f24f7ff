#!/usr/bin/env python3
"""Posts RDF to a running service, and asks its /sparql with rdflib and SPARQLWrapper as they are.

Usage: endpoint.py FOLDER, which holds eywa.
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rdflib import Graph, Literal, Namespace
from rdflib.plugins.stores.sparqlstore import SPARQLStore
from SPARQLWrapper import CSV, JSON, JSONLD, POST, RDFXML, TURTLE, SPARQLWrapper

LOCAL = Namespace("eywa://local/")
NODE = """
[[stream]]
iri = "doors"
http = {{ listen = {port} }}
lateness = "100ms"
contexts = {{ "https://example.org/context" = "context.jsonld" }}

[[graph]]
iri = "site"
file = "site.jsonld"
default = true
"""
CONTEXT = {"@vocab": str(LOCAL)}
ROOMS = [{"@id": f"room{n}", "floor": n % 3, "name": f"Å {n}"} for n in range(300)]
OPEN = "FROM NAMED WINDOW :w ON :doors [RANGE 1h] { WINDOW :w { ?door :opened ?n } }"
FLOORS = "SELECT ?f (COUNT(*) AS ?n) { ?r :floor ?f } GROUP BY ?f ORDER BY ?f"
NAMES = "CONSTRUCT { ?r :name ?n } { ?r :name ?n ; :floor 1 }"


def expect(got: object, wanted: object) -> None:
    if got != wanted:
        sys.exit(f"error: got {got!r}, expected {wanted!r}")


def wait(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 90
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(f"error: waited in vain for {what}")
        time.sleep(0.1)


def status(url: str, body: str | None = None, **headers: str) -> int:
    """The status of a request, or 0 while nothing listens."""
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    request = urllib.request.Request(url, body.encode() if body else None, named)
    try:
        with urllib.request.urlopen(request, timeout=60) as response:
            return int(response.status)
    except urllib.error.HTTPError as error:
        return error.code
    except urllib.error.URLError:
        return 0


def rows(graph: Graph, query: str) -> list[list[Any]]:
    result: Any = graph.query(query)
    return [[term.toPython() for term in row] for row in result]


def with_rdflib(url: str) -> None:
    stores = [SPARQLStore(url, method=m) for m in ("GET", "POST", "POST_FORM")]
    for store in [*stores, SPARQLStore(url, returnFormat="json")]:
        graph = Graph(store)
        expect(rows(graph, FLOORS), [[0, 100], [1, 100], [2, 100]])
        expect(graph.value(LOCAL.room7, LOCAL["name"]), Literal("Å 7"))
        expect(graph.query("ASK { ?r :floor 3 }").askAnswer, False)
    expect(len(Graph(stores[0], identifier=LOCAL.site)), 600)
    expect(len(Graph(stores[0]).query(NAMES)), 100)
    odd = Graph(stores[0]).query('CONSTRUCT { [] a <kind/7> ; :note "a\\r" } {}').graph
    expect(odd and set(odd.objects()), {LOCAL["kind/7"], Literal("a\r")})


def with_sparqlwrapper(url: str) -> None:
    def ask(query: str, returned: str) -> Any:
        client = SPARQLWrapper(url, returnFormat=returned)
        client.setMethod(POST)
        client.setQuery(query)
        return client.queryAndConvert()

    expect(ask(FLOORS, JSON)["results"]["bindings"][2]["n"]["value"], "100")
    expect(ask(FLOORS, CSV).split(), [b"f,n", b"0,100", b"1,100", b"2,100"])
    expect(len(Graph().parse(data=ask(NAMES, TURTLE), format="turtle")), 100)
    expect([len(ask(NAMES, returned)) for returned in (RDFXML, JSONLD)], [100, 100])


def with_live_rdf(service: str, doors: str) -> None:
    graph = Graph(SPARQLStore(f"{service}/sparql"))
    query = {"name": "open", "query": f"CONSTRUCT {{ ?door :is :open }} {OPEN}"}
    kind = "application/json"
    expect(status(f"{service}/api/queries", json.dumps(query), Content_Type=kind), 201)
    known = {"@context": "https://example.org/context", "@id": "back", "opened": 2}
    unknown = {**known, "@context": "https://example.org/other"}
    for body, kind, wanted in [
        ("<front> <opened> 1 .", "text/turtle", 200),
        (json.dumps(known), "application/ld+json", 200),
        (json.dumps(unknown), "application/ld+json", 422),
        ("door,opened\nside,4", "text/csv", 422),
    ]:
        expect(status(doors, body, Content_Type=kind), wanted)
    expect(rows(graph, f"SELECT (SUM(?n) AS ?sum) {OPEN}"), [[3]])
    present = "SELECT (COUNT(*) AS ?n) { GRAPH :open { ?door :is :open } }"
    wait("the present triples", lambda: rows(graph, present) == [[2]])


def with_limits(url: str) -> None:
    def ask(query: str, timeout: str = "", **headers: str) -> int:
        form = urllib.parse.urlencode({"query": query, "timeout": timeout})
        return status(f"{url}?{form}", None, **headers)

    product = "SELECT * { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i . ?j ?k ?l }"
    expect(ask(product) in (400, 503), True)
    expect(ask(product, "1ms"), 503)
    expect(ask("SELECT nothing"), 400)
    expect(ask(FLOORS, Accept="image/png"), 406)
    expect(ask(FLOORS, Origin="https://example.org"), 403)
    expect(status(url, "update=CLEAR+ALL"), 400)
    expect(ask(FLOORS), 200)


def main() -> None:
    with socket.socket() as first, socket.socket() as second:
        first.bind(("127.0.0.1", 0))
        second.bind(("127.0.0.1", 0))
        port, doors = first.getsockname()[1], second.getsockname()[1]
    service = f"http://127.0.0.1:{port}"
    eywa = Path(sys.argv[1]).resolve() / "eywa"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "node.toml").write_text(NODE.format(port=doors))
        (folder / "context.jsonld").write_text(json.dumps({"@context": CONTEXT}))
        site = {"@context": CONTEXT, "@graph": ROOMS}
        (folder / "site.jsonld").write_text(json.dumps(site))
        options = ["--node", "node.toml", "--http", f"127.0.0.1:{port}"]
        with subprocess.Popen([str(eywa), "serve", *options], cwd=folder) as process:
            try:
                wait("the service", lambda: status(f"{service}/health") != 0)
                with_rdflib(f"{service}/sparql")
                with_sparqlwrapper(f"{service}/sparql")
                with_live_rdf(service, f"http://127.0.0.1:{doors}/")
                with_limits(f"{service}/sparql")
            finally:
                process.terminate()
    print("rdflib and SPARQLWrapper get the right answers")


if __name__ == "__main__":
    main()
