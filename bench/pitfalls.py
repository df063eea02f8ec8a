"""Two ways in which other engines have lost time: denormal weights, and sessions whose idle threads go on spinning.

Each figure is a ratio of times, which should be 1.
"""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import tercel

ROUNDS = 15
CALLS = 20
MOST_RATIO = 1.2
IMAGE = {"x": np.random.default_rng(0).random((1, 64, 56, 56), np.float32)}


def layers(weight: float) -> Callable[[], object]:
    """Runs a depthwise, a pointwise and a 3 x 3 convolution of one image, on all the processors."""
    shapes = {"depthwise": (64, 1, 3, 3), "pointwise": (64, 64, 1, 1), "wide": (64, 64, 3, 3)}
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", f"{name}_w"], [name], group=64 // shape[1]) for name, shape in shapes.items()],
        "layers",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, IMAGE["x"].shape)],
        [helper.make_empty_tensor_value_info(name) for name in shapes],
        [numpy_helper.from_array(np.full(shape, weight, np.float32), f"{name}_w") for name, shape in shapes.items()],
    )
    session = tercel.Session(helper.make_model(graph).SerializeToString())
    return partial(session.run_into, IMAGE, session.run(IMAGE))


def seconds(*runs: Callable[[], object]) -> float:
    start = time.perf_counter()
    for run in runs * CALLS:
        run()
    return time.perf_counter() - start


def main() -> int:
    denormal, ordinary = layers(1e-40), [layers(0.01) for _ in range(3)]
    measures: dict[str, Callable[[], float]] = {
        "Denormal weights, over ordinary ones": lambda: seconds(denormal) / seconds(ordinary[0]),
        "Three sessions in turn, over each alone": lambda: seconds(*ordinary) / sum(map(seconds, ordinary)),
    }
    ratios = {label: statistics.median(measure() for _ in range(ROUNDS)) for label, measure in measures.items()}
    for label, ratio in ratios.items():
        print(f"{label}: {ratio:.2f}")
    return 0 if max(ratios.values()) <= MOST_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
