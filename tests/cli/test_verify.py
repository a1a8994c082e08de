import json

import h5py
import numpy as np
import onnxruntime
import pytest
from onnx.helper import make_node


@pytest.fixture
def digits(lamina, samples):
    lamina("convert", samples / "digits.onnx", "-o", "out")
    return samples / "digits.onnx", "out/digits.layers.json"


@pytest.fixture
def two_inputs(lamina, save_model, tmp_path):
    nodes = [
        make_node("MatMul", ["a=1", "w"], ["p"]),
        make_node("MatMul", ["b", "v"], ["q"]),
        make_node("Add", ["p", "q"], ["y"]),
    ]
    model = save_model(nodes, {"a=1": ["n", 3], "b": ["n", 5]}, ["y"], {"w": (3, 2), "v": (5, 2)})
    lamina("convert", model, "-o", ".")
    random = np.random.default_rng(0)
    for name, shape in {"a": (6, 3), "lr=0.1": (6, 5), "few": (2, 5)}.items():
        np.save(tmp_path / f"{name}.npy", random.normal(size=shape))
    return model, "m.layers.json"


def test_the_sample_model_recognises_its_images(samples):
    session = onnxruntime.InferenceSession(samples / "digits.onnx")
    [logits] = session.run(["logits"], {"image": np.load(samples / "digits/images.npy")})
    assert logits.argmax(1).tolist() == np.load(samples / "digits/labels.npy").tolist()


def test_verifies_on_given_images(lamina, digits, samples):
    done = lamina("verify", *digits, "--input", samples / "digits/images.npy", "--every-layer")
    assert "Verified: equal to ONNX Runtime on 10 given samples" in done.stdout
    assert done.stdout.count("\n  layer ") == 7


@pytest.mark.parametrize("position", [0, 2, 4])
def test_one_spoiled_weight_is_exit_3_and_names_its_layer(lamina, digits, tmp_path, position):
    with h5py.File(tmp_path / "out/digits_weights.onnxmodel.h5", "r+") as weights:
        layer = weights.attrs["layer_names"][position].decode()
        kernel = weights[f"{layer}/{layer}/kernel:0"]
        kernel[(1,) + (0,) * (kernel.ndim - 1)] += 0.1

    done = lamina("verify", *digits, "--json", status=3)
    assert f"first part from the ONNX model at '{layer}'" in done.stderr
    report = json.loads(done.stdout)
    assert report["status"] == "unverified"
    assert report["verification"]["divergence"]["layer"] == layer


def test_says_so_when_the_output_does_not_vary(lamina, digits, tmp_path):
    np.save(tmp_path / "blank.npy", np.zeros((5, 8, 8), np.uint8))
    done = lamina("verify", *digits, "--input", "blank.npy")
    assert "does not vary" in done.stdout
    assert "Verified" not in done.stdout


@pytest.mark.parametrize(
    ("inputs", "samples_used"),
    [
        (["a.npy", "lr=0.1.npy"], "6 given samples"),
        (["b=lr=0.1.npy", "a=1=a.npy"], "6 given samples"),
        (["b = few.npy", "b=lr=0.1.npy"], "8 given samples, with noise for 'a=1'"),
    ],
)
def test_inputs_by_order_or_name(lamina, two_inputs, inputs, samples_used):
    done = lamina("verify", *two_inputs, "--json", *(f"--input={value}" for value in inputs))
    assert json.loads(done.stdout)["verification"]["samples"] == samples_used


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (["a.npy"], "every file as NAME=FILE"),
        (["c=a.npy"], "names no input"),
        (["b=a.npy"], "its shape is [6,3]"),
        (["a.npy", "few.npy"], "2 samples"),
        (["b=absent.npy"], "absent.npy"),
    ],
)
def test_unsuitable_inputs(lamina, two_inputs, inputs, cause):
    done = lamina("verify", *two_inputs, *(f"--input={value}" for value in inputs), status=2)
    assert cause in done.stderr
