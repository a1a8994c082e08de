import json
from pathlib import Path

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

RENAME_ALL = "--rename-io --rename-edges --rename-init"


def maximum(floor=10, **options):
    nodes = [node("Max", "mx floor", "my", name="max")]
    return model(nodes, "mx", "my", {"floor": np.float32([floor])}, **options)


def deep():
    """Both ends use the constant k, which nodes compute."""
    nodes = [
        node("Constant", "", "half", value=onnx.numpy_helper.from_array(np.float32(0.5))),
        node("Mul", "w half", "k"),
        node("MatMul", "x k", "h", name="/first/MatMul"),
        node("Split", "h", "left right", axis=1),
        node("Concat", "right left", "turned", axis=1),
        node("MatMul", "turned k", "z"),
        node("Add", "z bias", "y"),
    ]
    constants = {"w": floats(20, 20), "bias": floats(20)}
    return model(nodes, [value("x", ["N", 20])], [value("y", ["N", 20])], constants)


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    whole = [value("i", [1], onnx.TensorProto.INT32)]
    for name, content in {
        "a": model([node("Abs", "ax", "ay", name="abs")], "ax", "ay"),
        "m": maximum(),
        "s": model([node("Add", "p q", "sum", name="add")], "p q", "sum"),
        "m20": maximum(20),
        "old": maximum(opset=13),
        "partial": model([node("Neg", "ay", "n")], "", "n"),
        "through": model([], "t", "t"),
        "ints": model([], whole, whole),
        "deep": deep(),
        "rich": annotated(),
    }.items():
        onnx.save(content, name)


@pytest.fixture
def tool(lamina):
    return lambda line, status=0: lamina(*line.split(), status=status)


@pytest.mark.parametrize(
    ("line", "feeds", "expected"),
    [
        ("merge a m --match ay=mx", {"ax": 2}, {"my": 10}),
        ("merge a m --match ay = mx", {"ax": -12}, {"my": 12}),
        ("merge a m --outputs ay --inputs mx", {"ax": 2}, {"my": 10}),
        ("merge a s --match ay=p,ay=q", {"ax": -2}, {"sum": 4}),
        ("merge a through --match ay=t", {"ax": -2}, {"t": 2}),
        ("merge a m --edge ax=mx", {"ax": -12, "mx": 99}, {"ay": 12, "my": 10}),
        (f"merge m20 m --match my=mx {RENAME_ALL}", {"mx_sg1": 2}, {"my_sg2": 20}),
        ("join a m s --match1 ay=p --match2 my=q", {"ax": 2, "mx": 2}, {"sum": 12}),
        (
            f"join m m20 s --match1 my=p --match2 my=q {RENAME_ALL}",
            {"mx_sg1_sg1": 2, "mx_sg2_sg1": 2},
            {"sum_sg2": 30},
        ),
        ("split s a m --match1 sum=ax --match2 sum=mx", {"p": 2, "q": 5}, {"ay": 7, "my": 10}),
        (
            f"split s m m20 --match1 sum=mx --match2 sum=mx {RENAME_ALL}",
            {"p_sg1_sg1": 7, "q_sg1_sg1": 5},
            {"my_sg2_sg1": 12, "my_sg2": 20},
        ),
        ("concat a m", {"ax": -2, "mx": 3}, {"ay": 2, "my": 10}),
        ("concat a m --match mx=ay", {"ax": -2, "mx": 3}, {"ay": 2, "my": 10}),
        ("concat a partial --complete", {"ax": -2}, {"ay": 2, "n": -2}),
        ("concat partial a --complete", {"ax": -2}, {"ay": 2, "n": -2}),
        (
            "concat a a --complete --rename-io --rename-edges",
            {"ax_sg1": -1, "ax_sg2": -2},
            {"ay_sg1": 1, "ay_sg2": 2},
        ),
    ],
)
def test_compose_computes(tool, line, feeds, expected):
    report = json.loads(tool(f"compose {line} -o out --json").stdout)
    assert names(checked("out").graph.input) == [end["name"] for end in report["inputs"]]
    assert [end["name"] for end in report["inputs"]] == list(feeds)
    assert {name: data.item() for name, data in run("out", **feeds).items()} == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("merge a m --match ay=mx", ["abs_sg1", "max_sg2"]),
        ("merge a m --match ay=mx --keep-node-names", ["abs", "max"]),
        ("join a m s --match1 ay=p --match2 my=q", ["abs_sg1_sg1", "max_sg2_sg1", "add_sg2"]),
    ],
)
def test_suffixes_pile_up(tool, line, expected):
    tool(f"compose {line} -o out")
    assert names(checked("out").graph.node) == expected


