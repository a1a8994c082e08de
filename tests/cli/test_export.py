"""`lamina export`: the way back to ONNX, also with the server's weights."""

import json
import random
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import weights_table
from onnx import TensorProto, numpy_helper
from onnx_files import checked, floats, model, node, shape_of, value

LAYERS = "out/m.layers.json"
ML = "ai.onnx.ml"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def results(source, feeds):
    return onnxruntime.InferenceSession(source.SerializeToString()).run(None, feeds)


def assert_same(exported, source, feeds):
    for got, want in zip(results(exported, feeds), results(source, feeds), strict=True):
        if want.dtype.kind == "f":
            assert np.isfinite(want).all()
            atol = 1e-5 * np.abs(want).max()
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=atol, strict=True)
        else:
            np.testing.assert_array_equal(got, want, strict=True)


def ends(proto):
    return [
        (end.name, end.type.tensor_type.elem_type, shape_of(end))
        for end in (*proto.graph.input, *proto.graph.output)
    ]


@pytest.fixture
def convert(lamina):
    def run(source, *options):
        onnx.save(source, "m.onnx")
        return json.loads(lamina("convert", "m.onnx", "-o", "out", "--json", *options).stdout)

    return run


@pytest.fixture
def export(lamina):
    def run(*options):
        assert lamina("export", LAYERS, "-o", "back.onnx", *options).stderr == ""
        return checked("back.onnx")

    return run


@pytest.fixture
def round_trip(lamina, convert, export):
    def run(source, feeds, *options):
        convert(source, *options)
        exported = export()
        assert ends(exported) == ends(source)
        assert_same(exported, source, feeds)
        lamina("convert", "back.onnx", "-o", "again", "--verify")

    return run


def chain(steps, before, after, constants=None, types=(TensorProto.FLOAT,) * 2):
    """From x to y. A step is an operator, its further inputs and its attributes."""
    tensors = ["x", *(f"t{i}" for i in range(1, len(steps))), "y"]
    nodes = [
        node(op, f"{tensors[i]} {more}", tensors[i + 1], **attributes)
        for i, (op, more, attributes) in enumerate(steps)
    ]
    return model(nodes, [value("x", before, types[0])], [value("y", after, types[1])], constants)


def classifier(last=(), batch="batch"):
    steps = [
        ("Conv", "w1 b1", {"pads": [0, 0, 1, 1], "strides": [2, 2]}),
        ("BatchNormalization", "gamma beta mean variance", {"epsilon": 0.0}),
        ("LeakyRelu", "", {"alpha": 0.1}),
        ("MaxPool", "", {"kernel_shape": [2, 2]}),
        ("Flatten", "", {}),
        ("Gemm", "w2 b2", {}),
        ("Sigmoid", "", {}),
        ("MatMul", "w3", {}),
        *((op, "", {}) for op in last),
    ]
    constants = {"w1": floats(4, 3, 3, 3), "w2": floats(24, 6) / 99, "w3": floats(6, 5)}
    constants |= {"b2": floats(6) / 9, "variance": floats(4) ** 2 + 1}
    constants |= {name: floats(4, seed=i) for i, name in enumerate(["b1", "gamma", "beta", "mean"])}
    return chain(steps, [batch, 3, 8, 6], [batch, 5], constants)


PICTURES = {"x": floats(3, 3, 8, 6)}


@pytest.mark.parametrize(
    "options",
    ["", "--strict", "--head softmax", "--preset imagenet", "--preset caffe", "--shape x=1,3,8,6"],
)
def test_it_takes_and_gives_the_sources_tensors_whatever_the_options(round_trip, options):
    round_trip(classifier(), PICTURES, *options.split())


@pytest.mark.parametrize("last", ["Softmax", "LogSoftmax"])
def test_the_sources_own_softmax_stays(round_trip, last):
    round_trip(classifier([last]), PICTURES, "--head", "softmax")


def test_a_model_without_a_batch_gets_none(round_trip):
    round_trip(classifier(batch=1), {"x": PICTURES["x"][:1]})


def test_a_fixed_batch_is_opened(convert, export):
    convert(classifier(batch=3))
    assert ends(export()) == ends(classifier())


