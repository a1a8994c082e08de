import json

import numpy as np
import onnxruntime
import pytest
from onnx.helper import make_node

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
SPELLED = ["--channels", "RGB", "--scale", "1/255", "--mean", "[0.485, 0.456, 0.406]"]


@pytest.fixture
def classifier(save_model):
    """Its first convolution is padded, so a mean folded into the bias would show at the border."""

    def save(channels_last=False):
        nodes = [
            make_node("Transpose", ["x"], ["t"], perm=[0, 3, 1, 2] if channels_last else range(4)),
            make_node("Conv", ["t", "w"], ["c"], pads=[1] * 4),
            make_node("Relu", ["c"], ["r"]),
            make_node("Flatten", ["r"], ["f"]),
            make_node("MatMul", ["f", "v"], ["y"]),
        ]
        shape = [1, 4, 5, 3] if channels_last else [1, 3, 4, 5]
        return save_model(nodes, {"x": shape}, ["y"], {"w": [2, 3, 3, 3], "v": [40, 3]})

    return save


def written(tmp_path):
    return json.loads((tmp_path / "out/m.layers.json").read_text())


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    "options", [["--preset", "imagenet"], [*SPELLED, "--std", ".229 .224 .225"]]
)
def test_bgr_pixels_give_what_the_model_gives_on_normalised_rgb(
    lamina, classifier, tmp_path, options, channels_last
):
    lamina(
        "convert", classifier(channels_last), "-o", "out", "--head", "exact", "--verify", *options
    )
    rgb = np.random.default_rng(1).integers(0, 256, (1, 4, 5, 3))
    axes = range(4) if channels_last else (0, 3, 1, 2)
    np.save(tmp_path / "bgr.npy", rgb[..., ::-1].transpose(axes).astype(np.float32))
    lamina("run", "out/m.layers.json", "bgr.npy", "-o", "y.npy")

    x = ((rgb / 255 - MEAN) / STD).transpose(axes).astype(np.float32)
    [want] = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": x})
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), want, rtol=1e-5, atol=1e-4)
    assert [e["layer"]["type"] for e in written(tmp_path)["layers"]] == ["input", "convo", "output"]


def test_verification_notices_a_wrong_offset(lamina, classifier, tmp_path):
    lamina("convert", classifier(), "-o", "out", "--preset", "imagenet")
    spec = written(tmp_path)
    spec["layers"][0]["layer"]["offsets"].reverse()
    (tmp_path / "out/m.layers.json").write_text(json.dumps(spec))
    lamina("verify", "m.onnx", "out/m.layers.json", status=3)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--preset", "raw"], "will receive BGR pixels of 0 to 255"),
        (["--preset", "imagenet", "--mean", "0"], "RGB pixels of 0 to 255, times 0.00392157, div"),
        (["--mean", "0.5", "--std", "0.5"], "need --scale 1/255"),
    ],
)
def test_the_summary_says_what_the_model_will_receive(lamina, classifier, options, said):
    assert said in lamina("convert", classifier(), "-o", "out", *options).stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--mean", "1,2"], "2 values, but the picture has 3"),
        (["--std", "1,0,1"], "above 0"),
        (["--scale", "1/0"], "finite"),
        (["--scale", "0,5"], "one number"),
        (["--mean", "half"], "needs numbers"),
        (["--channels", "grb"], "rgb or bgr"),
        (["--preset", "coco"], "imagenet"),
    ],
)
def test_bad_preprocessing_is_named(lamina, classifier, tmp_path, options, cause):
    assert cause in lamina("convert", classifier(), "-o", "out", *options, status=2).stderr
    assert not (tmp_path / "out").exists()


def test_only_a_picture_can_be_preprocessed(lamina, save_model):
    model = save_model([make_node("Relu", ["x"], ["y"])], {"x": [1, 5]}, ["y"])
    done = lamina("convert", model, "-o", "out", "--preset", "imagenet", status=2)
    assert "no input is one" in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "cat\nsea lion, seal\nÉlan",
        "\ufeffcat\r\nsea lion, seal\r\nÉlan\r\n",
        "\n cat\t\n\nsea lion, seal\u00a0\rÉlan \n \n",
    ],
)
def test_labels_are_read_as_people_save_them(lamina, classifier, tmp_path, text):
    (tmp_path / "labels.txt").write_bytes(text.encode())
    lamina("convert", classifier(), "-o", "out", "--labels", "labels.txt")
    assert written(tmp_path)["labels"] == ["cat", "sea lion, seal", "Élan"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a\nb\n", "2 labels, but no output has a score for each"),
        (b"\n\n", "holds no labels"),
        ("a\nb\nÉ".encode("latin-1"), "label 3 of 'labels.txt' is not UTF-8"),
        ("a\nb\nc".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_labels_are_named(lamina, classifier, tmp_path, content, cause):
    (tmp_path / "labels.txt").write_bytes(content)
    done = lamina("convert", classifier(), "-o", "out", "--labels", "labels.txt", status=2)
    assert cause in done.stderr


def test_onnx_order_leaves_no_binding_permuted(lamina, save_model, tmp_path):
    nodes = [
        make_node("Transpose", ["x"], ["t"], perm=[0, 2, 1]),
        make_node("Conv", ["t", "w"], ["c"]),
        make_node("Transpose", ["c"], ["y"], perm=[0, 2, 1]),
    ]
    model = save_model(nodes, {"x": [1, 7, 4]}, ["y"], {"w": [2, 4, 3]})
    for options, permuted in (([], True), (["--onnx-order"], False)):
        lamina("convert", model, "-o", "out", "--verify", *options)
        spec = written(tmp_path)
        assert ["order" in end for end in spec["inputs"] + spec["outputs"]] == [permuted] * 2
