"""The server's table of weights, as DLPy's exporter reads it."""

import json
from pathlib import Path

import h5py
import numpy as np


def stored(layers_json):
    """Each layer's entry, and its arrays by name."""
    spec = json.loads(Path(layers_json).read_text())
    with h5py.File(Path(layers_json).with_name(spec["weights"])) as file:
        for entry in spec["layers"]:
            group = file.get(f"{entry['name']}/{entry['name']}", {})
            yield entry, {name.removesuffix(":0"): group[name][()] for name in group}


def listed(entry, arrays):
    if "gamma" in arrays:
        pairs = [
            (arrays["gamma"], arrays["beta"]),
            (arrays["moving_mean"], np.sqrt(arrays["moving_variance"])),
        ]
        return np.concatenate([np.stack(pair, axis=1).ravel() for pair in pairs])
    kernel = arrays["kernel"].T if entry["layer"]["type"] in ("fc", "output") else arrays["kernel"]
    return np.concatenate([kernel.ravel(), arrays.get("bias", [])])


def rows_of(layers_json, train=lambda arrays: arrays):
    """`train` changes the arrays of each trainable layer."""
    return [
        (number, index, float(weight))
        for number, (entry, arrays) in enumerate(stored(layers_json))
        if arrays
        for index, weight in enumerate(
            listed(entry, train(arrays) if entry.get("trainable") else arrays)
        )
    ]


def write(path, rows, digits=9):
    lines = [f"{layer},{index},{weight:.{digits}g}\n" for layer, index, weight in rows]
    Path(path).write_text("".join(["_LayerID_,_WeightID_,_Weight_\n", *lines]))