@pytest.mark.parametrize(
    "op",
    ["Relu", "Tanh", "Elu", "Softplus", "Exp", "Sin", "Cos", "Erf", "Floor", "Softsign", "Sign"],
)
def test_activations_and_recipes(round_trip, op):
    round_trip(chain([(op, "", {})], ["batch", 40], ["batch", 40]), {"x": 3 * floats(5, 40)})


@pytest.mark.parametrize(
    ("before", "order"),
    [
        (["batch", 4, 5, 3], [0, 3, 1, 2]),
        (["batch", 2, 3, 4], [0, 2, 3, 1]),
        ([5, "batch", 4], [2, 0, 1]),
        (["batch", 5, 4], [1, 0, 2]),
    ],
)
def test_elements_and_samples_keep_their_places(round_trip, before, order):
    steps = [("Transpose", "", {"perm": order}), ("Tanh", "", {})]
    x = floats(*(3 if size == "batch" else size for size in before))
    round_trip(chain(steps, before, [before[axis] for axis in order]), {"x": x})


def test_an_input_without_a_batch_serves_every_sample(round_trip):
    inputs = [value("x", ["batch", 4]), value("z", [1, 4])]
    source = model([node("Mul", "x z", "y")], inputs, [value("y", ["batch", 4])])
    round_trip(source, {"x": floats(3, 4), "z": floats(1, 4, seed=1)})


def test_whole_numbers_and_booleans_keep_their_types(round_trip):
    source = model(
        [
            node("Gather", "table x", "rows"),
            node("ArgMax", "rows", "best", axis=2, keepdims=0),
            node("Greater", "rows zero", "signs"),
        ],
        [value("x", ["batch", 2], TensorProto.INT64)],
        [
            value("best", ["batch", 2], TensorProto.INT64),
            value("signs", ["batch", 2, 4], TensorProto.BOOL),
        ],
        {"table": floats(9, 4), "zero": np.float32(0)},
    )
    round_trip(source, {"x": np.arange(-1, 9).reshape(5, 2)})


def test_texts_go_in_and_come_out(round_trip):
    numbers = {"keys_strings": ["red", "grün", ""], "values_int64s": [2, 0, 1], "default_int64": 3}
    names = {"keys_int64s": [0, 1, 2], "values_strings": ["a", "b", "c"], "default_string": "?"}
    steps = [("LabelEncoder", "", {"domain": ML, **keys}) for keys in (numbers, names)]
    source = chain(steps, ["batch", 1], ["batch", 1], types=(TensorProto.STRING,) * 2)
    source.opset_import.add(domain=ML, version=2)
    round_trip(source, {"x": np.array([["grün"], [""], ["blue"], ["red"]], object)})


def test_missing_values_are_filled_only_where_the_source_fills_them(convert, export, round_trip):
    fill = {"domain": ML, "imputed_value_floats": [5.0, -7.0], "replaced_value_float": np.nan}
    steps = [("Imputer", "", fill), ("MatMul", "w", {})]
    source = chain(steps, ["batch", 2], ["batch", 3], {"w": floats(2, 3)})
    source.opset_import.add(domain=ML, version=2)
    x = np.float32([[np.nan, 1], [2, np.nan], [3, 4]])
    round_trip(source, {"x": x})

    spec = json.loads(Path(LAYERS).read_text())
    assert spec["inputs"][0]["missing"] == [5, -7]
    spec["inputs"][0]["missing"][1] = None
    Path(LAYERS).write_text(json.dumps(spec))
    assert np.isnan(results(export(), {"x": x})[0]).all(axis=1).tolist() == [False, True, False]


def test_the_layers_of_format_1_are_exported(lamina):
    files = sorted(Path(__file__).with_name("format_1").glob("**/*.layers.json"))
    assert files
    for layers in files:
        lamina("export", layers, "-o", "back.onnx")
        declared = json.loads(layers.read_text())
        assert [(name, shape) for name, _, shape in ends(checked("back.onnx"))] == [
            (end["tensor"], end["shape"]) for end in declared["inputs"] + declared["outputs"]
        ]


def positive(*shape):
    return np.abs(floats(*shape)) + 0.5


