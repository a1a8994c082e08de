"""An open batch is taken where it is one, and the advice for other open sizes can be pasted."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from onnx_files import floats, model, node, value


def lstm(sizes):
    nodes = [
        node("Transpose", "x", "steps", perm=[1, 0, 2]),
        onnx.helper.make_node(
            "LSTM", ["steps", "w", "r", "", "", "h", "c"], ["", "y"], hidden_size=3
        ),
    ]
    inputs = [value("x", sizes), value("h", [1, "of_h", 3]), value("c", [1, "of_c", 3])]
    weights = {"w": floats(1, 12, 2), "r": floats(1, 12, 3)}
    return model(nodes, inputs, [value("y", [1, "of_y", 3])], weights)


def upsampling(rounding):
    mode = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": rounding}
    nodes = [
        node("Shape", "x", "shape"),
        node("Slice", "shape zero two", "kept"),
        node("Concat", "kept plane", "sizes", axis=0),
        node("Resize", "x none none sizes", "y", **mode),
    ]
    constants = {"zero": [0], "two": [2], "plane": [8, 8], "none": np.float32([])}
    return model(nodes, [value("x", ["n", 2, 4, 4])], [value("y", None)], constants, 11)


def of_one_input(name, sizes, op, *weights):
    constants = {f"w{i}": floats(*shape) for i, shape in enumerate(weights)}
    nodes = [onnx.helper.make_node(op, [name, *constants], ["y"])]
    return model(nodes, [value(name, sizes)], [value("y", None)], constants)


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (lstm(["n", 5, 2]), []),
        (lstm([1, 5, 2]), []),
        (lstm(["n", "t", 2]), ["--shape", "x=1,5,2"]),
        (upsampling("floor"), []),
    ],
)
def test_takes_the_batch(lamina, tmp_path, source, options):
    onnx.save(source, tmp_path / "m.onnx")
    done = lamina("convert", "m.onnx", "-o", ".", "--verify", "--json", *options)
    assert any("is taken for the batch" in note for note in json.loads(done.stdout)["notes"])


def test_a_resize_that_rounds_to_the_next_sample_works_across(lamina, tmp_path):
    onnx.save(upsampling("ceil"), tmp_path / "m.onnx")
    assert "may work across it" in lamina("convert", "m.onnx", "-o", ".", status=2).stderr


@pytest.mark.parametrize(
    "source",
    [
        lstm(["n", "t", 2]),
        of_one_input("the user's $x; *", ["n", "t", 4], "MatMul", (4, 3)),
        of_one_input("-x:0", [None, None, 4], "MatMul", (4, 3)),
        of_one_input("x", [None, None, None, None], "Conv", (2, 3, 3, 3)),
        of_one_input("x", ["n", "width"], "MatMul", (8, 3)),
        of_one_input("x", [1, "t"], "Softmax"),
    ],
)
def test_the_advice_can_be_pasted(lamina, program, tmp_path, source):
    onnx.save(source, tmp_path / "m.onnx")
    _, advice = lamina("convert", "m.onnx", "-o", ".", status=2).stderr.split(", as in: ")
    line = f'"$0" convert m.onnx -o . --verify {advice}'
    subprocess.run(["/bin/sh", "-c", line, program], cwd=tmp_path, check=True)


def test_the_advice_keeps_the_symbols_if_no_usual_size_works(lamina, tmp_path):
    onnx.save(of_one_input("x", ["n", "width"], "MatMul", (77, 3)), tmp_path / "m.onnx")
    done = lamina("convert", "m.onnx", "-o", ".", status=2)
    assert done.stderr.endswith("add, with numbers: --shape x=n,width\n")
