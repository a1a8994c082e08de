"""Runs the Python and shell blocks of the manual's walks. Its SAS blocks need a server."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import weights_table

ROOT = Path(__file__).resolve().parents[2]
LAMINA = Path(os.environ.get("LAMINA", ROOT / "build/bin/lamina")).resolve()
RUNNERS = {"python": [sys.executable, "-c"], "sh": ["bash", "-ec"]}


def sections(page):
    parts = re.split(r"^## (.*)\n", (ROOT / "docs" / page).read_text(), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


MODELS = sections("models.md")
FINE_TUNING = sections("fine-tuning.md")
COSTS = re.findall(
    r"^\| ([\w ]+) \| `(\w+)\.onnx` \| ([\d,]+) \| ([\d.]*) \| ([\d.]+) \|$",
    MODELS["What it costs the server"],
    re.MULTILINE,
)


@pytest.fixture
def follow(tmp_path):
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    environment = os.environ | {"PATH": f"{LAMINA.parent}:{os.environ['PATH']}"}

    def follow(text):
        return "".join(
            subprocess.check_output(
                [*RUNNERS[language], code], cwd=tmp_path, env=environment, text=True
            )
            for language, code in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL)
        )

    return follow


def test_each_kind_of_model_has_a_cost():
    walked = {heading.lower() for heading, text in MODELS.items() if "```" in text}
    assert walked == {kind for kind, *_ in COSTS}


@pytest.mark.parametrize(("kind", "name", "layers", "growth", "megabytes"), COSTS)
def test_a_kind_of_model_converts_at_its_cost(
    follow, tmp_path, kind, name, layers, growth, megabytes
):
    text = MODELS[kind.capitalize()]
    printed = follow(text)
    assert ("Verified: equal" in printed) == bool(re.search("--verify|--input", text))
    assert ("and to your predictions" in printed) == ("--expect" in text)

    def figure(pattern):
        return [float(n.replace(",", "")) for n in re.search(pattern, printed).groups()]

    def near(stated):
        """Exporters change their spelling from version to version."""
        return pytest.approx(float(stated.replace(",", "")), rel=0.15, abs=0.005)

    before, after = figure(r"([\d,]+) before, ([\d,]+) after")
    assert (tmp_path / f"out/{name}.layers.json").exists()
    assert figure(r"layers +([\d,]+)")[0] == near(layers)
    assert figure(r"([\d,]+) cells")[0] * 4e-6 == near(megabytes)
    assert after / before == near(growth) if growth else before == 0
    if kind == "detector":
        boxes = pd.read_csv(tmp_path / "boxes.csv")
        assert list(boxes) == ["file", "x1", "y1", "x2", "y2", "score", "class", "label"]
        assert set(boxes.groupby("file").size()) == {10}
        assert (tmp_path / "found/7.png.svg").read_text().count("<rect") == 10
    if kind == "time series":
        assert re.search(r"layers +3, of type RNN", printed)
    if kind == "free text":
        causes = pd.read_csv(tmp_path / "causes.csv")
        assert causes["output_label"].tolist() == ["water", "fire", "water", "fire"]


def test_the_digits_come_back_with_the_trained_weights(follow, tmp_path):
    there, _, back = FINE_TUNING["From SAS"].partition("Back to ONNX")
    assert "Verified: equal" in follow(there)
    assert "dlTrain" in (tmp_path / "tune.sas").read_text()

    # In place of the server's table: the stored weights, and a head that gives odds of 1 to 3.
    layers = tmp_path / "parity/reader.layers.json"
    head = len(json.loads(layers.read_text())["layers"]) - 1
    learned = [*np.zeros(32 * 2), 0, np.log(3)]
    rows = weights_table.rows_of(layers) + [(head, *weight) for weight in enumerate(learned)]
    weights_table.write(tmp_path / "tuned.csv", rows)
    chances = re.search(r"\[\[(.*)\]\]", follow(back))[1].split()
    assert list(map(float, chances)) == pytest.approx([0.25, 0.75])


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_the_forecast_comes_back_with_the_trained_weights(follow, tmp_path, monkeypatch):
    """Its Python blocks are the cells of one notebook."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LAMINA", str(LAMINA))
    monkeypatch.syspath_prepend(ROOT / "tests/python")
    from stand_in import StandIn

    monkeypatch.setattr("swat.CAS", lambda *_: StandIn({"models": tmp_path / "out"}))
    notebook = {}

    def run_cells(text):
        for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
            exec(code, notebook)

    run_cells(MODELS["Time series"])
    follow(re.search(r"```sh\n.*?```", MODELS["Time series"], re.DOTALL)[0])
    forecasts = pd.read_csv("forecasts.csv", dtype={"meter": str})
    assert forecasts["meter"].tolist() == ["007", "12", "31"]
    assert forecasts["forecast"].isna().tolist() == [False, False, True]

    with pytest.warns(RuntimeWarning, match="no score for 1 of the series"):
        run_cells(FINE_TUNING["From Python"])
    assert (len(notebook["training"].trained), notebook["training"].held) == (2, [])
    last = notebook["readings"].query("meter == '007'")[["flow", "heat"]].to_numpy("f")[None, -24:]
    before = notebook["model"](notebook["torch"].tensor(last)).item()
    (exported,) = onnxruntime.InferenceSession("tuned.onnx").run(None, {"window": last})
    after = notebook["tuned"]["forecast"][0]
    assert forecasts["forecast"][0] == pytest.approx(before, abs=1e-5)
    assert exported.item() == pytest.approx(after, abs=1e-5)
    assert after != pytest.approx(before, abs=1e-2)