def test_matched_links_and_empty_names_survive_renaming(tool):
    clip = onnx.helper.make_node("Clip", ["x", "", "top"], ["y"])
    onnx.save(model([clip], "x", "y", {"top": np.float32(1)}), "clip")
    tool(f"compose merge a clip -o out --match ay=x {RENAME_ALL}")
    assert checked("out").graph.node[1].input == ["ay", "", "top_sg2"]


@pytest.mark.parametrize(
    ("line", "warning", "nodes"),
    [("a m --match no=mx", "no output 'no'", 2), ("a a", "both models define 'ay'", 2)],
)
def test_concat_only_warns(tool, line, warning, nodes):
    assert warning in tool(f"compose concat {line} -o out").stderr
    assert len(onnx.load("out").graph.node) == nodes


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("merge a a --match ay=ax", RENAME_ALL),
        ("concat a a --complete", RENAME_ALL),
        ("concat a next --complete", "--match ay=ay"),
        ("join a next s --match1 ay=p --match2 n=q", RENAME_ALL),
    ],
)
def test_the_advice_on_a_clash_works(tool, line, advice):
    onnx.save(model([node("Neg", "ay", "n")], "ay", "n"), "next")
    assert f"add {advice}" in (message := tool(f"compose {line} -o out", status=2).stderr)
    assert ("match" in message) == ("match" in advice)
    tool(f"compose {line} -o out {advice}")
    checked("out")


@pytest.mark.parametrize("linked", ["t_sg1", "t_sg2"])
def test_renaming_avoids_a_linked_name(tool, linked):
    onnx.save(model([node("Neg", "x", "t"), node("Add", "t t", linked)], "x", linked), "first")
    nodes = [node("Abs", "x", "t"), node("Add", "t t", "t_1"), node("Sub", "t_1 x", "t_sg2")]
    onnx.save(model(nodes, "x", "t_sg2"), "second")
    tool(f"compose merge first second -o out --match {linked}=x {RENAME_ALL}")
    checked("out")
    assert run("out", x_sg1=3) == {"t_sg2_sg2": 18}


def test_split_follows_an_output_that_is_renamed_around_a_linked_one(tool):
    nodes = [node("Neg", "x", "t"), node("Add", "t t", "t_sg1")]
    onnx.save(model(nodes, "x", "t t_sg1"), "parent")
    tool(f"compose split parent a m -o out --match1 t_sg1=ax --match2 t=mx {RENAME_ALL}")
    assert [data.item() for data in run("out", x_sg1_sg1=-20).values()] == [40, 20]


def test_concat_allows_a_partial_result(tool):
    tool("compose concat m partial -o out")
    assert onnx.load("out").graph.node[1].input == ["ay"]


@pytest.mark.parametrize("renaming", ["", RENAME_ALL])
def test_merge_keeps_functions_metadata_and_captures(tool, renaming):
    tool(f"compose merge m rich -o out --match my=x {renaming}")
    assert_annotations_kept(checked("out"))
    feed = {"mx_sg1" if renaming else "mx": -3}
    assert [data.item() for data in run("out", **feed).values()] == [20]


