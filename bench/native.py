"""Races programs with their bundled library against the same with Tercel's in its place.

It needs the environment and the model that scripts/test-native makes:

    PYTHONPATH=build/release/python build/native/venv/bin/python bench/native.py

Each figure is from a new process, so it includes the plans and the packing of the first runs. In brackets is the
bundled library's figure over Tercel's: above 1, Tercel leads.
"""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path

from race import median_ratio, take_turns
from replaced_libraries import prepare, run_program
from suite import EXPORTS, TRAINED

PROGRAMS: dict[str, tuple[str, list[Path]]] = {
    "pymicro-wakeword, four models": ("listen_for_wake_words", []),
    "sherpa-onnx, voice segments": ("segment_with_sherpa", [TRAINED / "onnx/silero_vad_op16.onnx"]),
    "sherpa-onnx, a Piper voice": ("speak_with_sherpa", []),
    "GenAI, a token of SmolLM2": ("generate_with_genai", [EXPORTS / "smollm2_135m_int4"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    print("| Program | Tercel, ms | Bundled |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = prepare(Path(scratch))
        for name, (program, files) in PROGRAMS.items():
            turns = {engine: partial(run_program, folder, engine, program, *files) for engine in ("tercel", "bundled")}
            ours, theirs = ([1000 * run["seconds"] for run in runs] for runs in take_turns(turns, rounds).values())
            medians = f"{statistics.median(ours):.1f} | {statistics.median(theirs):.1f}"
            print(f"| {name} | {medians} ({median_ratio(theirs, ours):.2f}) |", flush=True)


if __name__ == "__main__":
    main()