MAPS = ["batch", 2, 6, 6]
TUNED = {
    "classifier": (classifier(), PICTURES["x"]),
    # With its first weights the divisor is positive, and of a narrow range.
    "reciprocal": (
        chain(
            [("Sigmoid", "", {}), ("Conv", "w b", {}), ("Reciprocal", "", {})],
            MAPS,
            MAPS,
            {"w": positive(2, 2, 1, 1), "b": positive(2)},
        ),
        floats(3, 2, 6, 6),
    ),
    "kernels that look like recipes": (
        chain(
            [
                ("Conv", "w1", {"group": 2}),
                ("Conv", "w2", {}),
                ("Relu", "", {}),
                ("Conv", "w3", {}),
                ("Abs", "", {}),
            ],
            MAPS,
            MAPS,
            {
                "w1": np.ones((2, 1, 1, 1), "f"),
                "w2": np.eye(2, dtype="f").reshape(2, 2, 1, 1),
                "w3": np.eye(2, dtype="f")[::-1].reshape(2, 2, 1, 1),
            },
        ),
        floats(3, 2, 6, 6),
    ),
    "dilated and transposed": (
        chain(
            [
                ("Conv", "w1", {"dilations": [2, 2]}),
                ("HardSwish", "", {}),
                ("ConvTranspose", "w2 b", {"strides": [2, 2]}),
            ],
            MAPS,
            ["batch", 2, 9, 9],
            {"w1": floats(3, 2, 2, 2), "w2": floats(3, 2, 3, 3), "b": floats(2)},
        ),
        floats(3, 2, 6, 6),
    ),
    "embedding": (
        model(
            [node("Gather", "table x", "a"), node("MatMul", "a w", "b"), node("Abs", "b", "y")],
            [value("x", ["batch", 5], TensorProto.INT64)],
            [value("y", ["batch", 5, 3])],
            {"table": positive(300, 4), "w": floats(4, 3)},
        ),
        np.arange(15).reshape(3, 5) * 21,
    ),
}


def trained(arrays, factor=-40):
    return {name: a * (9 if "variance" in name else factor) for name, a in arrays.items()}


@pytest.mark.parametrize("factor", [-40, 1 / 64])
@pytest.mark.parametrize("kind", TUNED)
def test_changed_weights_give_what_the_source_gives_with_them(convert, export, kind, factor):
    source, x = TUNED[kind]
    convert(source)
    rows = weights_table.rows_of(LAYERS, lambda arrays: trained(arrays, factor))
    random.Random(0).shuffle(rows)
    weights_table.write("tuned.csv", rows)

    changed = onnx.ModelProto.FromString(source.SerializeToString())
    for tensor in changed.graph.initializer:
        [array] = trained({tensor.name: numpy_helper.to_array(tensor)}, factor).values()
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    assert not np.allclose(results(changed, {"x": x}), results(source, {"x": x}), rtol=0.1)
    assert_same(export("--weights", "tuned.csv"), changed, {"x": x})


def linear_model(rows, factor=1, **attributes):
    """With `classlabels_ints` it is a classifier."""
    classes = len(attributes.get("classlabels_ints", []))
    outputs = [value("y", ["batch", classes or rows])]
    outputs = [value("label", ["batch"], TensorProto.INT64), *outputs] if classes else outputs
    linear = node(
        "LinearClassifier" if classes else "LinearRegressor",
        "scaled",
        " ".join(output.name for output in outputs),
        domain=ML,
        coefficients=floats(rows * 4) * factor,
        intercepts=floats(rows, seed=1) * factor,
        **attributes,
    )
    scaler = node("Scaler", "x", "scaled", domain=ML, offset=floats(4), scale=positive(4))
    return model([scaler, linear], [value("x", ["batch", 4])], outputs, domains=[ML])


@pytest.mark.parametrize("factor", [-40, 1 / 64])
@pytest.mark.parametrize(
    ("rows", "attributes"),
    [
        (2, {"targets": 2}),
        (1, {"classlabels_ints": [5, 2]}),
        (2, {"classlabels_ints": [0, 1], "post_transform": "LOGISTIC"}),
        (3, {"classlabels_ints": [4, -1, 9], "post_transform": "SOFTMAX"}),
    ],
)
def test_a_linear_models_coefficients_are_trained(convert, export, rows, attributes, factor):
    summary = convert(linear_model(rows, **attributes))
    assert not [note for note in summary["notes"] if note.startswith("training ")]
    tuned = weights_table.rows_of(LAYERS, lambda arrays: trained(arrays, factor))
    weights_table.write("tuned.csv", tuned)
    changed = linear_model(rows, factor, **attributes)
    assert_same(export("--weights", "tuned.csv"), changed, {"x": floats(20, 4)})


