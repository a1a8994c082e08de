"""What is measured, against what, and the target for each."""

import json
import os
import random
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks.measure import Command, CommandError, Cost, run

# As many as one of --verify's sets has.
SAMPLES = 4


@dataclass(frozen=True)
class Workspace:
    programs: Path
    scratch: Path
    # The user's own models, if any.
    store: Path | None

    @property
    def out(self) -> Path:
        return self.scratch / "out"

    @property
    def lamina(self) -> Path:
        return self.programs / "lamina"

    def model(self, name: str) -> Path:
        if self.store and name.endswith(".onnx"):
            found = sorted(self.store.rglob(name))
            if len(found) != 1:
                raise CommandError(f"{self.store} must hold one {name}, but has {len(found)}")
            return found[0]
        run(Command([sys.executable, "-m", "benchmarks.models", self.scratch, name]))
        os.sync()  # or it would be written to disk during the measurement
        return self.scratch / name

    def convert(self, model: Path, *options: str) -> Command:
        return Command([self.lamina, "convert", model, "-o", self.out, *options])


@dataclass(frozen=True)
class Target:
    ratio: float | None
    extra_seconds: float = 0
    megabytes: float | None = None
    cpu_seconds: float | None = None

    def holds(self, cost: Cost, yardstick: Cost) -> bool:
        return (
            (
                self.ratio is None
                or cost.seconds <= self.ratio * yardstick.seconds + self.extra_seconds
            )
            and (self.megabytes is None or cost.megabytes <= self.megabytes)
            and (self.cpu_seconds is None or cost.cpu_seconds < self.cpu_seconds)
        )

    def __str__(self) -> str:
        extra = f" + {self.extra_seconds * 1000:g} ms" if self.extra_seconds else ""
        limits = [(self.ratio, f"x{extra}"), (self.megabytes, "MB"), (self.cpu_seconds, "s CPU")]
        return ", ".join(f"{most:g} {unit}" for most, unit in limits if most is not None)


@dataclass(frozen=True)
class Row:
    name: str
    yardstick: str
    # Gives lamina's command, and the yardstick's.
    prepare: Callable[[Workspace], tuple[Command, Command]]
    target: Target
    rounds: int
    # Seconds before each command, so that it does not inherit the pages that the last one freed.
    pause: float = 0


def against_copy(name: str, options: list[str], space: Workspace) -> tuple[Command, Command]:
    model = space.model(f"{name}.onnx")
    data = [model.with_suffix(suffix) for suffix in (".data", ".onnx.data")]
    copy = Command(["cp", "--reflink=never", model, *filter(Path.exists, data), space.out])
    return space.convert(model, *options), copy


def within_arithmetic(name: str, ratio: float, space: Workspace) -> tuple[Command, Command]:
    """As `against_copy`, for a model whose layers may have only so many more multiply-adds."""
    convert, copy = against_copy(name, [], space)
    words = [*convert.words[:3], "-o", space.scratch, "--json"]
    summary = json.loads(subprocess.run(words, capture_output=True, check=True).stdout)
    if (growth := summary["multiplyAdds"] / summary["sourceMultiplyAdds"]) > ratio:
        raise CommandError(f"{name} has {growth:.2f} times its multiply-adds, not {ratio:g}")
    return convert, copy


def against_copy_of_weights(
    name: str, most_layers: int, most_megabytes: float, space: Workspace
) -> tuple[Command, Command]:
    """For a model whose layers are far larger than its file, and may be only so large."""
    model = space.model(f"{name}.onnx")
    run(Command([space.lamina, "convert", model, "-o", space.scratch]))
    layers = len(json.loads((space.scratch / f"{name}.layers.json").read_text())["layers"])
    weights = space.scratch / f"{name}_weights.onnxmodel.h5"
    megabytes = weights.stat().st_size / 1e6
    if layers > most_layers or megabytes > most_megabytes:
        raise CommandError(
            f"{name} has {layers} layers and {megabytes:.0f} MB of weights; "
            f"the most are {most_layers} and {most_megabytes:g}"
        )
    return space.convert(model), Command(["cp", "--reflink=never", weights, space.out])


def against_shorter_chain(space: Workspace) -> tuple[Command, Command]:
    long, short = space.model("chain_30000.onnx"), space.model("chain_3000.onnx")
    return space.convert(long), space.convert(short)


