"""Rows travel in blocks over all cores, and nothing of that shows in what `run` gives."""

import os
import subprocess
import sys

import numpy as np
import pytest
from confined import SANITIZED

LAYERS = "m.layers.json"
TWICE = "(float[N,2] x) => (float[N,2] y) { y = Add(x, x) }"
# More than two blocks.
ROWS = 40_000


@pytest.fixture
def on_any_cores(program, tmp_path):
    """The status, messages and output of a command, which must be the same on one core and all."""

    def run_on(cores, words, output):
        output.unlink(missing_ok=True)
        done = subprocess.run(
            [program, *words, "-o", output.name],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )
        return done.returncode, done.stderr, output.read_bytes() if output.exists() else None

    def run(*words, output):
        cores = os.sched_getaffinity(0)
        alone = run_on({min(cores)}, words, tmp_path / output)
        assert run_on(cores, words, tmp_path / output) == alone
        return alone

    return run


def write_rows(file, line, others):
    file.write_text("id,a,b\n" + "".join(f"{others.get(i, line(i))}\n" for i in range(1, ROWS + 1)))


def test_rows_and_notes_keep_their_order(convert, on_any_cores, tmp_path):
    convert(TWICE, "--names", "a,b", onnxType="str", categories=["u", "v"])
    odd = {20_001: "new,u,w", 30_000: "newer,z,u", 35_000: ",,"}
    write_rows(tmp_path / "rows.csv", lambda i: f'"{i},\n",{"uv"[i % 2]},v', odd)
    _, notes, scores = on_any_cores("run", LAYERS, "rows.csv", "--keep", "id", output="out.csv")
    wanted = {20_001: "new,0.0,-2.0\n", 30_000: "newer,-2.0,0.0\n", 35_000: ""}
    assert scores.decode().partition("\n")[2] == "".join(
        wanted.get(i, f'"{i},\n",{i % 2 * 2}.0,2.0\n') for i in range(1, ROWS + 1)
    )
    assert "2 texts for none of its categories, first 'w' in row 20001, column 'b'" in notes
    assert "1 row of empty cells, the first below row 34999" in notes


def test_gaps_are_counted_over_all_blocks(convert, on_any_cores, tmp_path):
    convert(TWICE, "--names", "a,b")
    write_rows(tmp_path / "rows.csv", lambda i: f"{i},{i}.5,1", {20_000: "x,,1", 39_000: "y,1,NA"})
    _, notes, table = on_any_cores("prepare", LAYERS, "rows.csv", output="out.csv")
    assert table.decode().split()[1:] == [
        f"{i},{i}.5,1.0" for i in range(1, ROWS + 1) if i not in (20_000, 39_000)
    ]
    assert "no score for 2 rows" in notes
    assert "the first is rows.csv, row 20000" in notes


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({20_000: "x,1,old", 20_001: "x,1", 30_000: "x,new,1"}, "row 20000, column 'b': 'old'"),
        ({20_000: "x,1", 30_000: "x,old,1"}, "row 20000 ends before column 'b'"),
        ({20_000: "x,old,1", 20_001: '"' + "x" * (2 << 20)}, "row 20000, column 'a': 'old'"),
        ({20_001: '"' + "x" * (2 << 20)}, "a row is longer than lamina's limit"),
    ],
    ids=["cell", "row", "cell above a long row", "long row"],
)
def test_the_first_error_is_reported(convert, on_any_cores, tmp_path, faults, message):
    convert(TWICE, "--names", "a,b")
    write_rows(tmp_path / "rows.csv", lambda i: f"{i},{i},1", faults)
    status, error, scores = on_any_cores("run", LAYERS, "rows.csv", output="out.csv")
    assert (status, scores) == (2, None)
    assert message in error


def test_arrays_of_several_types_share_a_block(convert, on_any_cores, tmp_path):
    convert(TWICE)
    rows = np.arange(2.0 * ROWS).reshape(-1, 2)
    rows[25_000] = np.nan
    words = ["run", LAYERS, "x=a.npy", "x=b.npy"]
    np.save(tmp_path / "a.npy", np.float32(rows[:20_000]))
    np.save(tmp_path / "b.npy", rows[20_000:])
    assert "the first is b.npy[5000]" in on_any_cores(*words, output="y.npy")[1]
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), 2 * rows)

    rows[[21_000, 32_000]] = 1e39
    np.save(tmp_path / "b.npy", rows[20_000:])
    assert "cannot use 'b.npy[1000]'" in on_any_cores(*words, output="y.npy")[1]


@pytest.mark.skipif(SANITIZED, reason="AddressSanitizer holds on to freed memory")
def test_a_wide_table_takes_little_memory(convert, program, tmp_path):
    convert("(float[N,20000] x) => (float[N,1] y) { y = ReduceMean<axes=[1]>(x) }")
    header = ",".join(["id", *(f"x_{i}" for i in range(20_000))])
    lines = (f"{i}" + f",{i % 2}" * 20_000 + "\n" for i in range(300))
    (tmp_path / "rows.csv").write_text(header + "\n" + "".join(lines))
    # A child's peak starts at its parent's, so the parent must be small.
    peak = "import os, sys; print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], {}), 0)[2][2])"
    words = [sys.executable, "-c", peak, program, "run", LAYERS, "rows.csv", "-o", "y.npy"]
    kilobytes = subprocess.check_output(words, cwd=tmp_path).split()[-1]
    np.testing.assert_allclose(np.load(tmp_path / "y.npy").ravel(), np.arange(300) % 2, atol=1e-3)
    assert int(kilobytes) < 160_000
