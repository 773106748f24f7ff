"""Sum a traffic file by hour and road in DuckDB, on one thread."""

import json
import sys
import time

import duckdb

QUERY = """
SELECT epoch_us("TIMESTAMP") // 3600000000, REPORT_ID, sum(vehicleCount)
FROM read_csv(?) GROUP BY ALL
"""

database = duckdb.connect(config={"threads": 1})
database.execute("SET enable_progress_bar = false")
# The first query with a parameter loads Python modules, which is no part of the work.
database.execute("SELECT ?", [1]).fetchall()
began = time.process_time()
rows = database.execute(QUERY, [sys.argv[1]]).fetchall()
cpu = time.process_time() - began
print(json.dumps([{"results": len(rows), "sum": sum(row[2] for row in rows)}, cpu]))
