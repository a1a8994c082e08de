"""Prints each figure beside its target. Exit status: 0 all met, 1 one missed, 2 an error."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import CommandError, Cost, alternate, summarise
from benchmarks.rows import ROWS, Row, Workspace

LINE = "{:<26}{:>9}{:>18}{:>7}{:>5}  {:<13}{:>9}{:>18}{:>7}{:>7}  {:<7}{}"
TIMES = ["seconds", "range", "CPU s"]
HEADINGS = ["work", *TIMES, "MB", "against", *TIMES, "ratio", "", "target"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    names = ", ".join(row.name for row in ROWS)
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help=f"only rows whose names start so: {names}"
    )
    parser.add_argument(
        "--models",
        type=Path,
        metavar="DIR",
        help="take vgg16.classic.onnx and the like from below this folder instead of making them",
    )
    parser.add_argument("--rounds", type=int, metavar="N", help="measured runs of each command")
    parser.add_argument(
        "--programs",
        type=Path,
        metavar="DIR",
        default=Path(__file__).parent.parent / "build" / "bin",
        help="where lamina and executor_time are",
    )
    arguments = parser.parse_args()
    for start in arguments.rows:
        if not any(row.name.startswith(start) for row in ROWS):
            parser.error(f"no row starts with {start!r}; there are: {names}")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def time_cells(runs: list[Cost], with_cpu: bool) -> list[str]:
    seconds, median = [cost.seconds for cost in runs], summarise(runs)
    return [
        f"{median.seconds:.3g}",
        f"{min(seconds):.3g}-{max(seconds):.3g}",
        f"{median.cpu_seconds:.2f}" if with_cpu else "",
    ]


def measure(row: Row, space: Workspace, rounds: int) -> bool:
    """Prints the row, and tells whether its target is met."""
    commands = row.prepare(space)
    runs = alternate(commands, space.out, rounds, row.pause)
    ours, theirs = map(summarise, runs)
    # Else CPU time and memory would count more than the work that was timed.
    whole = not commands[0].times_itself
    met = row.target.holds(ours, theirs)
    cells = [row.name, *time_cells(runs[0], whole), f"{ours.megabytes:.0f}" if whole else ""]
    cells += [row.yardstick, *time_cells(runs[1], whole), f"{ours.seconds / theirs.seconds:.2f}"]
    cells += ["met" if met else "MISSED", str(row.target)]
    print(LINE.format(*cells), flush=True)
    return met


def main() -> int:
    arguments = parse_arguments()
    print(f"{len(os.sched_getaffinity(0))} cores, load average {os.getloadavg()[0]:.2f}")
    print(LINE.format(*HEADINGS), flush=True)
    all_met = True
    for row in ROWS:
        if row.name.startswith(tuple(arguments.rows) or ""):
            with tempfile.TemporaryDirectory(prefix="lamina-bench-") as scratch:
                space = Workspace(arguments.programs.absolute(), Path(scratch), arguments.models)
                all_met &= measure(row, space, arguments.rounds or row.rounds)
    return 0 if all_met else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (CommandError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        sys.exit(2)
