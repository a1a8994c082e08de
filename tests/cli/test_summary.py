"""What `convert` prints: figures first, and then only the notes that ask something."""

import json

import onnx
import pytest
from onnx_files import floats, model, node, value


def rows_of(text):
    return [(line[:17].strip(), line[17:]) for line in text.splitlines()[1:]]


def notes_of(text):
    return [said for label, said in rows_of(text) if label == "note"]


def test_figures_come_first_and_notes_last(lamina, samples):
    text = lamina("convert", samples / "digits.onnx", "-o", "out").stdout
    labels = [label for label, _ in rows_of(text)]
    assert labels[:4] == ["layers", "parameters", "multiply-adds", "server memory"]
    assert labels[-2:] == ["note", "note"]
    head, picture = notes_of(text)
    assert "--head softmax" in head
    assert "--preset" in picture
    assert "--columns image" in picture
    assert max(map(len, text.splitlines()[1:])) <= 120


def test_an_answered_question_leaves_no_note(lamina, samples):
    words = ["convert", samples / "digits.onnx", "-o", "out", "--preset=raw", "--head=softmax"]
    assert notes_of(lamina(*words).stdout) == []
    batch, pixels = json.loads(lamina(*words, "--json").stdout)["notes"]
    assert batch == "axis 0 of input 'image' is taken for the batch, and set to 1"
    assert pixels.startswith("input 'image' will receive grey pixels of 0 to 255; a picture of")


def test_the_columns_of_a_table_share_a_row_and_a_note(lamina, samples):
    words = ["convert", samples / "credit.onnx", "-o", "out"]
    text = lamina(*words).stdout
    inputs = [said for label, said in rows_of(text) if label == "input"]
    assert inputs == ["'income', 'age', 'debt_ratio', 'housing', each [1,1]"]
    assert notes_of(text) == []
    assert json.loads(lamina(*words, "--json").stdout)["notes"] == [
        "axis 0 of every input is taken for the batch, and set to 1"
    ]


@pytest.fixture
def tied(tmp_path):
    """Two products with one matrix."""
    nodes = [
        node("MatMul", "x w", "a", name="first"),
        node("Tanh", "a", "b"),
        node("MatMul", "b w", "c", name="second"),
        node("Tanh", "c", "y"),
    ]
    weights = {"w": floats(2, 2)}
    onnx.save(
        model(nodes, [value("x", [1, 2])], [value("y", [1, 2])], weights), tmp_path / "m.onnx"
    )
    return ["convert", "m.onnx", "-o", "out", "--report", "page.html"]


def test_what_training_holds_is_spelled_out_for_a_new_head_alone(lamina, tied, tmp_path):
    held = "holds the weights of 'first', 'second', which are used more than once"
    [pointer] = notes_of(lamina(*tied).stdout)
    assert "--report or --json" in pointer
    assert held in (tmp_path / "page.html").read_text()
    assert json.loads(lamina(*tied, "--json").stdout)["notes"] == [f"training {held}"]
    assert notes_of(lamina(*tied, "--new-head", "2").stdout) == [f"training {held}"]
