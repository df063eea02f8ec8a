"""Checks that randomly damaged copies of trained models each run or are refused, in bounded time and memory.

    damage_models.py COUNT [--seed N] [--binary PATH] [--keep FOLDER]

TERCEL_MODELS names the folder of models, with their inputs in cases/. A copy depends only on the seed and its number.
"""

import argparse
import bisect
import itertools
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ai_edge_litert import schema_py_generated as schema

ROOT = Path(__file__).resolve().parents[1]
TIME_LIMIT_S = 10
ADDRESS_SPACE = 8 * 10**9
# Shorter data is a shape, an axis or a scale, and counts as structure.
LEAST_WEIGHT_BYTES = 64
NUMBERS = [0, 1, 2, 3, 7, 100, 127, 128, 255, 1000, 2**15, 2**16, 2**20, 2**24, 2**31 - 1, -(2**31), -1, -2]

# By message, the fields that lead to tensors. A tensor's fields 4 to 7, 9 and 10 hold its values.
ONNX_NESTING = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
    "tensor": dict.fromkeys((4, 5, 7, 9, 10), "values"),
}


def varint(data: bytes, position: int) -> tuple[int, int]:
    """The number, and where it ends."""
    end = next(index for index in itertools.count(position) if data[index] < 128) + 1
    return sum((byte & 127) << 7 * place for place, byte in enumerate(data[position:end])), end


def onnx_weights(data: bytes, span: range, message: str = "model") -> Iterator[range]:
    position = span.start
    while position < span.stop:
        key, position = varint(data, position)
        if key & 7 in (1, 5):
            position += 8 if key & 7 == 1 else 4
            continue
        length, position = varint(data, position)
        if key & 7 == 2:
            inner, field = ONNX_NESTING[message].get(key >> 3), range(position, position + length)
            if inner:
                yield from [field] if inner == "values" else onnx_weights(data, field, inner)
            position += length


def tflite_weights(data: bytes) -> Iterator[range]:
    model = schema.Model.GetRootAs(data)
    for buffer in map(model.Buffers, range(model.BuffersLength())):
        if buffer.DataLength():
            start = buffer._tab.Vector(buffer._tab.Offset(4))
            yield range(start, start + buffer.DataLength())


class Original:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.inputs = path.parents[1] / "cases" / f"{path.stem}.input.npz"
        self.data = path.read_bytes()
        whole = range(len(self.data))
        found = tflite_weights(self.data) if path.suffix == ".tflite" else onnx_weights(self.data, whole)
        weights = sorted((span for span in found if len(span) >= LEAST_WEIGHT_BYTES), key=lambda span: span.start)
        edges = [0, *(edge for span in weights for edge in (span.start, span.stop)), len(whole)]
        self.structure = [whole[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)]
        self.sizes = list(itertools.accumulate(map(len, self.structure)))

    def position(self, dice: random.Random) -> int:
        """Nine in ten are outside the weights."""
        if dice.random() < 0.1:
            return dice.randrange(len(self.data))
        return dice.choice(self.structure[bisect.bisect(self.sizes, dice.randrange(self.sizes[-1]))])

    def damaged(self, dice: random.Random) -> bytearray:
        copy = bytearray(self.data)
        for _ in range(dice.choice([1, 1, 1, 2, 2, 4, 16])):
            at, kind = self.position(dice), dice.random()
            if kind < 0.01:
                return copy[:at]
            if kind < 0.35:
                new = bytes([copy[at] ^ 1 << dice.randrange(8)])
            elif kind < 0.65:
                new = dice.randbytes(1)
            elif kind < 0.9:
                at -= at % 4
                new = dice.choice(NUMBERS).to_bytes(4, "little", signed=True)
            else:
                source = self.position(dice)
                new = self.data[source : source + dice.randint(2, 32)]
            copy[at : at + len(new)] = new
        return copy


def outcome_of(binary: Path, model: Path, inputs: Path) -> str:
    """Either "ran" or "refused", or else what went wrong."""
    command = [str(binary), "run", str(model), "--input", str(inputs), "--threads", "1"]
    try:
        result = subprocess.run(command, capture_output=True, timeout=TIME_LIMIT_S, check=False)
    except subprocess.TimeoutExpired:
        return f"took over {TIME_LIMIT_S} s"
    if result.returncode == 0:
        return "ran"
    return "refused" if result.returncode == 1 and b"error: " in result.stderr else f"ended with {result.returncode}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--binary", type=Path, default=ROOT / "build/release/bin/tercel")
    parser.add_argument("--keep", type=Path, default=ROOT / "build/damaged", help="where the copies that fail go")
    arguments = parser.parse_args()

    folder = Path(os.environ.get("TERCEL_MODELS", ROOT.parent / "shared/models"))
    originals = [Original(path) for kind in ("onnx", "tflite") for path in sorted(folder.glob(f"{kind}/*.{kind}"))]
    if not originals:
        sys.exit(f"there are no models in {folder}; set TERCEL_MODELS")
    shares = [len(original.data) ** -0.5 for original in originals]  # The small ones are quick.
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))  # The command inherits it.

    outcomes: Counter[str] = Counter()
    slowest = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(arguments.count):
            dice = random.Random(f"{arguments.seed} {number}")
            [original] = dice.choices(originals, shares)
            copy = Path(scratch, f"{arguments.seed}-{number}-{original.path.name}")
            copy.write_bytes(original.damaged(dice))
            start = time.monotonic()
            outcome = outcome_of(arguments.binary, copy, original.inputs)
            slowest = max(slowest, time.monotonic() - start)
            outcomes[outcome] += 1
            if outcome not in ("ran", "refused"):
                arguments.keep.mkdir(parents=True, exist_ok=True)
                (arguments.keep / copy.name).write_bytes(copy.read_bytes())
                print(f"{arguments.keep / copy.name}: {outcome}", flush=True)
            copy.unlink()
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()) + f"; slowest {slowest:.1f} s")
    return 0 if set(outcomes) <= {"ran", "refused"} else 1


if __name__ == "__main__":
    sys.exit(main())
