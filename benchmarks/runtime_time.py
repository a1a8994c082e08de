"""Prints ONNX Runtime's seconds for each sample, on the second of two passes over noise.

python -m benchmarks.runtime_time MODEL.onnx SAMPLES BATCH

The session has the default settings: every optimisation, and a thread for each core. It gets
BATCH samples at once, along the inputs' open axis.
"""

import sys
import time

import numpy as np
import onnxruntime


def seconds_per_sample(model: str, count: int, batch: int) -> float:
    session = onnxruntime.InferenceSession(model)
    random = np.random.default_rng(0)
    shapes = {
        value.name: [size if isinstance(size, int) else batch for size in value.shape]
        for value in session.get_inputs()
    }
    samples = [
        {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        for _ in range(count // batch)
    ]

    def one_pass() -> float:
        start = time.perf_counter()
        for sample in samples:
            session.run(None, sample)
        return time.perf_counter() - start

    one_pass()
    return one_pass() / count


if __name__ == "__main__":
    print(seconds_per_sample(sys.argv[1], *map(int, sys.argv[2:])))
