#!/usr/bin/env python3
"""Checks OMQ, and a window over labels, on the traffic file of the OMQ paper.

    scripts/check-roads.py target/release trafficCombined.csv

1. The paper's q11 to q13, on ten random roads, must equal sums that are worked out here.
2. With each road as a stream of its own, on four source processes, one query over all of them
   must give the answers of the same query over the combined file.
"""

import csv
import json
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path

Rows = list[dict[str, str]]
Answers = list[dict[str, object]]

SOURCES = 4
COLUMNS = ["REPORT_ID", "TIMESTAMP", "vehicleCount"]
MAPPING = """@prefix s2sml: <http://iot.soton.ac.uk/s2s/s2sml#> .
_:count <http://example.org/road> <http://example.org/road/{t.REPORT_ID}> ;
    <http://example.org/vehicles> "t.vehicleCount"^^s2sml:literalMap .
"""
OVER_ALL_ROADS = """PREFIX ex: <http://example.org/>
SELECT (AVG(?n) AS ?mean) (MAX(?n) AS ?most) (COUNT(DISTINCT ?road) AS ?roads)
FROM NAMED WINDOW :w ON LABELS(sensor_type = "traffic") [RANGE 2h STEP 30m]
WHERE { WINDOW :w { ?count ex:road ?road ; ex:vehicles ?n } }
"""
MEAN_OVER_ALL_ROADS = OVER_ALL_ROADS.replace("(COUNT(DISTINCT ?road) AS ?roads)", "")


def stream(name: str, file: Path, more: str = "") -> str:
    return f"""[[stream]]
iri = "http://example.org/traffic/{name}"
file = {json.dumps(str(file))}
mapping = "traffic.ttl"
time = "TIMESTAMP"
columns = {{ REPORT_ID = "string", vehicleCount = "integer" }}
labels = {{ sensor_type = "traffic" }}
{more}
"""


def run(eywa: Path, query: Path, *where: str | Path) -> Answers:
    command: list[str | Path] = [eywa, "run", query, *where, "--format", "jsonl"]
    output = subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, timeout=300
    )
    reports = [json.loads(line) for line in output.stdout.splitlines()]
    return [
        {"time": report["time"]}
        | {name: float(term["value"]) for name, term in solution.items()}
        for report in reports
        for solution in report["bindings"]
    ]


def hourly_sums(rows: Rows, roads: list[str]) -> dict[str, dict[str, int]]:
    """For the end of each hour, the sum of each road that has a row in it."""
    sums: dict[str, dict[str, int]] = defaultdict(Counter)
    for row in rows:
        if row["REPORT_ID"] in roads:
            hour = datetime.fromisoformat(row["TIMESTAMP"]).replace(minute=0, second=0)
            end = f"{(hour + timedelta(hours=1)).isoformat()}Z"
            sums[end][row["REPORT_ID"]] += int(row["vehicleCount"])
    return dict(sorted(sums.items()))


def check_omq(eywa: Path, folder: Path, rows: Rows) -> None:
    busy = Counter(row["REPORT_ID"] for row in rows if int(row["vehicleCount"]) > 0)
    roads = random.Random(1).sample([road for road, _ in busy.most_common(300)], 10)
    q11: dict[str, object] = {"1-aggregation": {"function": "sum", "window_size": 3600}}
    q12 = q11 | {"2-transform": {"func": "percentage", "args": [100]}}
    q13 = q12 | {"3-filter": {"predicates": "x > 0"}}
    for name, operators, least in [("q11", q11, 0), ("q12", q12, 0), ("q13", q13, 1)]:
        select = {road: {"source": {"REPORT_ID": road}, **operators} for road in roads}
        query = folder / f"{name}.json"
        query.write_text(
            json.dumps({"select": select, "join": {"join_column": "timestamp"}})
        )
        expected: Answers = [
            {"time": end, **sums}
            for end, sums in hourly_sums(rows, roads).items()
            if len(sums) == len(roads) and min(sums.values()) >= least
        ]
        compare(name, run(eywa, query, "--node", folder / "combined.toml"), expected)


def check_labels(binaries: Path, folder: Path, rows: Rows) -> None:
    by_road: dict[str, Rows] = defaultdict(list)
    for row in rows:
        by_road[row["REPORT_ID"]].append(row)
    for road, own in by_road.items():
        with (folder / f"{road}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(own)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        broker = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    with ExitStack() as running:

        def start(*command: str | Path) -> None:
            process = running.enter_context(
                subprocess.Popen(command, stderr=subprocess.DEVNULL)
            )
            running.callback(process.kill)

        start(binaries / "eywa-broker", "--listen", broker)
        for number in range(SOURCES):
            node, roads = (
                folder / f"source{number}.toml",
                sorted(by_road)[number::SOURCES],
            )
            node.write_text(
                "".join(stream(road, folder / f"{road}.csv") for road in roads)
            )
            start(binaries / "eywa-source", node, "--broker", broker)
        wait_for_streams(binaries / "eywa", broker, len(by_road))
        for name, text in [("partials", MEAN_OVER_ALL_ROADS), ("rows", OVER_ALL_ROADS)]:
            query = folder / f"{name}.rq"
            query.write_text(text)
            compare(
                f"{len(by_road)} streams, sending {name}",
                run(binaries / "eywa", query, "--broker", broker),
                run(binaries / "eywa", query, "--node", folder / "combined.toml"),
            )


def wait_for_streams(eywa: Path, broker: str, count: int) -> None:
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        command = [
            str(eywa),
            "streams",
            "--broker",
            broker,
            "--label",
            "sensor_type=traffic",
        ]
        listed = subprocess.run(
            command, check=False, capture_output=True, text=True
        ).stdout
        if (
            len({word for word in listed.split() if "example.org/traffic/" in word})
            >= count
        ):
            return
    sys.exit(f"the sources never offered all {count} streams")


def compare(name: str, answers: Answers, expected: Answers) -> None:
    if answers != expected or not expected:
        sys.exit(f"{name}: expected {expected}\nbut got {answers}")
    print(f"{name}: {len(answers)} reports agree")


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    binaries, data = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()
    with data.open(newline="") as file:
        rows = list(csv.DictReader(file))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "traffic.ttl").write_text(MAPPING)
        (folder / "combined.toml").write_text(
            stream("all", data, 'split_by = "REPORT_ID"')
        )
        check_omq(binaries / "eywa", folder, rows)
        check_labels(binaries, folder, rows)


if __name__ == "__main__":
    main()
