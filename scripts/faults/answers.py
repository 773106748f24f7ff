"""Holds a disturbed run's reports to those of an undisturbed one."""

import json
from collections import Counter
from datetime import datetime
from typing import NamedTuple


class Solution(NamedTuple):
    """One solution, since a line may hold any number of those of its instant."""

    at: float
    # With every mark of its report but `dropped`.
    text: str
    is_dropped: bool


def instant(line: bytes | bytearray) -> float:
    return datetime.fromisoformat(json.loads(line)["time"]).timestamp()


def solutions(output: bytes | bytearray) -> list[Solution]:
    found = []
    for line in output.split(b"\n")[:-1]:
        report = json.loads(line)
        at = datetime.fromisoformat(report.pop("time")).timestamp()
        is_dropped = bool(report.pop("dropped", False))
        for solution in report.pop("bindings", None) or [None]:
            text = json.dumps([solution, report], sort_keys=True)
            found.append(Solution(at, text, is_dropped))
    return found


def compare(
    got: list[Solution],
    expected: list[Solution],
    may_lose: bool,
) -> None:
    """Reports may differ only if readings may have been lost, and only where they are marked `dropped`."""
    times = [solution.at for solution in got]
    if times != sorted(times):
        raise RuntimeError("the times of the reports go back")
    if not got:
        raise RuntimeError("there are no reports")

    def is_marked(at: float) -> bool:
        """An instant that has lost all its solutions has no report, so a neighbour has the mark."""
        before = max((time for time in times if time <= at), default=None)
        after = min((time for time in times if time >= at), default=None)
        return any(it.is_dropped for it in got if it.at in (before, after))

    for solution in got:
        if solution.is_dropped and not may_lose:
            raise RuntimeError(f"nothing can have been lost, but: {solution}")
    counts = Counter((it.at, it.text) for it in got)
    counts.subtract((it.at, it.text) for it in expected)
    for (at, text), surplus in sorted(counts.items()):
        if surplus and not is_marked(at):
            odd = "one too many" if surplus > 0 else "missing"
            raise RuntimeError(
                f"{len(got)} solutions for {len(expected)}; {odd} at {at}: {text}"
            )
