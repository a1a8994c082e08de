"""Check that no operator is named in more than two files of converters/."""

import argparse
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

MOST_FILES = 2
OPERATOR_TABLE = re.compile(r"^\| operator \|.*\n((?:\|.*\n)+)", re.MULTILINE)
COMMENT_OR_STRING = re.compile(r'//.*|"((?:[^"\\\n]|\\.)*)"')


def operators(manual: str) -> set[str]:
    rows = [row for table in OPERATOR_TABLE.findall(manual) for row in table.splitlines()]
    return {name for row in rows for name in re.findall(r"[A-Z]\w+", row.split("|")[1])}


def names_in(code: str, known: set[str]) -> Iterator[str]:
    """Those of strings that are an operator or a list of them; a sentence names none."""
    for text in COMMENT_OR_STRING.findall(code):
        names = re.split(r"[ |]+", text.strip())
        if all(name.rpartition(":")[2] in known for name in names):
            yield from names


def faults(root: Path) -> Iterator[str]:
    known = operators((root / "docs/operators.md").read_text())
    if not known:
        yield "docs/operators.md lists no operator"
    files: dict[str, set[str]] = defaultdict(set)
    for file in (root / "converters").rglob("*.[ch]pp"):
        for name in names_in(file.read_text(), known):
            files[name].add(str(file.relative_to(root)))
    for name, naming in sorted(files.items()):
        if len(naming) > MOST_FILES:
            yield f"{name} is named in {', '.join(sorted(naming))}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the checkout")
    found = list(faults(parser.parse_args().root))
    print(*found, f"operator names: {len(found)} faults", sep="\n")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
