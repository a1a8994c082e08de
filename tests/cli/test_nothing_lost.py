import json
import os
import shutil
import subprocess
from itertools import count
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest
from confined import PROGRAM, run_limited, run_with_mounts
from onnx import helper, numpy_helper
from stepping import Stepped

LAYERS, WEIGHTS = "m.layers.json", "m_weights.onnxmodel.h5"


def save_dense(folder, last_weight, rows=300, **options):
    """Models that differ in their last weight alone."""
    kernel = np.ones((rows, 500), np.float32)
    kernel[-1, -1] = last_weight
    graph = helper.make_graph(
        [helper.make_node("Gemm", ["x", "w"], ["y"], transB=1)],
        "g",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 500])],
        [onnx.ValueInfoProto(name="y")],
        [numpy_helper.from_array(kernel, "w")],
    )
    folder.mkdir(exist_ok=True)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "m.onnx", **options)


def contents(folder):
    """Everything in a folder, hidden or not."""
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def listing(folder):
    return {(path, path.stat().st_size) for path in folder.rglob("*")}


@pytest.fixture
def pairs(lamina, tmp_path):
    """The results of old/m.onnx and new/m.onnx. The folder `out` holds the first."""
    for name, last_weight in ("old", 2), ("new", 3), ("bad", np.nan):
        save_dense(tmp_path / name, last_weight)
    lamina("convert", "old/m.onnx", "-o", "out")
    lamina("convert", "new/m.onnx", "-o", "new/out")
    return contents(tmp_path / "out"), contents(tmp_path / "new/out")


def paused(tmp_path, source):
    return Stepped([PROGRAM, "convert", f"{source}/m.onnx", "-o", "out"], tmp_path)


def is_writing(tmp_path):
    return lambda: any(tmp_path.glob("out/.lamina-staging/*.new1"))


def test_a_mixed_pair_is_noticed_by_one_weight(lamina, tmp_path, pairs):
    old, new = (json.loads(pair[LAYERS]) for pair in pairs)
    assert old | {"id": new["id"]} == new
    shutil.copy(tmp_path / "new/out" / WEIGHTS, tmp_path / "out")
    assert "another conversion" in lamina("verify", "old/m.onnx", f"out/{LAYERS}", status=2).stderr


def test_the_id_reaches_a_weights_file_of_the_newer_format(lamina, save_model, tmp_path):
    names = [f"t{i:031}" for i in range(2100)]
    nodes = []
    for before, after in zip(["x", *names], names, strict=False):
        nodes.append(helper.make_node("MatMul", [before, "w"], [f"m{after}"], name=after))
        nodes.append(helper.make_node("Tanh", [f"m{after}"], [after]))
    lamina("convert", save_model(nodes, {"x": [1, 2]}, names[-1:], {"w": (2, 2)}), "-o", ".")
    assert (tmp_path / WEIGHTS).read_bytes()[8] == 2  # the superblock's version
    with h5py.File(tmp_path / WEIGHTS) as weights:
        stamped = weights.attrs["lamina_id"][0].decode()
    assert stamped == json.loads((tmp_path / LAYERS).read_text())["id"]


@pytest.mark.parametrize("has_earlier", [True, False])
def test_killed_after_each_change_to_the_folder(lamina, tmp_path, pairs, has_earlier):
    old, new = pairs
    out = tmp_path / "out"
    earlier = old if has_earlier else {}
    states_without_layers = 0
    for changes in count(1):
        shutil.rmtree(out)
        out.mkdir()
        for name, content in earlier.items():
            (out / name).write_bytes(content)
        with paused(tmp_path, "new") as run:
            run.run_until((out / ".lamina-staging").exists)
            for _ in range(changes - 1):
                before = listing(out)
                run.run_until(lambda before=before: listing(out) != before)
        left = contents(out)
        if LAYERS in left:
            assert {name: left.get(name) for name in new} in (earlier, new)
        else:
            states_without_layers += 1

        # Even a run that fails clears up, and brings back what a killed one had moved away.
        lamina("convert", "bad/m.onnx", "-o", "out", status=2)
        assert contents(out) == (new if left.get(LAYERS) == new[LAYERS] else earlier)
        if left == new:
            break
    assert states_without_layers >= 3


def test_another_model_clears_up_after_a_killed_run(lamina, samples, tmp_path, pairs):
    with paused(tmp_path, "new") as run:
        run.run_until(lambda: not (tmp_path / "out" / WEIGHTS).exists())
    lamina("convert", samples / "digits.onnx", "-o", "out")
    left = contents(tmp_path / "out")
    assert {name: left[name] for name in left if not name.startswith("digits")} == pairs[0]


