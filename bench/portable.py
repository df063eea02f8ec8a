"""Races a wheel against the build for this machine, each in a process of its own.

scripts/build-release manylinux-x86_64 && bench/run portable.py build/dist/*cp311*manylinux*x86_64.whl
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import zipfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from engines import import_tercel
from race import median_ratio, take_turns, time_round
from suite import EVERYDAY_SUITE, SUITE, Entry

ROUNDS = 15


def serve(model: str, input_file: str, threads: str) -> None:
    """Times one round for each line that it reads."""
    run = import_tercel().load(Path(model), int(threads))
    inputs = dict(np.load(input_file))
    for _ in sys.stdin:
        print(time_round(run, inputs), flush=True)


def ask_for_round(worker: subprocess.Popen[str]) -> float:
    assert worker.stdin is not None and worker.stdout is not None
    print(file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def native_over_wheel(entry: Entry, threads: int, unpacked_wheel: str) -> float:
    command = [sys.executable, __file__, "--serve", str(entry.model), str(entry.inputs), str(threads)]
    start = partial(subprocess.Popen, command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    variables = {"native": dict(os.environ), "wheel": os.environ | {"PYTHONPATH": unpacked_wheel}}
    with ExitStack() as stack:
        workers = {name: stack.enter_context(start(env=own)) for name, own in variables.items()}
        times = take_turns({name: partial(ask_for_round, worker) for name, worker in workers.items()}, ROUNDS)
    return median_ratio(times["native"], times["wheel"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(arguments.wheel).extractall(folder)
        print("The native build's time over the wheel's. Models that have not been exported are left out.")
        for entry in (*SUITE, *EVERYDAY_SUITE):
            if entry.model.exists() and entry.inputs.exists():
                ratios.append(native_over_wheel(entry, arguments.threads, folder))
                print(f"  {entry.name:32} {ratios[-1]:.3f}", flush=True)
    print(f"Geometric mean of {len(ratios)}: {statistics.geometric_mean(ratios):.3f}; lowest {min(ratios):.3f}")


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1:2] == ["--serve"] else main()
