import json
import subprocess

import numpy as np
import onnx
import pytest
from onnx_files import (
    annotated,
    assert_annotations_kept,
    checked,
    floats,
    model,
    names,
    node,
    run,
    shape_of,
    value,
)


@pytest.fixture(autouse=True)
def net(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nodes = [
        node("Conv", "x w", "c", name="/stem/Conv", pads=[0, 0, 0, 0], auto_pad="NOTSET", group=1),
        node("LeakyRelu", "c", "r", alpha=0.5),
        node("LeakyRelu", "r", "y"),
    ]
    inputs = [value("x", ["N", 3, 8, 8]), value("w", [4, 3, 3, 3])]
    whole = model(nodes, inputs, [value("y", ["N", 4, 6, 6])], {"w": floats(4, 3, 3, 3)})
    onnx.save(onnx.shape_inference.infer_shapes(whole), "net.onnx")


@pytest.fixture
def inspect(lamina):
    return lambda *words: json.loads(lamina("inspect", *words, "--json").stdout)


@pytest.fixture
def pair():
    nodes = [node("Relu", "b", "p"), node("Neg", "a", "q")]
    inputs = [value("b", [2, 2]), value("a", [3], onnx.TensorProto.INT32)]
    outputs = [value("p", [2, 2]), value("q", [3], onnx.TensorProto.INT32)]
    onnx.save(model(nodes, inputs, outputs), "pair.onnx")


def test_inspect_gives_ends_counts_and_a_verdict(inspect, lamina):
    found = inspect("net.onnx")
    assert found["inputs"] == [{"name": "x", "dtype": "float", "shape": [-1, 3, 8, 8]}]
    assert found["outputs"] == [{"name": "y", "dtype": "float", "shape": [-1, 4, 6, 6]}]
    assert found["op_counts"] == {"Conv": 1, "LeakyRelu": 2}
    assert found["converts"]
    assert "nodes" not in found
    done = lamina("inspect", "net.onnx", "--op", "conv")
    assert "warning: input 'x' has unknown sizes" in done.stderr
    for text in ["x  float [N,3,8,8]", "LeakyRelu  2", "Node '/stem/Conv'", "It converts."]:
        assert text in done.stdout


def test_inspect_names_every_dtype_and_scalars(inspect):
    ends = [value(f"t{code}", [], code) for code in range(1, 14)]
    onnx.save(model([], ends, ends), "m.onnx")
    inputs = inspect("m.onnx")["inputs"]
    expected = "float uint8 int8 uint16 int16 int32 int64 str bool float16 double uint32 uint64"
    assert " ".join(end["dtype"] for end in inputs) == expected
    assert all(end["shape"] == [] for end in inputs)


def test_inspect_describes_the_nodes_of_an_operator(inspect):
    found = inspect("net.onnx", "--op", "Conv", "--shape", "x=2,3,10,9")
    assert found["nodes"] == [
        {
            "op_type": "Conv",
            "layer": "/stem/Conv",
            "input_dtype": ["float", "float"],
            "input_shape": [[2, 3, 10, 9], [4, 3, 3, 3]],
            "output_dtype": ["float"],
            "output_shape": [[2, 4, 8, 7]],
            "attr": [
                {"name": "auto_pad", "type": "str", "value": "NOTSET"},
                {"name": "group", "type": "int", "value": 1},
                {"name": "pads", "type": "list_int", "value": [0, 0, 0, 0]},
            ],
        }
    ]
    assert found["warnings"] == []
    first, second = inspect("net.onnx", "--op", "LeakyRelu")["nodes"]
    assert (first["layer"], second["layer"]) == ("layer1", "layer2")
    assert first["attr"] == [{"name": "alpha", "type": "float", "value": 0.5}]
    assert inspect("net.onnx", "--op", "Gemm")["nodes"] == []


def test_inspect_types_tensors_that_fold_away(inspect):
    nodes = [node("Shape", "x", "s"), node("Abs", "s", "t"), node("Reshape", "x t", "y")]
    onnx.save(model(nodes, [value("x", [2, 3])], [value("y", None)]), "m.onnx")
    found = inspect("m.onnx", "--op", "Abs")
    assert found["nodes"][0]["input_shape"] == [[2]]
    assert found["outputs"][0]["shape"] == [2, 3]


def test_inspect_lists_obstacles_and_leaves_unknown_types_null(inspect, lamina):
    nodes = [node("Magic", "x", "m", domain="own", name="\x1b[2J"), node("Relu", "m", "y")]
    onnx.save(model(nodes, [value("x", [1, 4])], [value("y", None)], domains=["own"]), "m.onnx")
    found = inspect("m.onnx", "--op", "Magic")
    assert (found["nodes"][0]["output_dtype"], found["nodes"][0]["output_shape"]) == ([None],) * 2
    assert not found["converts"]
    assert found["op_counts"] == {"own:Magic": 1, "Relu": 1}
    assert found["convertibleOutputs"] == []
    assert [obstacle["node"] for obstacle in found["obstacles"]] == ["\x1b[2J"]
    text = lamina("inspect", "m.onnx").stdout
    assert "It does not convert: 1 obstacle" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(("inputs", "cause"), [("x x", "'bad'"), ("x gone", "'gone'")])
def test_inspect_goes_on_after_inference_fails(inspect, inputs, cause):
    nodes = [node("MatMul", inputs, "y", name="bad")]
    onnx.save(model(nodes, [value("x", [2, 3])], [value("y", None)]), "m.onnx")
    found = inspect("m.onnx")
    assert cause in found["warnings"][0]
    assert cause in found["conversionError"]
    assert found["op_counts"] == {"MatMul": 1}


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_inspect_agrees_with_convert_on_weights_that_are_not_finite(inspect, lamina, bad):
    constants = {"w": floats(600, 500), "b": floats(500)}
    constants["w"].flat[-1] = bad
    ends = [value("x", [1, 600])], [value("y", [1, 500])]
    onnx.save(model([node("Gemm", "x w b", "y")], *ends, constants), "m.onnx")
    found = inspect("m.onnx")
    assert not found["converts"]
    assert found["conversionError"] in lamina("convert", "m.onnx", "-o", "out", status=2).stderr


def test_reshape_replaces_stale_shapes(lamina):
    done = lamina("reshape", "net.onnx", "-o", "out.onnx", "--shape", "x=2,3,10,9")
    assert json.loads(done.stdout) == {"new_model_path": "out.onnx"}
    graph = checked("out.onnx").graph
    assert [shape_of(info) for info in [*graph.value_info, *graph.output]] == [[2, 4, 8, 7]] * 3
    assert run("out.onnx", x=floats(2, 3, 10, 9))["y"].shape == (2, 4, 8, 7)


def test_reshape_takes_the_template_and_a_folder(lamina, tmp_path):
    template = json.loads(lamina("inspect", "net.onnx", "--shape-template").stdout)
    assert template == {"x": {"ori_shape": [-1, 3, 8, 8], "new_shape": []}}
    template["x"]["new_shape"] = ["8", 3, "32", 32]
    text = json.dumps(template, indent=1).replace("\n", "\r\n")
    (tmp_path / "s.json").write_text(text, encoding="utf-8-sig")
    (tmp_path / "out").mkdir()
    done = lamina("reshape", "net.onnx", "-o", "out", "--shapes", "s.json")
    assert json.loads(done.stdout) == {"new_model_path": "out/net8_3_32_32.onnx"}
    assert shape_of(checked("out/net8_3_32_32.onnx").graph.output[0]) == [8, 4, 30, 30]


@pytest.mark.usefixtures("pair")
def test_reshape_keeps_order_types_and_empty_shapes(lamina, tmp_path):
    (tmp_path / "s.json").write_text('{"a": {"new_shape": [5, 1]}, "b": {"new_shape": []}}')
    lamina("reshape", "pair.onnx", "-o", "out.onnx", "--shapes", "s.json")
    inputs = checked("out.onnx").graph.input
    assert names(inputs) == ["b", "a"]
    assert [shape_of(info) for info in inputs] == [[2, 2], [5, 1]]
    assert inputs[1].type.tensor_type.elem_type == onnx.TensorProto.INT32


@pytest.mark.usefixtures("pair")
def test_reshape_asks_again_and_skips(program, tmp_path):
    def answer(text):
        words = [program, "reshape", "pair.onnx", "-o", "out.onnx", "--interactive"]
        return subprocess.run(words, input=text, text=True, capture_output=True)

    assert answer("n\n").returncode == 2
    assert not (tmp_path / "out.onnx").exists()
    assert answer("N\r\nwide\n0,2\n\n4, 5\r\n").stderr.count("New shape of 'a'") == 4
    assert [shape_of(info) for info in checked("out.onnx").graph.input] == [[2, 2], [4, 5]]


def test_reshape_reaches_into_subgraphs_and_keeps_the_rest(lamina):
    onnx.save(annotated(), "m.onnx")
    lamina("reshape", "m.onnx", "-o", "m.onnx", "--shape", "3")
    written = checked("m.onnx")
    assert_annotations_kept(written)
    assert shape_of(written.graph.output[0]) == [3]
    np.testing.assert_array_equal(run("m.onnx", x=[1, -2, 3])["y"], [2, 4, 6])


@pytest.mark.parametrize(
    ("option", "text", "cause"),
    [
        ("--shape", "z=1,3,8,8", "no input 'z'"),
        ("--shape", "w=4,3,3,3", "no input 'w'"),
        ("--shape", "x=0,3,8,8", "above 0"),
        ("--shape", "x=1,3,8", "'/stem/Conv'"),
        ("--shape", "x=1,5,8,8", "'/stem/Conv'"),
        ("--shapes", '{"z": {"new_shape": []}}', "no input 'z'"),
        ("--shapes", '{"x": {"new_shape": [1.5]}}', "above 0"),
        ("--shapes", '{"x": {"new_shape": ["-1"]}}', "above 0"),
        ("--shapes", '{"x": {"new_shape": ["many"]}}', "above 0"),
        ("--shapes", '{"x": {"new_shape": []}, "x": {}}', "twice"),
        ("--shapes", '{"x": [1]}', "needs the form"),
        ("--shapes", "{", "parse error"),
    ],
)
def test_reshape_errors_write_nothing(lamina, tmp_path, option, text, cause):
    (tmp_path / "s.json").write_text(text)
    argument = text if option == "--shape" else "s.json"
    done = lamina("reshape", "net.onnx", "-o", "new/out.onnx", option, argument, status=2)
    assert cause in done.stderr
    assert not (tmp_path / "new").exists()
