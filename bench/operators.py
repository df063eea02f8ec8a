"""Races single operators against the format's own engine, and lists them from the slowest ratio up.

The ratio is the peer's time over Tercel's: above 1, Tercel leads. Both include the call from Python, and any change of
layout that an engine makes for its kernel.
"""

import argparse
import logging
import re
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from engines import IMPORTERS, Arrays, Engine, Runner
from main import count, print_heading
from onnx_operator_cases import onnx_cases
from operator_cases import Case
from race import median_ratio
from report import markdown, number
from tflite_operator_cases import tflite_cases

PEER_OF = {".onnx": "onnxruntime", ".tflite": "litert"}
ROUND_SECONDS = 0.004
LEAST_COUNTED_MICROSECONDS = 20  # Below this, the call from Python is much of the time.
SLOW_RATIO = 0.67


@dataclass(frozen=True)
class Result:
    name: str
    microseconds: float
    peer_microseconds: float
    ratio: float
    agrees: bool


def time_round(run: Runner, inputs: Arrays) -> float:
    run(inputs)
    marks = [time.perf_counter()]
    while marks[-1] - marks[0] < ROUND_SECONDS:
        run(inputs)
        marks.append(time.perf_counter())
    return 1e6 * float(np.median(np.diff(marks)))


def agree(found: Arrays, expected: Arrays, is_quantized: bool) -> bool:
    """Integers that stand for reals may differ by rounding."""
    for name, array in expected.items():
        wanted = array.astype(np.float64)
        size = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        tolerance = 1e-3 * size if array.dtype.kind == "f" else max(1, 0.01 * size) if is_quantized else 0
        if found[name].shape != array.shape or not np.allclose(found[name], wanted, 0, tolerance, equal_nan=True):
            return False
    return True


def race(case: Case, engines: dict[str, Engine], path: Path, rounds: int) -> Result:
    model, inputs = case.build(np.random.default_rng(0))
    path.write_bytes(model)
    ours, theirs = (engines[name].load(path, 1) for name in ("tercel", PEER_OF[case.suffix]))
    is_quantized = case.suffix == ".tflite" or case.operator.startswith(("Q", "Resize"))
    agrees = case.operator.startswith("Random") or agree(ours(inputs), theirs(inputs), is_quantized)
    own, peers = zip(*((time_round(ours, inputs), time_round(theirs, inputs)) for _ in range(rounds)), strict=True)
    return Result(case.name, statistics.median(own), statistics.median(peers), median_ratio(peers, own), agrees)


def summary(results: list[Result]) -> str:
    counted = [result.ratio for result in results if result.microseconds > LEAST_COUNTED_MICROSECONDS] or [1.0]
    return (
        f"Of {len(results)} cases, {len(counted)} take over {LEAST_COUNTED_MICROSECONDS} microseconds. Their geometric "
        f"mean is {statistics.geometric_mean(counted):.2f}, and {sum(ratio < SLOW_RATIO for ratio in counted)} are "
        f"under {SLOW_RATIO}."
    )


def main() -> int:
    parser = argparse.ArgumentParser("bench/run operators.py", description=__doc__)
    parser.add_argument("pattern", nargs="?", type=re.compile, default="", help="a regular expression for cases' names")
    parser.add_argument("--below", type=float, default=np.inf, metavar="RATIO", help="list only the cases under this")
    parser.add_argument("--rounds", type=count, default=5, metavar="N", help="default: 5")
    arguments = parser.parse_args()

    logging.getLogger("tercel").setLevel(logging.ERROR)
    engines = {name: IMPORTERS[name]() for name in ["tercel", *PEER_OF.values()]}
    print_heading({name: engine.version for name, engine in engines.items()})
    cases: list[Case] = [*onnx_cases(), *tflite_cases()]
    results, failures = [], []
    with tempfile.TemporaryDirectory() as folder:
        for index, case in enumerate(each for each in cases if arguments.pattern.search(each.name)):
            try:
                results.append(race(case, engines, Path(folder, f"{index}{case.suffix}"), arguments.rounds))
            except Exception as failure:  # Each engine has exceptions of its own.
                failures.append(f"- {case.name}: {' '.join(str(failure).split())}")

    rows = [["Case", "tercel, µs", "peer", "peer / tercel"]]
    for result in sorted(results, key=lambda result: result.ratio):
        if result.ratio < arguments.below or not result.agrees:
            name = result.name + ("" if result.agrees else " DIFFERS")
            rows.append([name, *map(number, (result.microseconds, result.peer_microseconds, result.ratio))])
    print("", markdown(rows), "", summary(results), *failures, sep="\n")
    return 0 if not failures and all(result.agrees for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
