import numpy as np
import pytest
from quantised import Net, cost_of

FIRST = "StreamingFCLayer_Batch"


@pytest.fixture
def fpga(lamina, tmp_path):
    def estimate(net, *options, status=0):
        options = ["--fpga", "--clock-ns", "10", *options]
        return cost_of(lamina, tmp_path, net, *options, status=status)[
            "error" if status else "fpga"
        ]

    return estimate


def column(result, key):
    return [unit[key] for unit in result["units"].values()]


def single(width, height, **attributes):
    net = Net(1, width)
    net.unit("x", width, height, name="u", **attributes)
    return net


def cybsec_units():
    net = Net(1, 600)
    x = net.unit("x", 600, 64, inputDataType="BIPOLAR", name="first")
    x = net.unit(net.unit(x, 64, 64, name="second"), 64, 64)
    net.unit(x, 64, 1, outputDataType="BIPOLAR")
    return net


def cybsec_layers():
    net = Net(1, 600)
    x = net.quant("x", 1)
    x = net.node("Gemm", x, net.quant(np.ones((64, 600))), transB=1, name="first")
    for name, height in [("second", 64), ("third", 64), ("last", 1)]:
        x = net.quant(net.node("Relu", x), signed=0)
        x = net.node("MatMul", x, net.quant(np.ones((64, height))), name=name)
    net.quant(x, 1)
    return net


@pytest.mark.parametrize("build", [cybsec_units, cybsec_layers])
def test_gives_the_figures_that_finn_publishes(fpga, build):
    result = fpga(build(), "--target-fps", "1e6", "--max-width", "80")
    assert column(result, "PE") == [16, 1, 1, 1]
    assert column(result, "SIMD") == [40, 64, 64, 1]
    assert column(result, "cycles") == [60, 64, 64, 64]
    assert column(result, "BRAM_18K") == [36, 4, 4, 1]
    assert column(result, "LUT") == [8184, 1217, 1217, 341]
    assert result["units"]["first"]["BRAM_efficiency"] == 2 * 600 * 64 / (36 * 18432)
    assert result["total"] == {
        "BRAM_18K": 45,
        "LUT": 10959,
        "URAM": 0,
        "DSP": 0,
        "op_mac_1bx2b": 38400,
        "op_mac_2bx2b": 8256,
        "param_weight_2b": 46656,
        "param_threshold_32b": 193,
    }
    assert (result["max_cycles"], result["max_cycles_node_name"]) == (64, "second")
    assert (result["estimated_throughput_fps"], result["estimated_latency_ns"]) == (1562500, 2520)


@pytest.mark.parametrize(("kind", "chosen"), [("dsp", 0), ("lut", 1)])
def test_gives_both_ways_to_multiply(fpga, kind, chosen):
    unit = fpga(single(4, 4, op=FIRST, resType=kind))["units"]["u"]
    blocks = {"BRAM_18K": 0, "URAM": 0, "BRAM_efficiency": 1, "URAM_efficiency": 1}
    expected = [blocks | {"LUT": 352, "DSP": 1}, blocks | {"LUT": 357, "DSP": 0}]
    assert unit["alternatives"] == expected
    assert unit.items() >= expected[chosen].items()


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"weightDataType": "BIPOLAR"}, {"BRAM_18K": 2, "URAM": 0}),
        ({}, {"BRAM_18K": 4, "LUT": 440}),
        ({"weightDataType": "INT3"}, {"BRAM_18K": 8}),
        ({"weightDataType": "INT9"}, {"BRAM_18K": 16}),
        ({"weightDataType": "INT18"}, {"BRAM_18K": 32}),
        ({"weightDataType": "INT19"}, {"BRAM_18K": 64}),
        ({"SIMD": 64, "weightDataType": "INT5"}, {"BRAM_18K": 9}),
        ({"mem_mode": "const"}, {"BRAM_18K": 4, "URAM": 8}),
        ({"mem_mode": "external"}, {"BRAM_18K": 0, "URAM": 0, "LUT": 440}),
        ({"ram_style": "ultra"}, {"BRAM_18K": 0, "URAM": 8, "URAM_efficiency": 1 / 36}),
        ({"ram_style": "distributed"}, {"BRAM_18K": 0, "LUT": 440 + 1024}),
        ({"noActivation": 1}, {"LUT": 322, "param_threshold_32b": None}),
        ({"accDataType": "INT12"}, {"param_threshold_12b": 128}),
        ({"numInputVectors": [1, 2, 3]}, {"cycles": 6 * 32768, "op_mac_2bx2b": 6 * 32768}),
    ],
)
def test_estimates_memories(fpga, attributes, expected):
    unit = fpga(single(256, 128, **attributes))["units"]["u"]
    assert {key: unit.get(key) for key in expected} == expected


def test_a_convolution_has_a_vector_for_each_pixel_and_branches_run_side_by_side(fpga):
    net = Net(1, 2, 5, 6)
    wide = net.node("Conv", "x", np.ones((4, 2, 3, 3)), pads=[1] * 4)
    narrow = net.node("Conv", "x", np.ones((4, 2, 1, 1)))
    net.node("Conv", net.node("Add", wide, narrow), np.ones((3, 4, 1, 1)))
    result = fpga(net)
    assert column(result, "cycles") == [72 * 30, 8 * 30, 12 * 30]
    assert result["critical_path_cycles"] == (72 + 12) * 30


def test_folds_again_for_the_pace_of_a_unit_that_misses_the_goal(fpga):
    net = Net(1, 64)
    net.unit(net.unit("x", 64, 8, numInputVectors=[100]), 8, 8)
    assert column(fpga(net, "--target-fps", "1e7"), "cycles") == [400, 64]


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff{"Defaults": {},\r\n "u": {"PE": 2, "SIMD": 3, "resType": "dsp"}}\r\n',
        '{"u": {"pe": "2", "SIMD ": " 3", "restype": "DSP"}}',
    ],
)
def test_reads_a_folding_as_people_save_and_type_it(fpga, tmp_path, text):
    (tmp_path / "f.json").write_bytes(text.encode())
    unit = fpga(single(6, 4), "--folding", "f.json")["units"]["u"]
    assert (unit["cycles"], unit["DSP"]) == (4, 6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"u": {"PE": 3}}', "PE 3 does not divide MH 4"),
        ('{"u": {"SIMD": 0}}', "SIMD 0 does not divide MW 6"),
        ('{"u": {"PE": 1.5}}', "whole numbers"),
        ('{"u": {"PE": 1, "PE": 2}}', "twice"),
        ('{"u": {"PE": 1, "pe": 2}}', "twice"),
        ('{"u": {"mem_mode": "fast"}}', "mem_mode 'fast'"),
        ('{"v": {"PE": 1}}', "'v', which is no unit"),
        ("[]", "must be an object"),
        ("{", "parse error"),
    ],
)
def test_names_the_fault_of_a_folding(fpga, tmp_path, text, cause):
    (tmp_path / "f.json").write_text(text)
    assert cause in fpga(single(6, 4), "--folding", "f.json", status=2)


def test_refuses_a_count_that_overflows(fpga):
    assert "2^63" in fpga(single(6, 4, numInputVectors=[2**62]), status=2)
