"""Tables with a row for each step, and inputs that give a row's length."""

import csv
import json
import random

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from onnx import numpy_helper

LAYERS = "m.layers.json"
SERIES = ("--by", "meter", "--time", "at")


def echo(shape):
    return f"(float{shape} x) => (float{shape} y) {{ y = Abs(x) }}"


def numbers(row):
    return [float(cell) for cell in row]


@pytest.fixture
def two_steps(convert):
    """The scores of a series are its last two flows."""
    return convert(echo("[1,2]"), "--names", "x=flow")


@pytest.fixture
def gru(lamina, tmp_path):
    """Convert a GRU over up to 4 steps of 2 values, and give what ONNX Runtime makes of a row."""

    def gru(*options, steps=4):
        model = onnx.parser.parse_model(
            f"""<ir_version: 8, opset_import: ["": 17]>
            g (float[{steps},1,2] x, int32[1] n) => (float[1,3] y) <int64[1] first = {{0}}> {{
              all, last = GRU<hidden_size=3>(x, w, r, b, n)
              y = Squeeze(last, first) }}"""
        )
        draw = np.random.default_rng(0).normal
        for name, shape in {"w": (1, 9, 2), "r": (1, 9, 3), "b": (1, 18)}.items():
            model.graph.initializer.append(
                numpy_helper.from_array(draw(size=shape).astype(np.float32), name)
            )
        onnx.save(model, tmp_path / "m.onnx")
        lamina("convert", "m.onnx", "-o", ".", *options)
        session = onnxruntime.InferenceSession(tmp_path / "m.onnx")

        def expected(rows):
            x = np.zeros((steps, 1, 2), np.float32)
            x[: len(rows), 0] = rows
            y = session.run(None, {"x": x, "n": np.int32([len(rows)])})[0]
            return pytest.approx(y.ravel(), abs=1e-5)

        return expected

    return gru


@pytest.fixture
def masked(gru, tmp_path):
    """The same layers, with a mask in place of the count."""

    def masked(kind, *options):
        expected = gru(*options)
        stored = json.loads((tmp_path / LAYERS).read_text())
        stored["inputs"][1] = {"tensor": "Mask.1", "shape": [1, 4], "length": kind}
        (tmp_path / LAYERS).write_text(json.dumps(stored))
        return expected

    return masked


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("[1,3,2]", [2, 20, 3, 30, 4, 40]),
        ("[1,2,3]", [2, 3, 4, 20, 30, 40]),
    ],
)
def test_the_last_steps_are_the_sample(convert, score, shape, expected):
    done = convert(echo(shape), "--names", "x=flow,heat")
    assert "a series of 3 steps with 'flow', 'heat'" in done.stdout
    header, row = score("heat,at,Meter,flow\n30,3,a,3\n10,1,a,oops\n40,10,a,4\n20,2,a,2\n", *SERIES)
    assert (header[0], row[0], numbers(row[1:])) == ("Meter", "a", expected)
    wide = "flow_0,flow_1,flow_2,heat_0,heat_1,heat_2\n2,3,4,20,30,40\n"
    assert numbers(score(wide)[1]) == expected


