"""Writes the models that are measured: python -m benchmarks.models FOLDER NAME..."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

IMAGE = [1, 3, 224, 224]
SMALL_MODELS = 1000
WIDE_ROWS, WIDE_COLUMNS = 5000, 20_000


class Network:
    """A graph with random weights, whose input is called x. Each step gives its output's name."""

    def __init__(self, seed: int = 0) -> None:
        self.random = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def noise(self, *shape: int) -> NDArray[np.float32]:
        """Scaled so that a product with it neither grows nor fades."""
        values = self.random.random(shape, np.float32)
        values -= 0.5
        values *= math.sqrt(12 / (math.prod(shape[1:]) if len(shape) > 1 else 100))
        return values

    def constant(self, values: NDArray[np.float32] | NDArray[np.int64]) -> str:
        self.weights.append(numpy_helper.from_array(values, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def square_in_file(self, data: Path, side: int) -> str:
        """Appends a matrix to `data`, without ever holding all of it."""
        with data.open("ab") as file:
            offset = file.tell()
            for first in range(0, side, 1024):
                file.write(self.noise(min(1024, side - first), side).data)
            place = {"location": data.name, "offset": offset, "length": file.tell() - offset}
        tensor = TensorProto(
            name=f"w{len(self.weights)}",
            dims=[side, side],
            data_type=TensorProto.FLOAT,
            data_location=TensorProto.EXTERNAL,
        )
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self.weights.append(tensor)
        return tensor.name

    def conv(
        self, x: str, channels: int, filters: int, size: int, stride: int = 1, bias: bool = True
    ) -> str:
        arrays = [self.constant(self.noise(filters, channels, size, size))]
        if bias:
            arrays.append(self.constant(self.noise(filters)))
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        return self.node("Conv", x, *arrays, **window)

    def batch_norm(self, x: str, channels: int) -> str:
        arrays = [self.constant(self.noise(channels) + np.float32(mean)) for mean in (1, 0, 0, 1)]
        return self.node("BatchNormalization", x, *arrays)

    def dense(self, x: str, features: int, units: int) -> str:
        kernel, bias = self.constant(self.noise(units, features)), self.constant(self.noise(units))
        return self.node("Gemm", x, kernel, bias, transB=1)

    def matmul(self, x: str, features: int, units: int) -> str:
        """A dense layer over tokens, as PyTorch exports it."""
        kernel, bias = (
            self.constant(self.noise(units, features).T),
            self.constant(self.noise(units)),
        )
        return self.node("Add", self.node("MatMul", x, kernel), bias)

    def layer_norm(self, x: str, features: int) -> str:
        arrays = [self.constant(self.noise(features) + np.float32(mean)) for mean in (1, 0)]
        return self.node("LayerNormalization", x, *arrays, epsilon=1e-12)

    def scalar(self, op: str, x: str, value: float) -> str:
        return self.node(op, x, self.constant(np.array(value, np.float32)))

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, self.constant(np.array(shape, np.int64)))

    def save(
        self,
        path: Path,
        source: Sequence[int | str],
        result: Sequence[int | str],
        external: bool = False,
        whole_inputs: Sequence[str] = (),
    ) -> None:
        inputs = dict.fromkeys(whole_inputs, TensorProto.INT64) or {"x": TensorProto.FLOAT}
        graph = helper.make_graph(
            self.nodes,
            path.stem,
            [helper.make_tensor_value_info(name, kind, source) for name, kind in inputs.items()],
            [helper.make_tensor_value_info(self.nodes[-1].output[0], TensorProto.FLOAT, result)],
            self.weights,
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        onnx.save(model, path, save_as_external_data=external, location=f"{path.name}.data")


def vgg16(path: Path, external: bool) -> None:
    net = Network()
    x, channels = "x", 3
    for filters, count in [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]:
        for _ in range(count):
            x, channels = net.node("Relu", net.conv(x, channels, filters, 3)), filters
        x = net.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = net.node("Flatten", x)
    for features in (512 * 7 * 7, 4096):
        x = net.node("Relu", net.dense(x, features, 4096))
    net.dense(x, 4096, 1000)
    net.save(path, IMAGE, [1, 1000], external)


def resnet50(path: Path, fused: bool) -> None:
    net = Network()

    def unit(x: str, channels: int, filters: int, size: int, stride: int = 1) -> str:
        x = net.conv(x, channels, filters, size, stride, bias=fused)
        return x if fused else net.batch_norm(x, filters)

    x, channels = net.node("Relu", unit("x", 3, 64, 7, 2)), 64
    x = net.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for width, count, first_stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for stride in [first_stride] + [1] * (count - 1):
            branch = net.node("Relu", unit(x, channels, width, 1))
            branch = net.node("Relu", unit(branch, width, width, 3, stride))
            branch = unit(branch, width, 4 * width, 1)
            if channels != 4 * width:
                x, channels = unit(x, channels, 4 * width, 1, stride), 4 * width
            x = net.node("Relu", net.node("Add", branch, x))
    net.dense(net.node("Flatten", net.node("GlobalAveragePool", x)), channels, 1000)
    net.save(path, IMAGE, [1, 1000])


def bert_base(path: Path) -> None:
    net = Network()
    tokens, width, heads = 128, 768, 12
    size = width // heads

    def by_head(x: str, *order: int) -> str:
        x = net.reshape(net.matmul(x, width, width), 1, tokens, heads, size)
        return net.node("Transpose", x, perm=order)

    words = net.node("Gather", net.constant(net.noise(30522, width)), "ids")
    kinds = net.node("Gather", net.constant(net.noise(2, width)), "segments")
    x = net.node("Add", net.node("Add", words, kinds), net.constant(net.noise(tokens, width)))
    x = net.layer_norm(x, width)
    visible = net.node("Cast", net.reshape("mask", 1, 1, 1, tokens), to=TensorProto.BOOL)
    ends = [net.constant(np.array(value, np.float32)) for value in (0, np.finfo(np.float32).min)]
    mask = net.node("Where", visible, *ends)
    for _ in range(12):
        scores = net.node("MatMul", by_head(x, 0, 2, 1, 3), by_head(x, 0, 2, 3, 1))
        scores = net.node("Add", net.scalar("Mul", scores, size**-0.5), mask)
        mixed = net.node("MatMul", net.node("Softmax", scores), by_head(x, 0, 2, 1, 3))
        mixed = net.reshape(net.node("Transpose", mixed, perm=[0, 2, 1, 3]), 1, tokens, width)
        x = net.layer_norm(net.node("Add", net.matmul(mixed, width, width), x), width)
        wide = net.matmul(x, width, 4 * width)
        gate = net.scalar("Add", net.node("Erf", net.scalar("Div", wide, math.sqrt(2))), 1)
        wide = net.scalar("Mul", net.node("Mul", wide, gate), 0.5)
        x = net.layer_norm(net.node("Add", net.matmul(wide, 4 * width, width), x), width)
    first = net.node("Gather", x, net.constant(np.array(0, np.int64)), axis=1)
    net.dense(net.node("Tanh", net.dense(first, width, width)), width, 2)
    net.save(path, [1, tokens], [1, 2], whole_inputs=["ids", "mask", "segments"])


def forecaster(path: Path) -> None:
    """An LSTM over a week of hours, for any number of series."""
    net = Network()
    steps, features, units = 168, 8, 64
    shapes = [(4 * units, features), (4 * units, units), (8 * units,)]
    arrays = [net.constant(net.noise(*shape)[np.newaxis]) for shape in shapes]
    by_step = net.node("Transpose", "x", perm=[1, 0, 2])
    lstm = helper.make_node("LSTM", [by_step, *arrays], ["", "last"], "lstm", hidden_size=units)
    net.nodes.append(lstm)
    net.dense(net.node("Squeeze", "last", net.constant(np.zeros(1, np.int64))), units, 24)
    net.save(path, ["series", steps, features], ["series", 24])


def wide_table(path: Path) -> None:
    net = Network()
    net.dense(net.node("Relu", net.dense("x", WIDE_COLUMNS, 32)), 32, 1)
    net.save(path, ["rows", WIDE_COLUMNS], ["rows", 1])


def wide_rows(path: Path) -> None:
    """Counts of words, which are mostly 0."""
    draw = np.random.default_rng(0)
    with path.open("w") as rows:
        rows.write(",".join(f"x_{column}" for column in range(WIDE_COLUMNS)) + "\n")
        np.savetxt(rows, draw.poisson(0.1, (WIDE_ROWS, WIDE_COLUMNS)), fmt="%d", delimiter=",")


def mlp(path: Path, side: int) -> None:
    """MatMul holds its matrix the other way round than the server, so that one is transposed."""
    net = Network()
    first, second, third = (net.square_in_file(path.with_suffix(".data"), side) for _ in range(3))
    x = net.node("Relu", net.node("Gemm", "x", first, transB=1))
    x = net.node("Relu", net.node("MatMul", x, second))
    net.node("Gemm", x, third, transB=1)
    net.save(path, [1, side], [1, side])


def chain(path: Path, nodes: int) -> None:
    net = Network()
    x = "x"
    for _ in range(nodes // 3):
        x = net.node("Add", x, net.node("Tanh", net.conv(x, 4, 4, 3, bias=False)))
    net.save(path, [1, 4, 8, 8], [1, 4, 8, 8])


def forest(path: Path, trees: int, depth: int, columns: int) -> None:
    """Full trees, whose splits send missing values either way."""
    draw = np.random.default_rng(0)
    size = 2 ** (depth + 1) - 1
    tree, node = np.divmod(np.arange(trees * size), size)
    leaf = node >= size // 2
    lists = {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_modes": np.where(leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": draw.integers(columns, size=node.size),
        "nodes_values": draw.normal(size=node.size),
        "nodes_truenodeids": np.where(leaf, 0, 2 * node + 1),
        "nodes_falsenodeids": np.where(leaf, 0, 2 * node + 2),
        "nodes_missing_value_tracks_true": draw.integers(2, size=node.size),
        "target_treeids": tree[leaf],
        "target_nodeids": node[leaf],
        "target_ids": np.zeros_like(node[leaf]),
        "target_weights": draw.normal(size=node[leaf].size),
    }
    attributes = {name: values.tolist() for name, values in lists.items()}
    ensemble = helper.make_node(
        "TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", n_targets=1, **attributes
    )
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", columns])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["rows", 1])
    graph = helper.make_graph([ensemble], path.stem, [x], [y])
    opsets = [helper.make_opsetid("ai.onnx.ml", 3)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)


def small_models(folder: Path) -> None:
    folder.mkdir()
    for seed in range(SMALL_MODELS):
        net = Network(seed)
        x = net.node("Relu", net.conv("x", 1, 8, 3))
        x = net.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
        x = net.node("Relu", net.conv(x, 8, 16, 3))
        net.dense(net.node("Flatten", x), 16 * 4 * 4, 10)
        net.save(folder / f"small_{seed}.onnx", [1, 1, 8, 8], [1, 10])


MAKERS: dict[str, Callable[[Path], None]] = {
    "vgg16.classic.onnx": partial(vgg16, external=False),
    "vgg16.dynamo.onnx": partial(vgg16, external=True),
    "resnet50.classic.onnx": partial(resnet50, fused=True),
    "resnet50.unfused.onnx": partial(resnet50, fused=False),
    "bert_base.onnx": bert_base,
    "forecaster.onnx": forecaster,
    "wide_table.onnx": wide_table,
    "wide_rows.csv": wide_rows,
    "mlp_3gb.onnx": partial(mlp, side=16384),
    "chain_3000.onnx": partial(chain, nodes=3000),
    "chain_30000.onnx": partial(chain, nodes=30000),
    "forest_500.onnx": partial(forest, trees=500, depth=8, columns=50),
    "small_models": small_models,
}

if __name__ == "__main__":
    for name in sys.argv[2:]:
        MAKERS[name](Path(sys.argv[1], name))
