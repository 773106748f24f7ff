"""Run a case in DuckDB or Polars, on one thread.

    peer.py duckdb|polars CASE NODE RESULTS

The streams and graphs of the node file become tables, named by their IRIs. The results go to
the file RESULTS, and the CPU seconds that they took to standard output.
"""

import os
import sys
import time
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


class Table(NamedTuple):
    """A file, and the XSD types of its columns. A file with no columns is read as lines."""

    name: str
    path: str
    columns: dict[str, str]


def in_duckdb(query: str, tables: list[Table], results: str) -> Callable[[], object]:
    """Prepare the work, and return it."""
    import duckdb

    types = {
        "dateTime": "TIMESTAMP",
        "integer": "BIGINT",
        "double": "DOUBLE",
        "string": "VARCHAR",
    }

    def quoted(text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def reader(table: Table) -> str:
        path = quoted(table.path)
        columns = {name: types[xsd] for name, xsd in table.columns.items()}
        if not columns:
            lines = "columns = {'line': 'VARCHAR'}, delim = '\t', quote = '', header = false"
            return f"read_csv({path}, {lines}, auto_detect = false)"
        if table.path.endswith(".parquet"):
            return f"read_parquet({path})"
        if table.path.endswith("-nested.jsonl"):
            own = (f"{name} {columns[name]}" for name in columns if name != "gateway")
            outer = {"gateway": "VARCHAR", "readings": f"STRUCT({', '.join(own)})[]"}
            rows = "gateway, unnest(readings, recursive := true)"
            return f"(SELECT {rows} FROM read_ndjson({path}, columns = {outer}))"
        if table.path.endswith("-lists.jsonl"):
            lists = {name: f"{kind}[]" for name, kind in columns.items()}
            rows = ", ".join(f"unnest({name}) AS {name}" for name in columns)
            return f"(SELECT {rows} FROM read_ndjson({path}, columns = {lists}))"
        if table.path.endswith(".senml"):
            pack = {"pack": "STRUCT(bt DOUBLE, n VARCHAR, t DOUBLE, v DOUBLE)[]"}
            return f"""(SELECT make_timestamp((bt * 1e6)::BIGINT + (r.t * 1e6)::BIGINT) AS ts,
                r.n AS sensor, r.v AS value FROM (SELECT pack[1].bt AS bt, unnest(pack) AS r
                FROM read_ndjson({path}, records = false, columns = {pack})))"""
        if table.path.endswith(".lp"):
            parts = {"tags": "VARCHAR", "fields": "VARCHAR", "nanos": "BIGINT"}
            return f"""(SELECT make_timestamp(nanos // 1000) AS ts,
                regexp_extract(tags, ',sensor=([^,]*)', 1) AS sensor,
                regexp_extract(fields, '(?:^|,)value=([^,]*)', 1)::DOUBLE AS value
                FROM read_csv({path}, columns = {parts}, delim = ' ', header = false,
                auto_detect = false))"""
        if table.path.endswith(".jsonl"):
            return f"read_ndjson({path}, columns = {columns})"
        return (
            f"read_csv({path}, columns = {columns}, header = true, auto_detect = false)"
        )

    database = duckdb.connect(config={"threads": 1})
    database.execute("SET enable_progress_bar = false")
    for table in tables:
        database.execute(f"CREATE VIEW {table.name} AS FROM {reader(table)}")
    form = "csv" if results.endswith(".csv") else "json"
    return lambda: database.execute(
        f"COPY ({query}) TO {quoted(results)} (FORMAT {form})"
    )


def in_polars(code: str, tables: list[Table], results: str) -> Callable[[], object]:
    """Prepare the work, and return it. The code gives the name `result` to a lazy frame."""
    os.environ["POLARS_MAX_THREADS"] = "1"
    import polars as pl

    types: dict[str, pl.DataType] = {
        "dateTime": pl.String(),
        "integer": pl.Int64(),
        "double": pl.Float64(),
        "string": pl.String(),
    }

    def senml(path: str) -> pl.LazyFrame:
        record = {"bt": pl.Float64, "n": pl.String, "t": pl.Float64, "v": pl.Float64}
        pack = pl.col("line").str.json_decode(pl.List(pl.Struct(record)))
        records = pl.scan_lines(path, name="line").select(pack).explode("line")
        seconds = pl.col("bt").forward_fill() + pl.col("t")
        micros = (seconds * 1e6).round().cast(pl.Int64)
        return records.unnest("line").select(
            ts=micros.cast(pl.Datetime("us")), sensor="n", value="v"
        )

    def line_protocol(path: str) -> pl.LazyFrame:
        parts = {"tags": pl.String, "fields": pl.String, "nanos": pl.Int64}
        return pl.scan_csv(path, schema=parts, separator=" ", has_header=False).select(
            ts=(pl.col("nanos") // 1000).cast(pl.Datetime("us")),
            sensor=pl.col("tags").str.extract(",sensor=([^,]*)"),
            value=pl.col("fields").str.extract("(?:^|,)value=([^,]*)").cast(pl.Float64),
        )

    def scan(table: Table) -> pl.LazyFrame:
        schema = {name: types[xsd] for name, xsd in table.columns.items()}
        if not schema:
            return pl.scan_lines(table.path, name="line")
        if table.path.endswith(".parquet"):
            return pl.scan_parquet(table.path)
        if table.path.endswith("-nested.jsonl"):
            outer = {
                "gateway": schema.pop("gateway"),
                "readings": pl.List(pl.Struct(schema)),
            }
            messages = pl.scan_ndjson(table.path, schema=outer)
            return messages.explode("readings").unnest("readings")
        if table.path.endswith("-lists.jsonl"):
            lists = {name: pl.List(kind) for name, kind in schema.items()}
            return pl.scan_ndjson(table.path, schema=lists).explode(list(lists))
        if table.path.endswith(".senml"):
            return senml(table.path)
        if table.path.endswith(".lp"):
            return line_protocol(table.path)
        if table.path.endswith(".jsonl"):
            return pl.scan_ndjson(table.path, schema=schema)
        return pl.scan_csv(table.path, schema=schema)

    def time_format(table: Table) -> str:
        first = scan(table).select("ts").head(1).collect().item()
        return "%Y-%m-%dT%H:%M:%S" + ("%.3f" if "." in first else "")

    # Polars parses times much faster by their exact format than in its CSV reader.
    formats = {
        table.name: time_format(table)
        for table in tables
        if scan(table).collect_schema().get("ts") == pl.String
    }

    def closing(width: str) -> pl.Expr:
        """The time at which a row's tumbling window closes."""
        return pl.col("ts").dt.truncate(width).dt.offset_by(width).alias("time")

    def iri(column: str) -> pl.Expr:
        """The IRI that the mappings make of a cell."""
        return (f"http://example.org/{column}/" + pl.col(column)).alias(column)

    def work() -> None:
        names: dict[str, Any] = {
            "pl": pl,
            "col": pl.col,
            "closing": closing,
            "iri": iri,
        }
        names |= {table.name: scan(table) for table in tables}
        for name, form in formats.items():
            times = pl.col("ts").str.to_datetime(form, cache=False)
            names[name] = names[name].with_columns(times)
        exec(code, names)  # noqa: S102 (running the code of a case is the purpose)
        if results.endswith(".csv"):
            names["result"].sink_csv(results)
        else:
            names["result"].sink_ndjson(results)

    return work


def main() -> None:
    """Time the work alone, without the start of Python and the imports."""
    peer, case, node, results = sys.argv[1:]
    entries = tomllib.loads(Path(node).read_text())
    tables = [
        Table(
            entry["iri"],
            str(Path(node).parent / entry["file"]),
            entry.get("columns", {}),
        )
        for entry in entries.get("stream", []) + entries.get("graph", [])
    ]
    prepare = {"duckdb": in_duckdb, "polars": in_polars}[peer]
    work = prepare(tomllib.loads(Path(case).read_text())[peer], tables, results)
    began = time.process_time()
    work()
    print(time.process_time() - began)


if __name__ == "__main__":
    main()
