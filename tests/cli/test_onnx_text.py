"""Where ONNX Runtime departs from ONNX, the layers follow ONNX, and verification passes."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnx_files import model, node, value

ROWS = np.float32([[-2, 0.5], [0.3, -1], [1, 4], [5, 1], [0.7, 0.2]])
STUMPS = {
    "nodes_treeids": [0, 0, 0, 1, 1, 1],
    "nodes_nodeids": [0, 1, 2, 0, 1, 2],
    "nodes_featureids": [0, 0, 0, 1, 0, 0],
    "nodes_values": [0.5, 0.0, 0.0, 1.0, 0.0, 0.0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"] * 2,
    "nodes_truenodeids": [1, 0, 0] * 2,
    "nodes_falsenodeids": [2, 0, 0] * 2,
    "nodes_missing_value_tracks_true": [0, 0, 0, 1, 0, 0],
}


def leaves(prefix, *weights):
    """The weights of the four leaves, for each target."""
    return {
        f"{prefix}_treeids": [0, 0, 1, 1] * len(weights),
        f"{prefix}_nodeids": [1, 2, 1, 2] * len(weights),
        f"{prefix}_ids": [target for target in range(len(weights)) for _ in range(4)],
        f"{prefix}_weights": [float(weight) for own in weights for weight in own],
    }


def predictor(op, version=3, **attributes):
    outputs = ["label", "y"] if op.endswith("Classifier") else ["y"]
    only = helper.make_node(op, ["x"], outputs, domain="ai.onnx.ml", **attributes)
    ends = [onnx.ValueInfoProto(name=name) for name in outputs]
    graph = helper.make_graph([only], "g", [value("x", ["n", 2])], ends)
    opsets = [helper.make_opsetid("ai.onnx.ml", version)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


@pytest.fixture
def scores(lamina, tmp_path):
    """Convert and verify a model, and give its outputs for some rows."""

    def run(source, rows=ROWS):
        onnx.save(source, tmp_path / "m.onnx")
        np.save(tmp_path / "x.npy", rows)
        assert "ONNX Runtime" in lamina("convert", "m.onnx", "-o", ".", "--verify").stdout
        lamina("verify", "m.onnx", "m.layers.json", "--input", "x.npy")
        lamina("run", "m.layers.json", "x.npy", "-o", "y.npy")
        return [np.load(path) for path in sorted(tmp_path.glob("y*.npy"))]

    return run


def assert_as_reference(scores, source, rows=ROWS):
    wanted = ReferenceEvaluator(source).run(None, {"x": rows})
    for got, want in zip(scores(source, rows), wanted, strict=True):
        np.testing.assert_allclose(got.reshape(want.shape), want, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("transform", ["LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize("base", [{}, {"base_values": [-0.35]}])
@pytest.mark.parametrize("weights", [[0.1, 2.0, 0.2, 0.13], [-0.6, 2.0, 0.2, -3.0]])
def test_trees_of_two_classes_take_their_transform(scores, transform, base, weights):
    trees = STUMPS | leaves("class", weights) | base
    source = predictor(
        "TreeEnsembleClassifier", classlabels_int64s=[7, 3], post_transform=transform, **trees
    )
    assert_as_reference(scores, source)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC"])
@pytest.mark.parametrize("base", [{}, {"base_values": [0.25, -0.05]}])
def test_of_two_classes_with_scores_the_higher_wins(scores, transform, base):
    trees = STUMPS | leaves("class", [0.4, 0.1, 0.45, 0], [0.1, 0.4, 0.07, 0.5]) | base
    source = predictor(
        "TreeEnsembleClassifier", classlabels_int64s=[7, 3], post_transform=transform, **trees
    )
    assert_as_reference(scores, source)


def test_a_missing_value_takes_its_own_branch_of_an_inequality(scores):
    unequal = {"nodes_modes": ["BRANCH_NEQ", "LEAF", "LEAF"] * 2}
    trees = STUMPS | unequal | leaves("target", [1, 2, 10, 20])
    rows = np.float32([[np.nan, np.nan], [0.5, 1], [0, 0], [np.nan, 1]])
    assert_as_reference(scores, predictor("TreeEnsembleRegressor", n_targets=1, **trees), rows)


def test_a_fraction_is_no_member_of_a_set(scores):
    source = predictor(
        "TreeEnsemble",
        5,
        n_targets=1,
        tree_roots=[0],
        nodes_modes=helper.make_tensor("modes", TensorProto.UINT8, [1], [6]),
        nodes_featureids=[1],
        nodes_splits=helper.make_tensor("splits", TensorProto.FLOAT, [1], [0]),
        nodes_truenodeids=[0],
        nodes_trueleafs=[1],
        nodes_falsenodeids=[1],
        nodes_falseleafs=[1],
        leaf_targetids=[0, 0],
        leaf_weights=helper.make_tensor("weights", TensorProto.FLOAT, [2], [1, 2]),
        membership_values=helper.make_tensor("sets", TensorProto.FLOAT, [4], [0, 4, 70, np.nan]),
    )
    (got,) = scores(source, np.float32([[0, 0], [0, 0.5], [0, 4], [0, 4.25], [0, 1], [0, np.nan]]))
    assert got.ravel().tolist() == [1, 2, 1, 2, 2, 2]


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("TreeEnsembleRegressor", {"n_targets": 1} | STUMPS | leaves("target", [1, -2, 0.5, 3])),
        ("LinearRegressor", {"coefficients": [1.0, -0.5], "intercepts": [0.2]}),
        ("SVMRegressor", {"coefficients": [1.0, -0.5], "rho": [0.2], "n_supports": 0}),
    ],
)
def test_a_single_score_takes_its_transform(scores, op, attributes):
    if op == "SVMRegressor":
        attributes = attributes | {"kernel_params": [0.0, 0.0, 0.0]}
    raw = (
        ROWS @ [1, -0.5] + 0.2
        if "coefficients" in attributes
        else np.array([1.5, 1.5, 1, -1.5, -1.5])
    )
    (got,) = scores(predictor(op, post_transform="LOGISTIC", **attributes))
    np.testing.assert_allclose(got.ravel(), 1 / (1 + np.exp(-raw)), rtol=1e-5)


def test_one_decision_for_two_classes_takes_its_transform(scores):
    linear = {"coefficients": [1.0, -0.5], "intercepts": [0.3], "classlabels_ints": [0, 1]}
    assert_as_reference(scores, predictor("LinearClassifier", post_transform="LOGISTIC", **linear))
    machine = {
        "classlabels_ints": [0, 1],
        "vectors_per_class": [1, 1],
        "support_vectors": [1.0, 0.0, 0.0, 1.0],
        "coefficients": [0.7, -0.4],
        "rho": [0.1],
        "kernel_type": "LINEAR",
        "kernel_params": [0.0, 0.0, 0.0],
    }
    assert_as_reference(scores, predictor("SVMClassifier", post_transform="LOGISTIC", **machine))


def test_the_last_of_equal_keys_counts(scores):
    table = {"keys_floats": [1.0, 4.0, 1.0], "values_floats": [5.0, 6.0, 7.0]}
    (got,) = scores(predictor("LabelEncoder", 4, default_float=-1.0, **table))
    assert got[2:4].tolist() == [[7, 6], [-1, 7]]


def test_a_key_of_nan_is_found(scores):
    table = {"keys_floats": [1.0, np.nan], "values_floats": [5.0, 6.0], "default_float": -1.0}
    (got,) = scores(predictor("LabelEncoder", 2, **table), np.float32([[np.nan, 1], [1, 2]]))
    assert got.tolist() == [[6, 5], [5, -1]]


def test_one_hot_truncates_its_indices(scores):
    constants = {"depth": np.float32(3), "levels": np.float32([0, 1])}
    ends = [value("x", [1, 2])], [value("y", [1, 2, 3], TensorProto.FLOAT)]
    source = model([node("OneHot", "x depth levels", "y")], *ends, constants)
    (got,) = scores(source, np.float32([[1.7, -0.5], [-1.2, 2.9]]))
    assert got.argmax(-1).tolist() == [[1, 0], [2, 2]]
    assert got.sum() == 4
