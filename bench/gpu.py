"""Races the OpenCL backend against PyTorch with cuDNN, on tensors that are resident on an NVIDIA GPU.

Each case has a process, so that all compile together. They then take turns on the GPU, and within a case the engines
alternate in short rounds. A time is the host's, from the call to the end of the work.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Barrier, Lock
from typing import Any

import numpy as np
import torch
import torchvision
from networks import calibrate, export_onnx, images
from torch.fx.experimental.optimization import fuse

MODELS = ["mobilenet_v2", "resnet50", "efficientnet_b0", "convnext_tiny", "vit_b_16"]
ROUNDS = 5
ROUND_SECONDS = 0.03
TYPES = {"f32": torch.float32, "f16": torch.float16}
FLOAT32_TOLERANCE = 1e-3

Run = Callable[[], torch.Tensor]


@dataclass(frozen=True)
class Case:
    model: str
    precision: str
    batch: int


@dataclass
class Result:
    milliseconds: dict[str, float]
    errors: dict[str, float]
    """Against PyTorch in float32."""
    workloads: list[dict[str, Any]]

    def is_right(self) -> bool:
        """Random weights magnify float16's rounding, so there the measure is PyTorch's own error."""
        return self.errors["Tercel"] <= max(FLOAT32_TOLERANCE, 2 * self.errors["Eager"])


def time_round(run: Run) -> float:
    marks: list[float] = []
    while len(marks) < 2 or marks[-1] - marks[0] < ROUND_SECONDS:
        run()
        torch.cuda.synchronize()
        marks.append(time.perf_counter())
    return 1000 * float(np.median(np.diff(marks)))


def as_graph(run: Run) -> Run:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = run()

    def replay() -> torch.Tensor:
        graph.replay()
        return output

    return replay


def ask(timer: "subprocess.Popen[str]", request: str) -> float:
    assert timer.stdin and timer.stdout
    print(request, file=timer.stdin, flush=True)
    return float(timer.stdout.readline())


def race(case: Case, options: argparse.Namespace, turn: Lock, all_ready: Barrier, folder: Path) -> Result:
    torch.manual_seed(0)
    network = torchvision.models.get_model(case.model)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear) and not layer.weight.any():  # As ViT's head starts.
            layer.reset_parameters()
    calibrate(network)
    batch = torch.from_numpy(images(case.batch, seed=0))
    batch.numpy().tofile(folder / "input")
    torch.backends.mha.set_fastpath_enabled(False)  # Its fused operator has no ONNX form.
    export_onnx(network, batch, folder / "model.onnx")
    torch.backends.mha.set_fastpath_enabled(True)

    layout = torch.channels_last if case.precision == "f16" else torch.contiguous_format
    folded = fuse(network).to("cuda", TYPES[case.precision], memory_format=layout)
    resident = batch.to("cuda", TYPES[case.precision], memory_format=layout)
    eager = partial(folded, resident)
    with turn:
        expected = network.cuda()(batch.cuda()).cpu()
        torch.backends.cudnn.benchmark = True
        eager()  # cuDNN times its algorithms now.
        runs: dict[str, Run] = {"Eager": eager, "CUDA graph": as_graph(eager)}
    all_ready.wait()
    if options.compile:
        compiled = partial(torch.compile(folded), resident)
        compiled()
        runs["`torch.compile` and CUDA graph"] = as_graph(compiled)
    outputs = {name: run().float().cpu() for name, run in runs.items()}
    all_ready.wait()

    files = [folder / "model.onnx", case.precision, folder / "input", folder / "output"]
    command: list[Any] = [options.programs / "gpu_timer", *files, str(case.batch), *["tune"] * options.tune]
    with turn, subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as timer:
        engines = {name: partial(time_round, run) for name, run in runs.items()}
        engines["Tercel"] = partial(ask, timer, "resident")
        engines["With transfers"] = partial(ask, timer, "transfers")
        engines["Tercel"]()  # Answers once it has started.
        rounds = [{name: engine() for name, engine in engines.items()} for _ in range(ROUNDS)]
        workloads = profile(options.programs, folder / "model.onnx", case.precision) if options.kernels else []
    outputs["Tercel"] = torch.from_numpy(np.fromfile(folder / "output", np.float32)).reshape(expected.shape)
    return Result(
        {name: statistics.median(times[name] for times in rounds) for name in engines},
        {name: float((output - expected).norm() / expected.norm()) for name, output in outputs.items()},
        workloads,
    )


def run_case(case: Case, options: argparse.Namespace, turn: Lock, all_ready: Barrier) -> Result:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    try:
        with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
            return race(case, options, turn, all_ready, Path(folder))
    except BaseException:
        all_ready.abort()
        raise


def profile(programs: Path, model: Path, precision: str) -> list[dict[str, Any]]:
    options = ["--backend", "opencl", "--strict", "--precision", precision, "--json"]
    return list(json.loads(subprocess.check_output([programs / "tercel", "profile", model, *options]))["workloads"])


def table(rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def kernel_tables(results: dict[Case, Result]) -> str:
    """A floor is the bytes at the speed of a large copy, or the multiply-adds at that of a large matrix product."""
    torch.backends.cuda.matmul.allow_tf32 = False
    size = 8192
    matrices = {name: torch.randn(size, size, device="cuda", dtype=dtype) for name, dtype in TYPES.items()}
    products = {name: size**3 / time_round(partial(torch.mm, matrix, matrix)) for name, matrix in matrices.items()}
    bandwidth = 2 * matrices["f32"].nbytes / time_round(matrices["f32"].clone)
    text = ""
    for case, result in results.items():
        rows = [["Operation", "Method", "Inputs", "Output", "µs", "Floor"]]
        for workload in result.workloads:
            if workload["method"] != "transfer":
                floor = max(workload["bytes"] / bandwidth, workload["multiply_adds"] / products[case.precision])
                words = [workload["op"], workload["method"], workload["inputs"][:2], workload["outputs"][0]]
                rows.append([*map(str, words), f"{1000 * workload['ms']:.1f}", f"{1000 * floor:.1f}"])
        text += f"## {case.model}, {case.precision}, batch {case.batch}\n\n{table(rows)}\n"
    return text


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run-gpu", description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--models", nargs="+", default=MODELS, help="torchvision's names")
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True, help="race torch.compile")
    parser.add_argument("--tune", action="store_true", help="use Tercel's tuner")
    parser.add_argument("--kernels", type=Path, metavar="FILE", help="write each kernel's time and floor there")
    options = parser.parse_args()

    combinations = itertools.product(TYPES, options.models, options.batches)
    cases = [Case(model, precision, batch) for precision, model, batch in combinations]
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as cache,
        context.Manager() as manager,
        ProcessPoolExecutor(len(cases), context) as pool,
    ):
        # The cases already fill the processor. The cache is a new one, so that it has no earlier tuning.
        os.environ.update(TORCHINDUCTOR_COMPILE_THREADS="1", OMP_NUM_THREADS="2", TERCEL_CACHE_DIR=cache)
        run = partial(run_case, options=options, turn=manager.Lock(), all_ready=manager.Barrier(len(cases)))
        results = dict(zip(cases, pool.map(run, cases), strict=True))

    rows = [["Model", "Precision", "Batch", *results[cases[0]].milliseconds, "Error: Tercel", "Error: PyTorch"]]
    for case, result in results.items():
        times = [f"{milliseconds:.3g}" for milliseconds in result.milliseconds.values()]
        errors = [
            f"{result.errors['Tercel']:.0e}{'' if result.is_right() else ', WRONG'}",
            f"{result.errors['Eager']:.0e}",
        ]
        rows.append([case.model, case.precision, str(case.batch), *times, *errors])
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, milliseconds\n\n{table(rows)}", flush=True)
    if options.kernels:
        options.kernels.write_text(kernel_tables(results), encoding="utf-8")
    return 0 if all(result.is_right() for result in results.values()) else 1


if __name__ == "__main__":
    raise SystemExit(main())
