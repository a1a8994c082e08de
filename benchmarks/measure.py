"""Measures whole processes.

A child's peak memory starts at its parent's, so this process must never import numpy or onnx.
"""

import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median


@dataclass(frozen=True)
class Command:
    words: Sequence[str | Path]
    # It times its own work, and prints the seconds.
    times_itself: bool = False


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float


class CommandError(Exception):
    pass


def run(command: Command) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(
        command.words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        words = shlex.join(map(str, command.words))
        raise CommandError(f"{words} ended with status {process.returncode}:\n{output[-2000:]}")
    return Cost(
        seconds=float(output.split()[-1]) if command.times_itself else seconds,
        cpu_seconds=usage.ru_utime + usage.ru_stime,
        megabytes=usage.ru_maxrss * 1024 / 1e6,
    )


def alternate(
    commands: Sequence[Command], out: Path, rounds: int, pause: float
) -> list[list[Cost]]:
    """Runs the commands in turn, each into an empty `out`, after a round that warms the cache."""
    costs: list[list[Cost]] = [[] for _ in commands]
    for _ in range(1 + rounds):
        for command, runs in zip(commands, costs, strict=True):
            out.mkdir()
            time.sleep(pause)
            runs.append(run(command))
            shutil.rmtree(out)
    return [runs[1:] for runs in costs]


def summarise(runs: Sequence[Cost]) -> Cost:
    """The median times, and the most memory."""
    return Cost(
        seconds=median(cost.seconds for cost in runs),
        cpu_seconds=median(cost.cpu_seconds for cost in runs),
        megabytes=max(cost.megabytes for cost in runs),
    )
