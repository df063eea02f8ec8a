"""Races the engines on one model.

Times on a shared machine drift by tens of percent within minutes. So the engines take turns in short rounds, and the
result is the median of the rounds' ratios, not a ratio of medians.
"""

import statistics
import time
from dataclasses import dataclass, field

import numpy as np
from engines import Arrays, Engine, Runner, expected_outputs
from floor import floor_ms
from startup import Startup, measure_startups
from suite import Entry

ROUNDS = 15
ROUND_SECONDS = 0.1
PAUSE_SECONDS = 0.1  # For the last engine's spinning workers to fall asleep.

# Over a whole quantized model, correct kernels that round differently drift far apart.
FLOAT_TOLERANCE = 1e-3
QUANTIZED_TOLERANCE = 0.25


@dataclass
class Score:
    failure: str = ""
    """Why the engine gave no answer. If so, the rest is not set."""
    error: float | None = None
    right: bool = False
    latency_ms: float | None = None
    ratio: float | None = None
    """This engine's latency over Tercel's."""
    startup: Startup | None = None


@dataclass
class Race:
    entry: Entry
    threads: int
    scores: dict[str, Score] = field(default_factory=dict)
    floor_ms: float | None = None


def relative_error(found: Arrays, expected: Arrays, jumpy: bool) -> float:
    """The worst output's error, over the spread of its expected values so that a zero point cannot hide it."""
    errors = []
    for name, array in expected.items():
        if name not in found or found[name].shape != array.shape:
            raise ValueError(f"it gives no output {name!r} of shape {list(array.shape)}")
        wanted = array.astype(np.float64)
        squares = np.square(found[name] - wanted)
        errors.append(np.sqrt(np.median(squares) if jumpy else np.mean(squares)) / wanted.std())
    return float(np.max(errors))


def time_round(run: Runner, inputs: Arrays) -> float:
    time.sleep(PAUSE_SECONDS)
    run(inputs)  # Wakes this engine's workers, and brings its weights back into the caches.
    marks = [time.perf_counter()]
    while marks[-1] - marks[0] < ROUND_SECONDS:
        run(inputs)
        marks.append(time.perf_counter())
    return 1000 * float(np.median(np.diff(marks)))


def time_rounds(runners: dict[str, Runner], inputs: Arrays) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in runners}
    order = list(runners)
    for _ in range(ROUNDS):
        for name in order:
            times[name].append(time_round(runners[name], inputs))
        order.append(order.pop(0))
    return times


def race(entry: Entry, engines: dict[str, Engine], threads: int, with_startup: bool) -> Race:
    result = Race(entry, threads)
    if not (entry.model.exists() and entry.inputs.exists()):
        result.scores["tercel"] = Score(f"{entry.model} or its inputs are missing")
        return result

    inputs = dict(np.load(entry.inputs))
    expected = expected_outputs(entry.model, inputs)
    tolerance = QUANTIZED_TOLERANCE if entry.family == "quantized" else FLOAT_TOLERANCE
    runners = {}
    for name, engine in engines.items():
        if entry.model.suffix not in engine.suffixes:
            continue
        try:
            run = engine.load(entry.model, threads)
            error = relative_error(run(inputs), expected, entry.jumpy)
        except Exception as failure:  # Each engine has exceptions of its own.
            result.scores[name] = Score(" ".join(str(failure).split()) or repr(failure))
            if name == "tercel":
                return result
        else:
            runners[name] = run
            result.scores[name] = Score(error=error, right=error <= tolerance)

    times = time_rounds(runners, inputs)
    for name, own in times.items():
        result.scores[name].latency_ms = statistics.median(own)
        result.scores[name].ratio = statistics.median(a / b for a, b in zip(own, times["tercel"], strict=True))
    if entry.family != "quantized":
        result.floor_ms = floor_ms(entry.model, inputs, threads)
    if with_startup:
        for name, startup in measure_startups(list(runners), entry.model, entry.inputs, threads).items():
            result.scores[name].startup = startup
    return result
