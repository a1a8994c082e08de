"""What export, batch, extract and the reports make of a model that is split."""

import json

import numpy as np
import onnxruntime
import pytest
from onnx_files import checked, floats, names, run, shape_of
from split_sources import TERMS, detector, durations, save, text_classifier

PIXELS = ["--preset", "zero-to-one"]


def results(path, **feeds):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, feeds)


@pytest.fixture
def exported(lamina, tmp_path):
    def exported(source, *options):
        lamina("convert", save(tmp_path, source), "-o", ".", "--split", *options)
        lamina("export", "m.layers.json", "-o", "back.onnx")
        back = checked(tmp_path / "back.onnx").graph
        assert names(back.input) == names(source.graph.input)
        assert names(back.output) == names(source.graph.output)
        return tmp_path / "back.onnx"

    return exported


@pytest.mark.parametrize("opset", [11, 13, 21])
def test_an_export_keeps_the_boxes(exported, tmp_path, opset):
    back = exported(detector(opset=opset), *PIXELS)
    x = floats(1, 3, 16, 16, seed=1)
    expected = run(tmp_path / "m.onnx", x=x)["y"]
    assert len(expected) > 1
    np.testing.assert_allclose(run(back, x=x)["y"], expected, atol=1e-5)


def test_an_export_takes_free_text(exported):
    back = exported(text_classifier())
    (y,) = results(back, note=np.array([["Fire, fire on the roof"]]))
    odds = np.exp(np.float32([2, 0, 1, 0, 0, 0]) @ floats(len(TERMS), 3))
    np.testing.assert_allclose(y[0], odds / odds.sum(), atol=1e-5)


def test_an_export_takes_a_new_head_from_the_servers_table(lamina, tmp_path):
    source = save(tmp_path, durations())
    lamina("convert", source, "-o", ".", "--split", "--new-head", "2")
    layers = json.loads((tmp_path / "m.layers.json").read_text())["layers"]
    assert len(layers) == 3
    dense, head = [2.0, -1.0], [1.0, 0.0, 0.0, 1.0, 0.0, 0.0]
    rows = [f"{i},{k},{w}" for i, own in [(1, dense), (2, head)] for k, w in enumerate(own)]
    (tmp_path / "w.csv").write_text("\n".join(["_LayerID_,_WeightID_,_Weight_", *rows]))
    lamina("export", "m.layers.json", "-o", "back.onnx", "--weights", "w.csv")
    start = np.array([[1.7e9]])
    (y,) = results(tmp_path / "back.onnx", start=start, end=start + 30)
    odds = np.exp(np.tanh(np.array(dense) / 2))
    np.testing.assert_allclose(y[0], odds / odds.sum(), atol=1e-6)


def test_an_export_does_not_replace_a_part(lamina, exported):
    exported(durations())
    done = lamina("export", "m.layers.json", "-o", "m.before.onnx", status=2)
    assert "would replace" in done.stderr


def test_the_summary_shows_the_whole_and_its_parts(lamina, tmp_path):
    words = ["convert", save(tmp_path, durations()), "-o", "out", "--split"]
    text = lamina(*words, "--report", "page.html").stdout
    rows = [" ".join(line.split()) for line in text.splitlines()]
    assert "input 'start', 'end', each double [1,1]" in rows
    assert "first part 3 ONNX nodes on the client, from 'start', 'end' to 'x'" in rows
    assert "out/m.before.onnx" in rows
    assert "m.before.onnx" in (tmp_path / "page.html").read_text()

    save(tmp_path, detector())
    result = json.loads(lamina(*words, "--json").stdout)
    assert result["pipeline"]["outputs"] == [{"tensor": "y", "type": "float", "shape": [-1, 5]}]
    assert result["pipeline"]["after"]["outputs"] == ["y"]
    assert result["files"]["after"] == "out/m.after.onnx"
    assert "before" not in result["files"]


def test_a_drawing_links_the_parts(lamina, tmp_path):
    lamina("convert", save(tmp_path, durations()), "-o", ".", "--split")
    lamina("draw", "m.layers.json", "-o", "m.dot")
    dot = (tmp_path / "m.dot").read_text()
    assert "m.before.onnx" in dot
    assert all(arrow in dot for arrow in ["0 -> 2", "1 -> 2", "2 -> 3"])


def test_a_batch_knows_its_parts(lamina, tmp_path):
    def batch():
        done = lamina("batch", ".", "-o", ".", "--split", "--verify", "--json")
        return {entry["source"]: entry for entry in json.loads(done.stdout)["models"]}

    save(tmp_path, durations())
    save(tmp_path, detector(), "m.after.onnx")
    assert batch()["./m.onnx"]["files"]["before"] == "./m.before.onnx"
    statuses = {source: entry["status"] for source, entry in batch().items()}
    assert statuses == {"./m.onnx": "unchanged", "./m.after.onnx": "unchanged"}

    (tmp_path / "m.before.onnx").unlink()
    assert batch()["./m.onnx"]["status"] == "converted"
    assert (tmp_path / "m.before.onnx").exists()


def test_extract_cuts_behind_an_unknown_operator(lamina, tmp_path):
    source = save(tmp_path, text_classifier())
    lamina("extract", source, "-o", "rest.onnx", "--inputs", "counts")
    assert shape_of(checked(tmp_path / "rest.onnx").graph.input[0])[1] == len(TERMS)
    lamina("convert", "rest.onnx", "-o", ".", "--verify")
    lamina("extract", source, "-o", "first.onnx", "--outputs", "counts")
    assert names(checked(tmp_path / "first.onnx").graph.output) == ["counts"]
