"""The streams, the graph and the queries that the fault suite and the soak run on."""

import json
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Scale:
    """The queries' windows in seconds, as (range, step)."""

    panes: tuple[int, int]
    stages: tuple[tuple[int, int], tuple[int, int], tuple[int, int]]
    join: int
    sums: int
    # About half the sums of the first stage are greater.
    threshold: int
    # The join takes only readings below this.
    join_limit: int
    # No query looks further back.
    longest: int


# For rows that are a second apart and come at any speed, and for a dozen or so in each real second.
FAST = Scale((150, 50), ((90, 10), (60, 20), (70, 20)), 20, 70, 43000, 100, 150)
REAL = Scale((3, 1), ((3, 1), (2, 1), (4, 1)), 2, 2, 18000, 500, 5)


def queries(scale: Scale) -> dict[str, str]:
    """Each shows a lost or repeated row, and each leaves other state at the sources."""

    def aggregation(function: str, stage: int) -> dict[str, str | int]:
        size, rate = scale.stages[stage]
        return {"function": function, "window_size": size, "output_rate": rate}

    a = {
        "1-aggregation": aggregation("sum", 0),
        "2-filter": {"predicates": f"x > {scale.threshold}"},
        "3-aggregation": aggregation("mean", 1),
    }
    b = {
        "1-aggregation": aggregation("mean", 2),
        "2-transform": {"func": "percentage", "args": [1000]},
    }
    select = {
        "a": {"source": {"name": "a"}, "column": "watts", **a},
        "b": {"source": {"name": "b"}, "column": "watts", **b},
    }
    pane = "RANGE {}s STEP {}s".format(*scale.panes)
    return {
        "panes": f"""{PREFIX}
            SELECT ?room (SUM(?watts) AS ?sum) (COUNT(*) AS ?rows)
            FROM NAMED WINDOW :a ON ex:a [{pane}]
            FROM NAMED WINDOW :b ON ex:b [{pane}]
            WHERE {{
              {{ WINDOW :a {{ ?r ex:meter ?meter ; ex:watts ?watts }} }}
              UNION {{ WINDOW :b {{ ?r ex:meter ?meter ; ex:watts ?watts }} }}
              GRAPH ex:rooms {{ ?meter ex:room ?room }}
            }} GROUP BY ?room""",
        "stages": json.dumps({"select": select, "join": {"join_column": "timestamp"}}),
        "sums": f"""{PREFIX}
            SELECT ?meter (SUM(?watts) AS ?sum) (MAX(?watts) AS ?most)
            FROM NAMED WINDOW :a ON ex:a [RANGE {scale.sums}s STEP {scale.sums}s]
            WHERE {{ WINDOW :a {{ ?r ex:meter ?meter ; ex:watts ?watts }} }} GROUP BY ?meter""",
        "join": f"""{PREFIX}
            SELECT ?meter ?x ?y
            FROM NAMED WINDOW :a ON ex:a [RANGE {scale.join}s]
            FROM NAMED WINDOW :b ON ex:b [RANGE {scale.join}s]
            WHERE {{
              WINDOW :a {{ ?r ex:meter ?meter ; ex:watts ?x }}
              WINDOW :b {{ ?s ex:meter ?meter ; ex:watts ?y }}
              FILTER(?x < {scale.join_limit} && ?y < {scale.join_limit // 2})
            }}""",
    }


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


def row(time: int | str, salt: int, number: int) -> str:
    return f"{time},{number % METERS},{hash((salt, number)) % 1000}\n"


def rows(salt: int, seconds: range) -> str:
    """One row a second, the same whenever it is asked for."""
    return "".join(row(START + second, salt, second) for second in seconds)