def against_runtime(
    name: str, samples: int, batch: int, space: Workspace
) -> tuple[Command, Command]:
    """ONNX Runtime gets `batch` samples at once."""
    model = space.model(f"{name}.onnx")
    run(Command([space.lamina, "convert", model, "-o", space.scratch]))
    layers = space.scratch / f"{name}.layers.json"
    runtime = [sys.executable, "-m", "benchmarks.runtime_time"]
    return (
        Command([space.programs / "executor_time", layers, str(samples)], times_itself=True),
        Command([*runtime, model, str(samples), str(batch)], times_itself=True),
    )


def against_loop(space: Workspace) -> tuple[Command, Command]:
    folder = space.model("small_models")
    loop = 'for model in "$1"/*.onnx; do "$0" convert "$model" -o "$2" || exit; done'
    return (
        Command([space.lamina, "batch", folder, "-o", space.out]),
        Command(["sh", "-c", loop, space.lamina, folder, space.out]),
    )


def write_applicants(file: Path, count: int) -> None:
    """Rows like those of the credit sample."""
    draw = random.Random(0)
    homes = ["owns", "mortgage", "rents", "parents' home"]
    with file.open("w") as rows:
        rows.write("id,income,age,debt_ratio,housing\n")
        for number in range(count):
            income = "" if draw.random() < 1 / 6 else draw.randrange(12_000, 150_000, 100)
            age, debt = draw.randint(19, 75), draw.random()
            rows.write(f"{number:07},{income},{age},{debt:.2f},{draw.choice(homes)}\n")


def against_pandas(space: Workspace) -> tuple[Command, Command]:
    model = Path(__file__).parent.parent / "samples" / "credit.onnx"
    rows, scores = space.scratch / "rows.csv", space.out / "scores.csv"
    write_applicants(rows, 1_000_000)
    run(Command([space.lamina, "convert", model, "-o", space.scratch]))
    layers = space.scratch / "credit.layers.json"
    pandas = [sys.executable, "-m", "benchmarks.pandas_scores"]
    return (
        Command([space.lamina, "run", layers, rows, "-o", scores, "--keep", "id"]),
        Command([*pandas, model, rows, scores], times_itself=True),
    )


def against_reading(space: Workspace) -> tuple[Command, Command]:
    run(Command([space.lamina, "convert", space.model("wide_table.onnx"), "-o", space.scratch]))
    layers, rows = space.scratch / "wide_table.layers.json", space.model("wide_rows.csv")
    return (
        Command([space.lamina, "run", layers, rows, "-o", space.out / "scores.csv"]),
        Command([sys.executable, "-c", "import pandas, sys; pandas.read_csv(sys.argv[1])", rows]),
    )


def copying(name: str, *options: str, ratio: float, extra_seconds: float = 0, rounds: int) -> Row:
    prepare = partial(against_copy, name, list(options))
    target = Target(ratio, extra_seconds, megabytes=128)
    return Row(" ".join([name, *options]), "cp", prepare, target, rounds)


ROWS = [
    copying("vgg16.classic", ratio=1.25, rounds=9),
    copying("vgg16.dynamo", ratio=1.25, rounds=9),
    copying("mlp_3gb", ratio=1.3, rounds=9),
    replace(copying("mlp_3gb", ratio=1.3, rounds=5), name="mlp_3gb after a pause", pause=7),
    copying("resnet50.unfused", ratio=2, extra_seconds=0.06, rounds=21),
    copying("resnet50.unfused", "--strict", ratio=2, extra_seconds=0.06, rounds=21),
    Row(
        "bert_base",
        "cp",
        partial(within_arithmetic, "bert_base", 1.5),
        Target(3, megabytes=256),
        rounds=5,
    ),
    Row("chain_30000", "chain_3000", against_shorter_chain, Target(12, cpu_seconds=5), rounds=21),
    Row(
        "forest_500",
        "cp",
        partial(against_copy_of_weights, "forest_500", 100, 256),
        Target(2, extra_seconds=5, cpu_seconds=5),
        rounds=5,
    ),
    Row(
        "executor resnet50",
        "ONNX Runtime",
        partial(against_runtime, "resnet50.classic", SAMPLES, 1),
        Target(1.25),
        rounds=9,
    ),
    Row(
        "executor lstm",
        "ONNX Runtime",
        partial(against_runtime, "forecaster", 10_000, 100),
        Target(1.5),
        rounds=5,
    ),
    Row("million_rows", "pandas", against_pandas, Target(0.4, megabytes=128), rounds=3),
    Row("wide_rows", "pandas", against_reading, Target(None, megabytes=500), rounds=1),
    Row("batch", "shell loop", against_loop, Target(0.2), rounds=3),
]
