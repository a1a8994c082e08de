"""Tables in and out of `run` and `verify`, and the names of their columns."""

import csv
import json
import os
import pty
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from confined import SANITIZED

LAYERS = "m.layers.json"
SUM = "(float[N,1] Income, float[N,1] age) => (float[N,1] total) { total = Add(Income, age) }"
TWICE = "(float[N,3] x) => (float[N,3] y) { y = Add(x, x) }"


@pytest.mark.parametrize(
    "text",
    [
        "id,Income,age\n0042,1200.5,3\n7,-0.25,1\n",
        "AGE,other,ID,income\n3,x,0042,1200.5\n1,,7,-.25",
        '\ufeff"id","Income","age"\r\n"0042","1,200.5","3"\r\n"7","-2.5E-01","+1"\r\n',
        "id;Income;age\r0042;1.200,5;3\r7;-0,25;1\r",
        "sep=;\nid;Income;age\n0042;1200.5;3\n7;-0.25;1\n",
        'id,Income,age\n0042,"1200,5",3\n7,"\u22120,25",1\n',
        "Rows, by age\n\nid\t Income \tage\t\n\t\t\t\n0042\t 1 200.5\t3\t\n\n7\t-0.25\tTRUE\n",
    ],
)
def test_a_table_as_people_save_it(convert, score, text):
    convert(SUM)
    header, *rows = score(text, "--keep", "id")
    assert [name.lower() for name in header] == ["id", "total"]
    assert rows == [["0042", "1203.5"], ["7", "0.75"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,income\n1,2\n", "has no column 'age'; its header has 'id', 'income'"),
        ("income,age\n" + "1,2\n" * 5000 + "3,old\n", "row 5001, column 'age': 'old' is no number"),
        ("income,age\n1,inf\n", "'inf' is no number"),
        ("income,age\n1,1e39\n", "row 1, column 'age': it holds infinity or a value too large"),
        ("income,age\n1,234,5\n", "row 1 has more cells than the header"),
        ("income,age\n1,2\n3", "row 2 ends before column 'age'"),
        ('income,age,note\n1,2,"open\n3,4,x\n', "a quote in row 1 is never closed"),
        ('income,age\n1,"25', "a quote in row 1 is never closed"),
        ("income,age\n1,2,,,,,,3\n", "row 1 has more cells than the header"),
        (b"income,age,note\n1,2,\xed\xa0\x80\n", "not UTF-8"),
        ("income;age\n52.000;3\n", "'52.000' may have decimals or thousands"),
        ("income\tage\tshare\n52.000\t3\t0,5\n", "thousands, as column 'share' has '0,5'"),
        ("income|age|fee\n52.000|3|1\n1|2|12,50 €\n", "as column 'fee' has '12,50 €'"),
        ("income,age,all\n52.000,3,1.234.567\n", "as column 'all' has '1.234.567'"),
        ("income;age;share\n52,000;3;0.5\n", "as column 'share' has '0.5'"),
        ("income\tage\tlist\n52,000\t3\t1,2\n", "'52,000' may have decimals or thousands"),
        ("income,age\r\n1\r2,3\r\n", "row 1 ends before column 'age'"),
        ("income;age\n1,5;2.5\n", "other cells have ',' before their decimals"),
        ("income,age,age\n1,2,3\n", "2 columns named 'age'"),
        ("income,age,note\n1,2,caf\xe9\n".encode("latin-1"), "not UTF-8"),
        ("income,age\n1,2\n".encode("utf-16"), "not UTF-8"),
        ("", "it is empty"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_table_writes_nothing(convert, score, text, message):
    convert(SUM)
    assert message in score(text, status=2)


def test_quotes_as_people_type_them(convert, score):
    convert(SUM)
    cells = {' "a, b" ': "a, b", '5" disk': '5" disk', '"a"b': "ab", '"""#"""': '"#"', '""': ""}
    rows = score("note,income,age\n" + "".join(f'{c},"1",2\n' for c in cells), "--keep", "note")
    assert rows[1:] == [[meant, "3.0"] for meant in cells.values()]


def test_scores_have_the_fewest_digits(convert, score):
    convert("(float[N,1] x) => (float[N,1] y) { y = Relu(x) }")
    spelt = ["0.0", "1e-05", "0.0001", "0.1", "12.25", "300.0", "1230000000000000.0", "1.5e+16"]
    assert score("\n".join(["x", *spelt]))[1:] == [[cell] for cell in spelt]


def test_a_space_may_stand_for_an_underscore(convert, score):
    convert(TWICE, "--names", "x=debt_ratio,a b,a_b")
    assert score("A_B,Debt Ratio,A B\n3,1,2\n")[1] == ["2.0", "4.0", "6.0"]
    assert "no column 'a_b'" in score("debt_ratio,a b\n1,2\n", status=2)


def test_a_later_cell_tells_thousands_from_decimals(convert, score):
    convert(SUM)
    assert score("income;age\n52.000;3\n0,5;0\n")[1:] == [["52003.0"], ["0.5"]]
    assert score("income;age\n52.000;3\n0.5;0\n")[1:] == [["55.0"], ["0.5"]]


def test_another_column_cannot_overrule_the_numbers(convert, score):
    convert(SUM)
    assert score("income\tage\tlist\n52.000\t0.5\t1,2\n")[1:] == [["52.5"]]
    assert score("income\tage\tlist\n52000\t3\t1,2\n")[1:] == [["52003.0"]]
    assert score("income\tage\tlist\n1.1250\t3\t1,2\n")[1:] == [["4.125"]]
    assert score("income\tage\tday\n1.125\t3\t01.02.2024\n")[1:] == [["4.125"]]


@pytest.mark.parametrize("first", ["\r\n", "\n", "\r"])
def test_line_ends_may_be_mixed(convert, score, first):
    convert(SUM)
    ends = ["\r\n", "\r", "\n", "\r\r\n", "\n\r", "\r\r", ""]
    rows = score(f"income,age{first}" + "".join(f"84400,{i}{end}" for i, end in enumerate(ends)))
    assert rows[1:] == [[f"{84400 + i}.0"] for i in range(len(ends))]


@pytest.mark.parametrize("before", [1, 2, 8, 9, 10])
def test_no_row_suffers_at_the_end_of_a_buffer(convert, score, before):
    convert(SUM)
    start = "income,age,note\r\n" + f"1,1,{'x' * 1000}\r\n" * 2000 + "2,2,"
    text = start.ljust((2 << 20) - before, "x") + "\r\n84400,3,x"
    assert score(text)[1:] == [["2.0"]] * 2000 + [["4.0"], ["84403.0"]]


def test_rows_of_empty_cells_are_counted(convert, score, lamina):
    convert(SUM)
    assert score('income,age\n1,2\n,\n\n"", \n3,4\nNA,\n')[1:] == [["3.0"], ["7.0"], [""]]
    for output in ([], ["-o", "out.csv"]):
        notes = lamina("run", LAYERS, "rows.csv", *output).stderr
        assert "passed over 2 rows of empty cells, the first below row 1" in notes
    score("income,age\n1,2\n\n3,4\n\n")
    assert not lamina("run", LAYERS, "rows.csv").stderr


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_gaps_in_a_single_column(convert, score, lamina, end):
    convert("(float[N,1] x) => (float[N,1] y) { y = Add(x, x) }", missing=10)
    lines = ["Title", "", "x", "1", '""', "", "", "3", "", ""]
    assert score(end.join(lines))[1:] == [["2.0"], ["20.0"], ["6.0"]]
    assert "passed over 2 empty rows" in lamina("run", LAYERS, "rows.csv").stderr


@pytest.mark.skipif(SANITIZED, reason="AddressSanitizer holds on to freed memory")
def test_memory_does_not_grow_with_the_rows(convert, program, tmp_path):
    convert(SUM)
    with (tmp_path / "rows.csv").open("w") as file:
        file.write("income,age,note\n")
        file.writelines(f"{i},1,{'x' * 1000}\n" for i in range(300_000))
    # A child's peak starts at its parent's, so the parent must be small.
    peak = "import os, sys; print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], {}), 0)[2][2])"
    words = [sys.executable, "-c", peak, program, "run", LAYERS, "rows.csv", "-o", "out.csv"]
    kilobytes = subprocess.check_output(words, cwd=tmp_path).split()[-1]
    (tmp_path / "rows.csv").unlink()
    assert (tmp_path / "out.csv").read_text().split()[1:] == [f"{i + 1}.0" for i in range(300_000)]
    assert int(kilobytes) < 160_000


def test_long_rows_get_the_memory_that_they_need(convert, score):
    convert(SUM)
    rows = score("income,age,note\n" + f"1.125,2,{'x' * 40_000}\n" * 2500)
    assert rows[1:] == [["3.125"]] * 2500


def test_kept_cells_change_only_to_be_no_formula(convert, score):
    convert(SUM)
    same = ["0042", "-5", "+1e3", "-1,5", 'a "b", c', " x ", "two\nlines", "'q", "", "Zoë 猫"]
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx"]
    quoted = [cell.replace('"', '""') for cell in same + formulas]
    text = "=ä,income,age\n" + "".join(f'"{cell}",1,2\n' for cell in quoted)
    kept = [row[0] for row in score(text, "--keep", "=Ä")]
    assert kept == ["'=ä", *same, *(f"'{cell}" for cell in formulas)]


def test_a_kept_column_keeps_its_name_beside_a_score_of_that_name(convert, score):
    convert(SUM)
    rows = score("total,income,age\n9,1,2\n", "--keep", "total, age", "--keep", "AGE")
    assert rows == [["total", "age", "total_2"], ["9", "2", "3.0"]]


def test_gaps_are_filled_or_leave_no_score(convert, score, lamina, tmp_path):
    convert(TWICE, "--names", "x=a,b,c", "--names", "y=p,q,r", missing=[10, None, -1])
    rows = score("id,a,b,c\n1,,1,NA\n2,1,,1\n3,.,2,3\n", "--keep", "id")
    assert rows[1:] == [
        ["1", "20.0", "2.0", "-2.0"],
        ["2", "", "", ""],
        ["3", "20.0", "4.0", "6.0"],
    ]
    done = lamina("run", LAYERS, "rows.csv", "-o", "out.csv", "--json")
    assert json.loads(done.stdout)["unscoredRows"] == 1
    assert "no score for 1 row" in done.stderr
    assert (
        "p 20, q 2, r -2\nrows.csv, row 2\n  no score" in lamina("run", LAYERS, "rows.csv").stdout
    )

    np.save(tmp_path / "x.npy", [[np.nan, 1, np.nan], [1, np.nan, 1]])
    lamina("run", LAYERS, "x.npy", "-o", "y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), [[20, 2, -2], [np.nan] * 3])


def test_texts_are_numbered(convert, score):
    texts = {"onnxType": "str", "categories": ["O'Brien", "50%", " padded", "nan"]}
    convert(TWICE, "--names", "a,b,c", **texts)
    assert score("a,b,c\n50%,padded ,\nnew, O'Brien,nan\n")[1:] == [
        ["2.0", "4.0", "6.0"],
        ["-2.0", "0.0", "6.0"],
    ]
    convert(TWICE, "--names", "a,b,c", onnxType="str", categories=["u"], range=[0, 0])
    assert score("a,b,c\nu,u,\n")[1:] == [["", "", ""]]
    assert "row 1, column 'b': it holds 'v'" in score("a,b,c\nu,v,u\n", status=2)


@pytest.mark.parametrize(
    "word", ["NA", "NULL", " null ", "N/A", "#N/A", "NaN", "<NA>", "None", "."]
)
def test_a_word_for_a_gap_is_a_missing_text_unless_it_is_known(convert, score, lamina, word):
    text = f"a,b,c\n{word},,none\n"
    convert(TWICE, "--names", "a,b,c", onnxType="str", categories=["u", "v", "nan"])
    assert score(text)[1] == ["4.0", "4.0", "-2.0"]
    lamina("run", LAYERS, "rows.csv", "-o", "rows.parquet", "--keep", "a,b,c")
    assert "y: 4 4 -2" in lamina("run", LAYERS, "rows.parquet").stdout
    convert(TWICE, "--names", "a,b,c", onnxType="str", categories=["u", word.strip(), ""])
    assert score(text)[1] == ["2.0", "4.0", "-2.0"]
    convert(TWICE, "--names", "a,b,c", onnxType="str", categories=["u"], range=[0, 0])
    assert score(f"a,b,c\nu,u,{word}\n")[1] == ["", "", ""]


@pytest.mark.parametrize("cell", ["-3e38", "-3.00000001E+38"])
def test_a_real_stand_in_is_an_error(convert, score, lamina, tmp_path, cell):
    convert("(float[N,1] x) => (bool[N,1] y) { y = IsNaN(x) }")
    assert score("x\nNA\n-2.9999e38\n-3.1e38\n")[1:] == [["1"], ["0"], ["0"]]
    assert "row 2, column 'x': it holds -3" in score(f"x\n1\n{cell}\n", status=2)
    np.save(tmp_path / "x.npy", [[1], [float(cell)]])
    for data in ("rows.csv", "x.npy"):
        for words in (["run", LAYERS], ["verify", "m.onnx", LAYERS, "--input"]):
            assert "stands for a missing value" in lamina(*words, data, status=2).stderr
    convert("(float[N,1] x) => (float[N,1] y) { y = Neg(x) }")
    assert score(f"x\n{cell}\n")[1:] == [["3e+38"]]


# The nearest double of the third and fourth is a tie of float32, which then falls the wrong way.
LONG = [20251101, 1767225601, 2**60 + 2**36 + 1, -(2**60 + 3 * 2**36 - 1), 2**63 - 1, -(2**63)]


def test_integers_are_rounded_once(convert, score, lamina, tmp_path):
    convert("(int64[N,1] x) => (float[N,1] y) { y = Cast<to=1>(x) }")
    given = np.int64(LONG)[:, None]
    (want,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": given})
    rows = score("x\n" + "".join(f"{number}\n" for number in LONG))
    np.testing.assert_array_equal(np.float32(rows[1:]), want)
    lamina("verify", "m.onnx", LAYERS, "--input", "rows.csv")
    np.save(tmp_path / "x.npy", given)
    lamina("run", LAYERS, "x.npy", "-o", "y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), want)


@pytest.mark.parametrize(
    ("kind", "taken", "rejected"),
    [
        ("int32", [-(2**31), 2**31 - 1], [-(2**31) - 1, 2**31, "20251101.5"]),
        ("int64", ["20251101.0", "1e18"], [2**63, -(2**63) - 1, "0.5", f"{2**53}.5"]),
    ],
)
def test_integers_must_be_whole_and_fit_their_type(convert, score, kind, taken, rejected):
    convert(f"({kind}[N,1] x) => (float[N,1] y) {{ y = Cast<to=1>(x) }}")
    for cell in taken:
        assert np.float32(score(f"x\n{cell}\n")[1][0]) == np.float32(float(cell))
    for cell in rejected:
        assert "takes only whole numbers" in score(f"x\n{cell}\n", status=2)


def test_each_column_has_its_own_range(convert, score):
    convert(TWICE, range=[[0, 1], [0, 5], [-3, 3]])
    assert score("x_0,x_1,x_2\n1,5,-3\n")[1] == ["2.0", "10.0", "-6.0"]
    assert "column 'x_2': it holds 5" in score("x_0,x_1,x_2\n1,5,5\n", status=2)


def test_names_follow_the_order_of_onnx(convert, score, tmp_path):
    turned = """(float[1,2,3] x) => (float[1,3,2] y) {
        t = Transpose<perm=[0,2,1]>(x)  y = Relu(t) }"""
    (tmp_path / "in.txt").write_text("\ufeffa\r\nb\r\nc\r\n\r\nd \r\ne\r\nf,g\r\n")
    convert(turned, "--names", "x=in.txt", "--names", "y=", "A,", "D,B,E,C,F")
    stored = json.loads((tmp_path / LAYERS).read_text())
    assert any("order" in binding for binding in stored["inputs"] + stored["outputs"])
    assert score('"f,g",e,d,c,b,a\n6,5,4,3,2,1\n') == [
        list("ADBECF"),
        ["1.0", "4.0", "2.0", "5.0", "3.0", "6.0"],
    ]


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (
            """(float[1,5,2] x, float[1,3,2] z) => (float[1,8,3] y)
            <float[3,2,1] w = {1, 2, 3, 5, 7, 11}> {
            s = Transpose<perm=[0,2,1]>(x)  t = Transpose<perm=[0,2,1]>(z)
            u = Concat<axis=2>(s, t)  c = Conv(u, w)  y = Transpose<perm=[0,2,1]>(c) }""",
            [],
        ),
        (
            """(float[1,4,5,3] x) => (float[1,4,5,2] y) <float[2,3,1,1] w = {1, 2, 3, 5, 7, 11}> {
            t = Transpose<perm=[0,3,1,2]>(x)  c = Conv(t, w)  y = Transpose<perm=[0,2,3,1]>(c) }""",
            ["--columns", "x"],
        ),
    ],
    ids=["two series", "channels last"],
)
def test_numbered_columns_are_as_numpy_flattens(convert, score, tmp_path, model, options):
    convert(model, *options)
    stored = json.loads((tmp_path / LAYERS).read_text())
    assert all("order" in binding for binding in stored["inputs"] + stored["outputs"])
    random = np.random.default_rng(0)
    feeds = {
        b["tensor"]: np.float32(random.integers(99, size=b["shape"])) for b in stored["inputs"]
    }
    cells = {f"{name}_{i}": str(x) for name in feeds for i, x in enumerate(feeds[name].flat)}
    header, row = score(",".join(cells) + "\n" + ",".join(cells.values()))
    (want,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, feeds)
    assert header == [f"{stored['outputs'][0]['layer']}_{i}" for i in range(want.size)]
    np.testing.assert_array_equal(np.float32(row), want.ravel())


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("x=a,b", "2 names for 'x', which has 3 values"),
        ("x=a,b,A", "the name 'A' twice"),
        ("z=a,b,c", "one of 'x', 'y', not 'z'"),
        ("x=absent.txt", "absent.txt"),
    ],
)
def test_names_must_fit(convert, names, message):
    assert message in convert(TWICE, "--names", names, status=2).stderr


def test_the_hint_at_names_works(convert, score, tmp_path):
    convert(TWICE)
    assert "--names x=FILE" in score("a,b,c\n1,2,3\n", status=2)
    (tmp_path / "header.csv").write_text("a,b,c\n")
    convert(TWICE, "--names", "x=header.csv")
    assert score("c,b,a\n1,2,3\n")[1] == ["6.0", "4.0", "2.0"]


def test_files_of_format_1_keep_their_columns(convert, score, lamina, tmp_path):
    convert(SUM)
    stored = json.loads((tmp_path / LAYERS).read_text()) | {"version": 1}
    (tmp_path / LAYERS).write_text(json.dumps(stored))
    plan = json.loads(lamina("script", LAYERS, "--json").stdout)
    assert [spec["data"] for spec in plan["dataSpecs"]] == [["income_0"], ["age_0"], ["output_0"]]
    assert score("income_0,age_0\n1,2\n") == [["output_0"], ["3.0"]]


def test_one_probability_keeps_two_labels(convert, score, lamina, tmp_path):
    (tmp_path / "labels.txt").write_text("good\n=bad\n")
    convert("(float[N,1] x) => (float[N,1] p) { p = Sigmoid(x) }", "--labels", "labels.txt")
    rows = score("x\n-2\n2\n")
    assert [row[0] for row in rows] == ["label", "good", "'=bad"]
    assert "88.08%  =bad (class 1)\n   11.92%  good" in lamina("run", LAYERS, "rows.csv").stdout

    logit = "(float[N,1] x) => (float[N,1] z) <float[1,1] w = {2}> { z = MatMul(x, w) }"
    assert "final Sigmoid" in convert(logit, "--labels", "labels.txt", status=2).stderr


def test_labels_of_a_detector(convert, lamina, tmp_path):
    (tmp_path / "labels.txt").write_text("cat\ndog\n")
    detector = """(float[1,3,4] at, float[1,3,2] x) => (float[1,3,6] all) {
        boxes = Relu(at)  scores = Sigmoid(x)  all = Concat<axis=2>(boxes, scores) }"""
    assert "--outputs BOXES,SCORES" in convert(detector, "--labels", "labels.txt", status=2).stderr
    convert(detector, "--labels", "labels.txt", "--outputs", "boxes,scores")
    np.save(tmp_path / "at.npy", np.zeros((3, 4)))
    np.save(tmp_path / "x.npy", [[0, 0], [1, 0], [0, 2]])
    printed = lamina("run", LAYERS, "at.npy", "x.npy", "--top", "2").stdout
    assert [line.split(maxsplit=1)[1] for line in printed.splitlines()[-2:]] == [
        "dog (class 1) at 2",
        "cat (class 0) at 1",
    ]


def test_parquet_and_awkward_file_names(convert, score, lamina, tmp_path):
    convert(SUM)
    (tmp_path / "a[1]'s*.csv").write_text("id,income,age\n=7,0.1,2\n8,,1\n")
    (tmp_path / "a1's.csv").write_text("id,income,age\n9,9,9\n")
    lamina("run", LAYERS, "a[1]'s*.csv", "-o", "it's.parquet", "--keep", "id,income,age")
    assert (tmp_path / "it's.parquet").read_bytes()[:4] == b"PAR1"
    lamina("run", LAYERS, "it's.parquet", "-o", "again.tsv", "--keep", "id,total")
    assert (tmp_path / "again.tsv").read_text() == "id\ttotal\ttotal_2\n'=7\t2.1\t2.1\n8\t\t\n"
    assert "replace an input" in lamina("run", LAYERS, "a1's.csv", "-o./a1's.csv", status=2).stderr


def test_a_folder_of_pictures(lamina, program, samples, tmp_path):
    labels = samples / "digits/labels.txt"
    lamina("convert", samples / "digits.onnx", "-o.", "--preset", "zero-to-one", "--labels", labels)
    words = ["run", "digits.layers.json", samples / "digits", "-o", "out.csv"]
    assert "10/10" not in lamina(*words).stderr
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["file"] for row in rows] == [str(samples / f"digits/{i}.png") for i in range(10)]
    assert [row["label"] for row in rows] == labels.read_text().split()
    assert float(rows[7]["probability_seven"]) > 0.99

    screen, terminal = pty.openpty()
    subprocess.run([program, *words], cwd=tmp_path, env={}, stderr=terminal, check=True)
    assert b"10/10 [####" in os.read(screen, 4096)
    os.close(screen), os.close(terminal)


def test_the_credit_sample_scores_as_onnx_runtime_does(lamina, samples, tmp_path):
    model, table = samples / "credit.onnx", samples / "credit.csv"
    assert "20 given samples" in lamina("convert", model, "-o.", "--input", table).stdout
    lamina("run", "credit.layers.json", table, "-o", "out.csv", "--keep", "id")
    rows = list(csv.DictReader(table.read_text().splitlines()))
    feeds = {"housing": np.array([[row["housing"]] for row in rows], dtype=object)}
    for name in ("income", "age", "debt_ratio"):
        feeds[name] = np.float32([[float(row[name] or "nan")] for row in rows])
    labels, chances = onnxruntime.InferenceSession(model).run(None, feeds)
    scores = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [(s["id"], s["output_label"]) for s in scores] == [
        (row["id"], label) for row, label in zip(rows, labels, strict=True)
    ]
    for label in ("defaults", "repays"):
        got = [float(s[f"output_probability_{label}"]) for s in scores]
        np.testing.assert_allclose(got, [chance[label] for chance in chances], atol=1e-6)


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize(
    ("side", "index", "key"),
    [
        ("inputs", 0, "missing"),
        ("inputs", 3, "categories"),
        ("outputs", 0, "categories"),
        ("outputs", 1, "categories"),
    ],
)
def test_verify_sees_a_fault_in_the_encoding(lamina, samples, tmp_path, side, index, key, given):
    lamina("convert", samples / "credit.onnx", "-o.", "--verify")
    layers = tmp_path / "credit.layers.json"
    stored = json.loads(layers.read_text())
    binding = stored[side][index]
    binding[key] = 0 if key == "missing" else binding[key][::-1]
    layers.write_text(json.dumps(stored))
    rows = ["--input", samples / "credit.csv"] * given
    lamina("verify", samples / "credit.onnx", layers, *rows, status=3)


def test_verify_leaves_out_rows_without_a_score(convert, lamina, tmp_path):
    convert(SUM)
    (tmp_path / "rows.csv").write_text("age,income\n1,2\n,3\n")
    done = lamina("verify", "m.onnx", LAYERS, "--input", "rows.csv")
    assert "left out 1 row" in done.stdout + done.stderr


def test_cells_of_several_lines_survive_a_file_of_many_buffers(convert, score):
    convert(SUM)
    notes = [f'{i}, "said"\r\n' + "x" * (i % 997) for i in range(10_000)]
    lines = ('"{}",{},1\r\n'.format(note.replace('"', '""'), i) for i, note in enumerate(notes))
    rows = score("note,income,age\r\n" + "".join(lines), "--keep", "note")
    assert rows[1:] == [[note, f"{i + 1}.0"] for i, note in enumerate(notes)]


def test_a_damaged_parquet_file_goes_by_its_own_name(convert, lamina, tmp_path):
    convert(SUM)
    (tmp_path / "rows.parquet").write_text("income,age\n1,2\n3,4\n")
    message = lamina("run", LAYERS, "rows.parquet", status=2).stderr
    assert "cannot read 'rows.parquet'" in message
    assert "/proc" not in message


def test_a_missing_text_beside_the_category_none(convert, score):
    convert(TWICE, "--names", "a,b,c", onnxType="str", categories=["Brick", "None"])
    message = score("a,b,c\nNone,,Brick\n", status=2)
    assert "row 1, column 'b': it holds a missing text" in message
    assert score("a,b,c\nNone,?,Brick\n")[1] == ["2.0", "-2.0", "0.0"]


def test_an_unused_text_of_a_parquet_file_raises_a_doubt(convert, lamina, tmp_path):
    convert(SUM)
    (tmp_path / "rows.csv").write_text('income,age,x,y,other\n1,1,52.000,1,"2,5"\n')
    lamina("run", LAYERS, "rows.csv", "-o", "rows.parquet", "--keep", "x,y,other")
    convert(SUM.replace("Income", "x").replace("age", "y"))
    assert "as column 'other' has '2,5'" in lamina("run", LAYERS, "rows.parquet", status=2).stderr


def test_one_column_with_decimal_commas(convert, score):
    convert("(float[N,1] x) => (float[N,1] y) { y = Neg(x) }")
    assert "if '0,5' is one number with a decimal comma" in score("x\n0,5\n", status=2)
    assert score("x;\n0,5\n2\n")[1:] == [["-0.5"], ["-2.0"]]
