"""The least time that a float model's direct arithmetic needs: its multiply-adds over the processor's peak."""

import functools
import subprocess
from pathlib import Path

from engines import Arrays
from suite import ROOT

import tercel


@functools.cache
def peak_multiply_adds(threads: int) -> float:
    """Per second."""
    return float(subprocess.check_output([ROOT / "build" / "bench" / "peak", str(threads)]))


def count_multiply_adds(model: Path, inputs: Arrays) -> int:
    """From a plan without fusion, which would count a scale and bias as a convolution."""
    session = tercel.Session(model, backend="reference", disabled_mutators="NodeFusionMutator")
    plan = session.plan({name: array.shape for name, array in inputs.items()})
    if plan["cut_at"]:
        raise ValueError(f"{model}: multiply-adds cannot be counted past the graph break at {plan['cut_at']}")
    return sum(workload["multiply_adds"] for workload in plan["workloads"])


def floor_ms(model: Path, inputs: Arrays, threads: int) -> float:
    return 1000 * count_multiply_adds(model, inputs) / peak_multiply_adds(threads)
