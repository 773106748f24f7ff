"""Run an everyday case in DuckDB or Polars, on one thread.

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

    def scan(table: Table) -> pl.LazyFrame:
        schema = {name: types[xsd] for name, xsd in table.columns.items()}
        if not schema:
            return pl.scan_lines(table.path, name="line")
        if table.path.endswith(".jsonl"):
            return pl.scan_ndjson(table.path, schema=schema)
        return pl.scan_csv(table.path, schema=schema)

    def time_format(table: Table) -> str:
        first = scan(table).select("ts").head(1).collect().item()
        return "%Y-%m-%dT%H:%M:%S" + ("%.3f" if "." in first else "")

    # Polars parses times much faster by their exact format than in its CSV reader.
    formats = {
        table.name: time_format(table) for table in tables if "ts" in table.columns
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