def test_a_second_run_of_the_same_name_waits(lamina, samples, tmp_path, pairs):
    with paused(tmp_path, "old") as first:
        first.run_until(is_writing(tmp_path))
        lamina("convert", samples / "digits.onnx", "-o", "out")  # another name need not wait
        command = [PROGRAM, "convert", "new/m.onnx", "-o", "out"]
        second = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL)
        while f" {second.pid} " not in Path("/proc/locks").read_text():
            with pytest.raises(subprocess.TimeoutExpired):
                second.wait(0.01)
        assert first.finish() == (0, "")
    assert second.wait() == 0
    left = contents(tmp_path / "out")
    assert len(left) == 4
    assert pairs[1].items() <= left.items()


def test_good_and_failing_runs_race_into_a_new_folder(tmp_path, pairs):
    runs = [
        subprocess.Popen([PROGRAM, "convert", f"{source}/m.onnx", "-o", "a/b"], cwd=tmp_path)
        for source in ("bad", "old", "bad", "new") * 2
    ]
    assert [run.wait() for run in runs] == [2, 0] * 4
    assert contents(tmp_path / "a/b") in pairs


@pytest.mark.parametrize("stops", range(1, 7))
def test_others_remove_and_restore_a_folder_while_it_is_created(tmp_path, pairs, stops):
    parent = tmp_path / "a"
    with Stepped([PROGRAM, "convert", "new/m.onnx", "-o", "a/b"], tmp_path) as run:
        run.run_until(parent.exists)
        parent.rmdir()
        taken = count()
        run.run_until(lambda: next(taken) == stops)
        parent.mkdir(exist_ok=True)
        assert run.finish() == (0, "")
    assert contents(parent / "b") == pairs[1]


# The weights take 600 KB. Above 4 MB their space is claimed before they are written.
@pytest.mark.parametrize(
    ("options", "rows"), [("size=900k", 300), ("size=900k", 3000), ("nr_inodes=6", 300)]
)
def test_a_full_disk(tmp_path, pairs, options, rows):
    save_dense(tmp_path / "new", 3, rows)
    done = run_with_mounts(
        tmp_path,
        f"mkdir disk && mount -t tmpfs -o {options} tmpfs disk && cp out/* disk",
        '"$0" convert new/m.onnx -o disk; status=$?; cp -a disk after; exit $status',
    )
    assert done.returncode == 2
    assert "No space left on device" in done.stderr
    assert contents(tmp_path / "after") == pairs[0]


@pytest.mark.parametrize("folder", ["out", "not/yet"])
def test_a_limit_on_file_sizes(tmp_path, pairs, folder):
    before = contents(tmp_path)
    done = run_limited(tmp_path, "convert", "new/m.onnx", "-o", folder, FSIZE=100_000)
    assert done.returncode == 2
    assert f"'{folder}/{WEIGHTS}': File too large" in done.stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("folder", ["out", "out/below"])
@pytest.mark.parametrize(
    ("setup", "prefix", "cause"),
    [
        ("mount --bind -o ro out out", "", "Read-only file system"),
        # Without its capabilities, root obeys permissions.
        ("chmod a-w out && setpriv -V", "setpriv --bounding-set=-all", "Permission denied"),
    ],
)
def test_an_unwritable_folder(tmp_path, pairs, folder, setup, prefix, cause):
    done = run_with_mounts(
        tmp_path, f"{setup} > /dev/null", f'{prefix} "$0" convert new/m.onnx -o {folder}'
    )
    assert done.returncode == 2
    assert f"'{folder}': {cause}" in done.stderr
    assert contents(tmp_path / "out") == pairs[0]


@pytest.mark.parametrize("folder", ["file", "file/below", "link", "link/below"])
def test_a_folder_that_cannot_be(lamina, samples, tmp_path, folder):
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to("nowhere")
    assert (
        f"'{folder}'" in lamina("convert", samples / "digits.onnx", "-o", folder, status=2).stderr
    )


@pytest.mark.parametrize("file", ["m.onnx", "m.data"])
@pytest.mark.parametrize("event", ["shrank", "changed"])
def test_a_source_that_changes_while_it_is_read(tmp_path, pairs, file, event):
    save_dense(tmp_path / "new", 3, save_as_external_data=file == "m.data", location="m.data")
    source = tmp_path / "new" / file
    with paused(tmp_path, "new") as run:
        run.run_until(is_writing(tmp_path))
        if event == "shrank":
            os.truncate(source, 300_000)
        else:
            source.write_bytes(bytes(source.stat().st_size))
        status, messages = run.finish()
    assert status == 2
    assert f"{file}': the file {event} while it was in use" in messages
    assert contents(tmp_path / "out") == pairs[0]
