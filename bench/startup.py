"""Time from file to first answer, and peak resident memory, each in a process that has run nothing before."""

import contextlib
import json
import re
import statistics
import subprocess
import sys
import time
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
from engines import IMPORTERS

PROCESSES = 5


@dataclass(frozen=True)
class Startup:
    first_answer_ms: float
    peak_memory_mib: float
    """Above what the process held with the engine imported and the inputs read."""


def status_mib(field: str) -> float:
    [kibibytes] = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) / 1024


def measure_here(engine_name: str, model: str, input_file: str, threads: str) -> Startup:
    engine = IMPORTERS[engine_name]()
    inputs = dict(np.load(input_file))
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak that the imports reached.
    baseline = status_mib("VmRSS")
    start = time.perf_counter()
    run = engine.load(Path(model), int(threads))
    run(inputs)
    elapsed = time.perf_counter() - start
    return Startup(1000 * elapsed, status_mib("VmHWM") - baseline)


def measure_startups(engines: list[str], model: Path, inputs: Path, threads: int) -> dict[str, Startup]:
    """The median of several processes for each engine, taken in turn."""
    samples: dict[str, list[list[float]]] = {name: [] for name in engines}
    for _ in range(PROCESSES):
        for name in engines:
            command = [sys.executable, __file__, name, str(model), str(inputs), str(threads)]
            printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            samples[name].append(json.loads(printed.splitlines()[-1]))
    return {name: Startup(*map(statistics.median, zip(*rows, strict=True))) for name, rows in samples.items()}


if __name__ == "__main__":
    print(json.dumps(astuple(measure_here(*sys.argv[1:]))))
