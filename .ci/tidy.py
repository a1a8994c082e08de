"""Run clang-tidy in parallel on the files of a build that it has not yet passed as they are.

Parsing headers is most of the work, so the files of a folder that share their flags are checked as
one. They are joined and not included, since some checks look at the main file alone.
"""

import argparse
import hashlib
import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
SETTINGS = Path(__file__).resolve().parent.parent / ".clang-tidy"


@dataclass(frozen=True)
class Unit:
    flags: tuple[str, ...]
    sources: tuple[Path, ...]


def units_of(commands: list[dict[str, str]], apart: bool) -> list[Unit]:
    """The longest first, so that none is left to run alone at the end."""
    groups: dict[tuple[tuple[str, ...], Path], list[Path]] = defaultdict(list)
    for entry in commands:
        words = shlex.split(entry["command"])
        end = words.index("-o")
        # An object's folder stands for its target and its source's folder.
        place = Path(words[end + 1])
        groups[tuple(words[1:end]), place if apart else place.parent].append(Path(entry["file"]))
    units = [Unit(flags, tuple(sorted(sources))) for (flags, _), sources in groups.items()]
    return sorted(units, key=lambda unit: -sum(file.stat().st_size for file in unit.sources))


def with_headers(unit: Unit) -> list[Path]:
    """The sources and the project's headers that they include, directly or not."""
    folders = [Path(word[2:]) for word in unit.flags if word.startswith("-I")]
    found, pending = set(unit.sources), list(unit.sources)
    while pending:
        file = pending.pop()
        for name in INCLUDE.findall(file.read_text()):
            candidates = {(folder / name).resolve() for folder in (file.parent, *folders)}
            new = {path for path in candidates if path.is_file()} - found
            found |= new
            pending += new
    return sorted(found)


def fingerprint(unit: Unit, packages: str) -> str:
    """A digest of all that the findings in one unit depend on."""
    digest = hashlib.sha256((shlex.join(unit.flags) + packages).encode())
    for file in [*with_headers(unit), SETTINGS]:
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def joined(sources: tuple[Path, ...]) -> tuple[str, list[str]]:
    """The text, and where each of its lines is from. What an earlier file includes is left out."""
    lines, origins = [], []
    included: set[str] = set()
    for source in sources:
        text = source.read_text()
        for number, line in enumerate(text.splitlines(), 1):
            lines.append("" if included.intersection(INCLUDE.findall(line)) else line)
            origins.append(f"{source}:{number}")
        included.update(INCLUDE.findall(text))
    return "\n".join(lines) + "\n", origins


def findings_in(unit: Unit) -> str | None:
    text, origins = joined(unit.sources)
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "joined.cpp")
        file.write_text(text)
        # The environment's g++ searches its own folder by itself, so CMake does not name it.
        folders = [f"-iquote{unit.sources[0].parent}", f"-idirafter{sys.prefix}/include"]
        command = ["clang-tidy", "--quiet", f"--config-file={SETTINGS}", str(file), "--"]
        command += [*unit.flags, *folders]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode == 0:
        return None
    place = re.compile(rf"{re.escape(str(file))}:(\d+)")
    return place.sub(lambda match: origins[int(match[1]) - 1], run.stdout + run.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder of compile_commands.json")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--apart", action="store_true", help="file by file, which also finds a missing include"
    )
    args = parser.parse_args()

    # The environment's package list stands for clang-tidy itself and for the libraries' headers.
    packages = " ".join(sorted(path.name for path in Path(sys.prefix).glob("conda-meta/*.json")))
    passed = args.build / ("tidy-passed-apart" if args.apart else "tidy-passed")
    passed.mkdir(exist_ok=True)
    units = units_of(json.loads((args.build / "compile_commands.json").read_text()), args.apart)
    marks = {unit: passed / fingerprint(unit, packages) for unit in units}
    for stale in set(passed.iterdir()) - set(marks.values()):
        stale.unlink()

    def check(unit: Unit) -> bool:
        findings = findings_in(unit)
        if findings is None:
            marks[unit].touch()
        else:
            print(findings, end="", flush=True)
        return findings is None

    changed = [unit for unit, mark in marks.items() if not mark.exists()]
    print(f"clang-tidy: checking {len(changed)} of {len(marks)} units", flush=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        failures = list(pool.map(check, changed)).count(False)
    print(f"clang-tidy: {failures} units have findings")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