def test_a_square_needs_every_name_unless_its_layers_have_tokens(convert, score, gru):
    message = convert(echo("[1,2,2]"), "--names", "x=a,b", status=2).stderr
    assert "does not tell which axis counts the steps" in message
    convert(echo("[1,2,2]"), "--names", "x=a,a,b,b")
    rows = "at,a,b\n1,1,2\n2,3,4\n"
    assert numbers(score(rows, "--time", "at")[1]) == [1, 3, 2, 4]
    expected = gru("--names", "x=a,b", steps=2)
    assert numbers(score(rows, "--time", "at")[1]) == expected([[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("x=a,b,c,d", "name them all, or those of one step"),
        ("x=a,a", "'a' twice"),
        ("x=a,A", "'A' twice"),
        ("x=a,b,a,b,a,a", "'a' twice"),
        ("y=a,b", "2 names for 'y', which has 6 values"),
    ],
)
def test_the_names_of_a_step_must_fit(convert, names, message):
    assert message in convert(echo("[1,3,2]"), "--names", names, status=2).stderr


def test_inputs_of_other_lengths_and_of_one_value_end_together(convert, score):
    convert(
        """(float[1,3] x, float[1,2] z, float[1,1] area) => (float[1,6] y) {
          y = Concat<axis=1>(x, z, area) }""",
        *("--names", "x=flow", "--names", "z=flow"),
    )
    rows = "meter,at,flow,area,note\na,3,3,70,new\na,1,1,,old\na,2,2,50,old\n"
    header, row = score(rows, *SERIES, "--keep", "note,METER,at")
    assert (header[:3], row[:3]) == (["meter", "note", "at"], ["a", "new", "3"])
    assert numbers(row[3:]) == [1, 2, 3, 2, 3, 70]
    assert score("flow_0,flow_1,flow_2,area\n1,2,3,70\n")[1] == row[3:]


@pytest.mark.usefixtures("two_steps")
@pytest.mark.parametrize(
    "keys",
    [
        ["-1", "1.5", "007", "7", "10"],
        ["10", "9", "A", "it's; DROP", "m10", "m2", "é"],
        ["20000000000000001", "20000000000000002"],
    ],
)
def test_keys_stay_texts_and_sort_as_numbers_if_all_are(score, keys):
    lines = [f"{key},{at},{i}\n" for i, key in enumerate(keys) for at in (1, 2)]
    _, *rows = score("meter,at,flow\n" + "".join(reversed(lines)), *SERIES)
    assert [(row[0], float(row[1])) for row in rows] == [(key, i) for i, key in enumerate(keys)]


@pytest.mark.usefixtures("two_steps")
def test_many_rows_with_two_keys_in_csv_and_parquet(lamina, score, convert, tmp_path):
    keys = [(site, meter) for site in "ab" for meter in range(600)]
    lines = [f"{s},{m},{at},{m + at}\n" for s, m in keys for at in range(5)]
    random.Random(0).shuffle(lines)
    options = ("--by", "site", *SERIES)
    _, *rows = score("site,meter,at,flow\n" + "".join(lines), *options)
    assert rows == [[s, str(m), f"{m + 3}.0", f"{m + 4}.0"] for s, m in keys]

    convert("(float[1,1] flow) => (float[1,1] y) { y = Abs(flow) }")
    lamina("run", LAYERS, "rows.csv", "-o", "rows.parquet", "--keep", "site,meter,at,flow")
    convert(echo("[1,2]"), "--names", "x=flow")
    lamina("run", LAYERS, "rows.parquet", "-o", "again.csv", *options)
    assert list(csv.reader((tmp_path / "again.csv").read_text().splitlines()))[1:] == rows


@pytest.mark.usefixtures("two_steps")
@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("9", "10"),
        ("-2", "-1,5"),
        ("1769875200000000000", "1769875200000000001"),
        ("2025-12", "2026-01"),
        ("1969-12-31", "1970-01-01 00:00"),
        ("2026-01-31 9:00", "2026-01-31T10:00:00"),
        ("2026-01-31 16:00:00.000000001", "2026-01-31 16:00:00.000000002"),
        ("2026-01-31 16:00:00.25", "2026-01-31 16:00:00.5"),
        ("2026-10-25T02:30:00+02:00", "2026-10-25T02:15:00+0100"),
        ("2026-01-31 16:00Z", "2026-01-31 11:30:00-05"),
    ],
)
def test_times_are_in_order(score, earlier, later):
    assert score(f"at;flow\n{later};2\n{earlier};1\n", "--time", "at")[1] == ["1.0", "2.0"]


@pytest.mark.usefixtures("two_steps")
@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("1", "1.0", "the time '1.0' is repeated, as row 1 of the same series"),
        ("2026-01-31", "2026-01-31T00:00", "is repeated"),
        ("2026-01-31T12:00Z", "2026-01-31T13:00+01:00", "is repeated"),
        ("2026-01-31", "01/02/2026", "'01/02/2026' is neither a number nor an ISO date"),
        ("2026-01-31", "31-01-26", "neither"),
        ("2026-01-31", "2026-02-30", "neither"),
        ("2026-01-31", "2026-01-31 4:00 PM", "neither"),
        ("1", "", "neither"),
        ("1", "NaN", "neither"),
        ("2026-01-31", "5", "'5' is a number, but row 1 has a date"),
        ("2026-01-31 01:00", "2026-01-31 02:00Z", "row 1 has a date without a time zone"),
    ],
)
def test_a_time_without_a_place_in_the_order_is_an_error(score, first, second, message):
    error = score(f"meter,at,flow\na,{first},1\nb,{first},1\na,{second},2\n", *SERIES, status=2)
    assert "'rows.csv', row 3, column 'at': " in error
    assert message in error


@pytest.mark.usefixtures("two_steps")
@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("a,1,1\na,1,1\na,2,1\na,3,1", SERIES, "row 2, column 'at': the time '1' is repeated"),
        ("a,1,1\n,2,1", SERIES, "row 2, column 'meter': it is empty"),
        ("a,2,oops\na,1,1", SERIES, "row 1, column 'flow': 'oops' is no number"),
        ("a,1,1", SERIES[:2], "--by needs --time"),
        ("a,1,1", ("--by", "at", "--time", "AT"), "both --by and --time"),
        ("a,1,1", ("--time", "when"), "has no column 'when'"),
        ("a,1,1", (), "give run --by and --time"),
    ],
)
def test_other_errors_say_where_and_what_to_do(score, rows, options, message):
    assert message in score(f"meter,at,flow\n{rows}\n", *options, status=2)