def test_functions_of_one_name_must_be_equal(tool):
    tool(f"compose merge rich rich -o out --match y=x {RENAME_ALL}")
    assert names(checked("out").functions) == ["Twice"]
    other = annotated()
    other.functions[0].node[0].op_type = "Mul"
    onnx.save(other, "other")
    line = f"compose merge rich other -o out --match y=x {RENAME_ALL}"
    assert "'own:Twice' differently" in tool(line, status=2).stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compose merge a m --match no=mx", "no output 'no'"),
        ("compose merge a m --match ay=no", "no input 'no'"),
        ("compose merge a m --edge no=mx", "no tensor 'no'"),
        ("compose merge a m --match ay", "needs two names"),
        ("compose merge a s --outputs ay --inputs p,q", "equally long"),
        ("compose merge a ints --match ay=i", "'i' is int32 [1]"),
        ("compose merge a deep --match ay=x", "'x' is float [N,20]"),
        ("compose merge a a --match ay=ax", "both models define 'ay'"),
        ("compose concat m m20", "different constants named 'floor'"),
        ("compose concat a old", "unlike opsets"),
        ("compose concat m partial --complete", "'ay', which is not defined"),
        ("compose concat a a --complete", "both models define"),
        ("compose concat a a --complete --rename-io", "both models define"),
        ("compose concat a a --complete --rename-edges", "not defined"),
        ("compose join a m s --match1 my=p --match2 ay=q", "no output 'my'"),
        ("compose join a m s --match1 ay=p --match2 my=p", "fed twice"),
        ("compose split s a m --match1 sum=ax --match2 ay=mx", "no output 'ay'"),
        ("compose split s a m --match sum=ax", "needs --match1 and --match2"),
        ("compose merge a m --match ay=mx --complete", "is for concat"),
        ("compose join a m", "takes 3 models"),
        ("compose glue a m", "not 'glue'"),
        ("extract deep --outputs turnde", "no tensor 'turnde'"),
        ("extract deep --inputs no", "no tensor 'no'"),
        ("extract deep --inputs left", "also depend on 'x'"),
    ],
)
def test_errors_write_nothing(tool, line, cause):
    assert cause in tool(f"{line} -o new/out", status=2).stderr
    assert not Path("new").exists()


@pytest.mark.parametrize("cut", ["h", "left,right", "turned"])
def test_merged_halves_equal_the_whole(tool, cut):
    tool(f"extract deep -o front --outputs {cut}")
    tool(f"extract deep -o back --inputs {cut}")
    front, back = checked("front").graph, checked("back").graph
    assert names(front.initializer) == ["w"]
    assert names(front.output) == names(back.input) == cut.split(",")
    assert shape_of(back.input[0])[1] == (10 if "," in cut else 20)
    tool("compose merge front back -o out --keep-node-names")
    assert checked("out").graph.node == deep().graph.node
    x = floats(3, 20)
    np.testing.assert_array_equal(run("out", x=x)["y"], run("deep", x=x)["y"])


def test_extract_starts_at_one_output_of_a_node_or_at_a_constant(tool):
    tool("extract deep -o out --inputs left,h --outputs turned")
    checked("out")
    turned = run("out", left=np.zeros((1, 10)), h=np.ones((1, 20)))["turned"]
    assert turned.tolist() == [[1] * 10 + [0] * 10]
    tool("extract m -o out --inputs mx,floor")
    assert run("out", mx=2, floor=3)["my"] == 3


def test_extract_keeps_what_it_does_not_touch(tool):
    tool("compose merge rich a -o whole --match y=ax")
    tool("extract whole -o out --outputs y")
    written = checked("out")
    assert_annotations_kept(written)
    assert written.doc_string == "model notes"
    assert run("out", x=-3)["y"] == 6


def test_external_data_stays_external_even_in_place(tool):
    onnx.save(deep(), "big", save_as_external_data=True, location="big.data", size_threshold=0)
    tool("extract big -o parts/front --outputs h")
    tool("extract big -o big --inputs h")
    tool("compose merge parts/front big -o big")
    checked("big")
    assert Path("big.data").stat().st_size == Path("parts/front.data").stat().st_size == 1600
    x = floats(3, 20)
    np.testing.assert_array_equal(run("big", x=x)["y"], run("deep", x=x)["y"])


@pytest.mark.parametrize("target", ["out", "out.data"])
def test_the_weights_of_a_source_are_not_overwritten(tool, target):
    onnx.save(deep(), "big", save_as_external_data=True, location="out.data")
    assert "holds the weights of 'big'" in tool(f"extract big -o {target}", status=2).stderr
    checked("big")
