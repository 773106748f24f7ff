#!/usr/bin/env python3
"""Checks that the manual's links lead somewhere, and that the README lists every page.

It follows relative links and their anchors, and the pages that code and scripts name as
`docs/NAME.md`. It fetches nothing.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"


def prose(page: Path) -> str:
    """The page without its blocks of code, in which `#` and `](` mean other things."""
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub makes of the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


def links(page: Path) -> Iterator[tuple[Path, str]]:
    """The file and the anchor of each relative link."""
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" not in link:
            name, _, anchor = link.partition("#")
            yield (page.parent / name).resolve() if name else page, anchor


def faults() -> Iterator[str]:
    docs = sorted(ROOT.glob("docs/*.md"))
    for page in [*ROOT.glob("*.md"), *docs]:
        for target, anchor in links(page):
            if not target.exists():
                yield f"{page.name} links to {target}, which does not exist"
            elif anchor and anchor not in anchors(target):
                yield f"{page.name} links to #{anchor}, which {target.name} lacks"

    listed = {target for target, _ in links(README)}
    for page in docs:
        if page not in listed:
            yield f"the README does not list {page.name}"

    search = ["git", "grep", "-oE", r"docs/[a-z0-9-]+\.md(#[a-z0-9-]+)?", ":!*.md"]
    for hit in subprocess.check_output(search, cwd=ROOT, text=True).splitlines():
        file, link = hit.split(":")
        name, _, anchor = link.partition("#")
        if ROOT / name not in docs or (anchor and anchor not in anchors(ROOT / name)):
            yield f"{file} names {link}, which does not exist"


def main() -> None:
    if found := [f"error: {fault}" for fault in faults()]:
        sys.exit("\n".join(found))
    print("Every link leads somewhere.")


if __name__ == "__main__":
    main()
