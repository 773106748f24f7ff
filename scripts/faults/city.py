"""The streams, the graph and the queries that the fault suite and the soak run on."""

from pathlib import Path

START = 1_400_000_000
HEADER = "time,meter,watts\n"
METERS = 3
PREFIX = "PREFIX ex: <http://example.org/>\n"

MAPPING = """\
@prefix ex: <http://example.org/> .
@prefix s2sml: <http://iot.soton.ac.uk/s2s/s2sml#> .
_:reading ex:meter <http://example.org/meter/{row.meter}> ;
    ex:watts "row.watts"^^s2sml:literalMap .
"""

ROOMS = "".join(
    f'<http://example.org/meter/{meter}> <http://example.org/room> "room {meter}" .\n'
    for meter in range(METERS)
)

# Each shows a lost or repeated row, and each leaves other state at the sources.
QUERIES = {
    "panes": PREFIX
    + """
        SELECT ?room (SUM(?watts) AS ?sum) (COUNT(*) AS ?rows)
        FROM NAMED WINDOW :a ON ex:a [RANGE 150s STEP 50s]
        FROM NAMED WINDOW :b ON ex:b [RANGE 150s STEP 50s]
        WHERE {
          { WINDOW :a { ?r ex:meter ?meter ; ex:watts ?watts } }
          UNION { WINDOW :b { ?r ex:meter ?meter ; ex:watts ?watts } }
          GRAPH ex:rooms { ?meter ex:room ?room }
        } GROUP BY ?room""",
    "stages": """
        { "select": {
            "a": { "source": { "name": "a" }, "column": "watts",
              "1-aggregation": { "function": "sum", "window_size": 90, "output_rate": 10 },
              "2-filter": { "predicates": "x > 43000" },
              "3-aggregation": { "function": "mean", "window_size": 60, "output_rate": 20 } },
            "b": { "source": { "name": "b" }, "column": "watts",
              "1-aggregation": { "function": "mean", "window_size": 70, "output_rate": 20 },
              "2-transform": { "func": "percentage", "args": [1000] } } },
          "join": { "join_column": "timestamp" } }""",
    "join": PREFIX
    + """
        SELECT ?meter ?x ?y
        FROM NAMED WINDOW :a ON ex:a [RANGE 20s]
        FROM NAMED WINDOW :b ON ex:b [RANGE 20s]
        WHERE {
          WINDOW :a { ?r ex:meter ?meter ; ex:watts ?x }
          WINDOW :b { ?s ex:meter ?meter ; ex:watts ?y }
          FILTER(?x < 100 && ?y < 50)
        }""",
    "sums": PREFIX
    + """
        SELECT ?meter (SUM(?watts) AS ?sum) (MAX(?watts) AS ?most)
        FROM NAMED WINDOW :a ON ex:a [RANGE 70s STEP 70s]
        WHERE { WINDOW :a { ?r ex:meter ?meter ; ex:watts ?watts } } GROUP BY ?meter""",
}
# No query looks further back than this many seconds.
LONGEST_RANGE = 150

GRAPH = '[[graph]]\niri = "http://example.org/rooms"\nfile = "rooms.ttl"\n'


def write_shared(folder: Path) -> None:
    (folder / "meter.ttl").write_text(MAPPING)
    (folder / "rooms.ttl").write_text(ROOMS)


def stream(name: str, reading: str) -> str:
    """A node file's entry. `reading` holds the keys that say where the rows come from."""
    return (
        f'[[stream]]\niri = "http://example.org/{name}"\n{reading}\nmapping = "meter.ttl"\n'
        'time = "time"\ncolumns = { meter = "integer", watts = "integer" }\n'
        f'labels = {{ name = "{name}" }}\n'
    )


def rows(salt: int, seconds: range) -> str:
    """One row a second, the same whenever it is asked for."""
    return "".join(
        f"{START + second},{second % METERS},{hash((salt, second)) % 1000}\n"
        for second in seconds
    )