def test_a_recipes_constants_survive_the_digits_that_a_table_drops(convert, export):
    source = chain([("Floor", "", {})], ["batch", 40], ["batch", 40])
    convert(source)
    weights_table.write("tuned.csv", weights_table.rows_of(LAYERS), digits=6)
    assert export("--weights", "tuned.csv") == export()


def test_a_changed_fixed_layer_is_taken_and_named(lamina, convert):
    convert(chain([("Mul", "c", {})], ["batch", 1], ["batch", 1], {"c": np.float32(2)}))
    weights_table.write("tuned.csv", [(1, 0, 7)])
    done = lamina("export", LAYERS, "-o", "back.onnx", "--weights", "tuned.csv")
    assert "changes 1 fixed layer, first 'mul_0'" in done.stderr
    assert results(checked("back.onnx"), {"x": np.float32([[3]])})[0] == 21


@pytest.fixture
def one_layer(convert):
    """Gives the rows of its table."""
    steps = [("Gemm", "w b", {"name": "head"})]
    convert(chain(steps, ["batch", 2], ["batch", 2], {"w": floats(2, 2), "b": floats(2)}))
    return [(1, index, index + 1) for index in range(6)]


def assert_weights_count_up(exported):
    assert results(exported, {"x": np.float32([[10, 100]])})[0].tolist() == [[315, 426]]


@pytest.mark.parametrize("first", [0, 1])
def test_a_dense_layers_weights_go_by_input_and_then_by_output(one_layer, export, first):
    weights_table.write("tuned.csv", [(n, index + first, w) for n, index, w in one_layer])
    assert_weights_count_up(export("--weights", "tuned.csv"))


def test_a_table_from_a_spreadsheet(one_layer, export):
    lines = [f"{w},0;{n};{index};x" for n, index, w in one_layer]
    text = "\r\n".join(["_weight_;_LAYERID_;_WeightID_;remark", *lines, ""])
    Path("tuned.csv").write_text(text, encoding="utf-8-sig", newline="")
    assert_weights_count_up(export("--weights", "tuned.csv"))


def test_the_models_table_numbers_the_layers(lamina, one_layer, export):
    weights_table.write("tuned.csv", [(7, index, w) for _, index, w in one_layer])
    options = ["--weights", "tuned.csv", "--model-table", "model.csv"]
    Path("model.csv").write_text("_DLKey0_,_DLLayerID_\nm,.\nhead,7\nhead,7\nx,3\n")
    assert_weights_count_up(export(*options))

    Path("model.csv").write_text("_DLKey0_,_DLLayerID_\nx,3\n")
    assert "has no layer 'head'" in lamina("export", LAYERS, "-o", "b", *options, status=2).stderr


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ([], "layer 'head': it has 5 weights for it, and the layer has 6"),
        ([(1, 5, 0), (1, 6, 0)], "layer 'head': it has 7 weights"),
        ([(1, 6, 0)], "layer 'head': the numbers of its weights have a gap"),
        ([(1, 9, 0)], "row 6, column '_WeightID_': layer 'head' has 6 weights"),
        ([(1, 4, 0)], "weight 4 of layer 'head' comes twice"),
        ([(1, 5, np.nan)], "a weight of layer 'head' is missing or not finite"),
        ([(1, 5, 1e39)], "a weight of layer 'head' is missing or not finite"),
        ([(0, 0, 0)], "layer 'x' has 0 weights"),
        ([(2, 0, 0)], "none of the 2 layers has the number 2"),
        ([(1, -1, 0)], "'-1' is no whole number"),
    ],
)
def test_a_table_that_does_not_fit_is_an_error(lamina, one_layer, last, cause):
    weights_table.write("tuned.csv", one_layer[:-1] + last)
    done = lamina("export", LAYERS, "-o", "back.onnx", "--weights", "tuned.csv", status=2)
    assert cause in done.stderr
    assert not Path("back.onnx").exists()


@pytest.mark.parametrize("target", [LAYERS, "out/m_weights.onnxmodel.h5", "tuned.csv"])
def test_no_source_is_overwritten(lamina, one_layer, target):
    weights_table.write("tuned.csv", one_layer)
    before = Path(target).read_bytes()
    done = lamina("export", LAYERS, "-o", target, "--weights", "tuned.csv", status=2)
    assert "would replace" in done.stderr
    assert Path(target).read_bytes() == before