def test_series_need_the_names_of_a_step_and_a_table(convert, score, lamina, tmp_path):
    convert(echo("[1,2]"), "--names", "x=flow,heat")
    assert "--names x=flow,heat" in score("meter,at,flow,heat\n", *SERIES, status=2)
    np.save(tmp_path / "x.npy", np.ones(2))
    assert "need a table" in lamina("run", LAYERS, "x.npy", *SERIES, status=2).stderr


@pytest.mark.usefixtures("two_steps")
def test_short_series_and_gaps_are_counted_apart(score, lamina):
    assert score("meter,at,flow\n", *SERIES) == [["meter", "output_0", "output_1"]]
    rows = score("meter,at,flow\na,1,1\nb,1,1\nb,2,\nc,0,\nc,1,1\nc,2,2\nd,1,1\n", *SERIES)
    assert rows[1:] == [["a", "", ""], ["b", "", ""], ["c", "1.0", "2.0"], ["d", "", ""]]
    done = json.loads(lamina("run", LAYERS, "rows.csv", *SERIES, "--json").stdout)
    assert (done["keys"], done["unscored"]) == ({"meter": list("abcd")}, [0, 1, 3])
    short, gaps = done["notes"]
    assert "2 series too short for the model's 2 steps; the first is rows.csv, meter a" in short
    assert "1 row with a missing value" in gaps


def test_texts_are_steps_too(convert, score):
    convert(echo("[1,2]"), "--names", "x=kind", onnxType="str", categories=["u", "v", "w"])
    assert numbers(score("at,kind\n3,v\n1,u\n2,w\n", "--time", "at")[1]) == [2, 1]


@pytest.mark.parametrize("kind", ["count", "ones", "zeros"])
def test_a_model_that_takes_a_length_scores_short_series(gru, masked, score, kind):
    names = ("--names", "x=flow,heat")
    expected = gru(*names) if kind == "count" else masked(kind, *names)
    series = {n: [[n / 4, at / 4] for at in range(n)] for n in (1, 3, 4, 6)}
    lines = [f"{n},{at},{a},{b}\n" for n in series for at, (a, b) in enumerate(series[n])]
    _, *rows = score("meter,at,flow,heat\n" + "".join(reversed(lines)), *SERIES)
    assert [numbers(row[1:]) for row in rows] == [expected(s[-4:]) for s in series.values()]


WIDE = ",".join(f"x_{i}" for i in range(8))
STEPS = "1,2,3,4,5,6,7,8"


def test_a_count_is_a_column_in_both_forms(gru, score):
    for options in [["--strict"], []]:
        expected = gru(*options)
        _, two, gap = score(f"{WIDE},n\n{STEPS},2\n{STEPS},\n")
        assert (numbers(two), gap) == (expected([[1, 2], [3, 4]]), ["", "", ""])
    for count in ("0", "5", "1.5"):
        error = score(f"{WIDE},n\n{STEPS},2\n{STEPS},{count}\n", status=2)
        assert f"'rows.csv', row 2: input 'n' gives a length of {count}" in error


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ([0, 1, 1, 1], "not padded at its end alone"),
        ([1, 0, 1, 0], "not padded at its end alone"),
        ([0, 0, 0, 0], "length of 0"),
        ([1, 2, 0, 0], "holds 2"),
    ],
)
def test_a_mask_must_be_padded_at_its_end(masked, score, lamina, tmp_path, mask, message):
    expected = masked("ones")
    rows = f"{WIDE},mask_1_0,mask_1_1,mask_1_2,mask_1_3\n{STEPS},1,0,0,0\n"
    assert numbers(score(rows)[1]) == expected([[1, 2]])
    error = score(f"{rows}{STEPS},{','.join(map(str, mask))}\n", status=2)
    assert "'rows.csv', row 2: " in error
    assert message in error

    np.save(tmp_path / "x.npy", np.ones((2, 4, 2)))
    np.save(tmp_path / "mask.npy", [[1, 1, 0, 0], mask])
    for command in ("run", "prepare"):
        error = lamina(command, LAYERS, "x.npy", "mask.npy", "--output", "y.npy", status=2).stderr
        assert "mask.npy[1]" in error
        assert message in error


def test_rows_for_the_server_end_in_their_length(masked, lamina, tmp_path):
    masked("zeros")
    np.save(tmp_path / "x.npy", np.full((2, 4, 2), 7))
    np.save(tmp_path / "mask.npy", [[0, 0, 0, 1], [0, 1, 1, 1]])
    lamina("prepare", LAYERS, "x.npy", "mask.npy", "--output", "fed.npy")
    assert np.load(tmp_path / "fed.npy").tolist() == [[*[7] * 8, 3], [*[7] * 8, 1]]
