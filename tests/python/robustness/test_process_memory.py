"""What the whole process takes from the system, with a memory limit and without. Each case has a process of its own."""

import subprocess
import sys

import numpy as np
import pytest
from onnx import numpy_helper
from onnx_writer import parse

MIB = 1 << 20
LIMIT = 16 * MIB
MOST_GROWTH = 1.25 * LIMIT + 16 * MIB

PROGRAM = """
import sys, numpy, tercel
def resident(field="VmRSS"):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(field)) * 1024
def run(*shape):
    try:
        session.run({"x": x[: numpy.prod(shape)].reshape(shape)})
    except tercel.MemoryLimitError:
        return "refused"
    return "ran"
x = numpy.arange(1 << 21, dtype="f")
start = resident()
session = tercel.Session(sys.argv[1], threads=1, memory_limit=int(sys.argv[2]), plan_cache_size=int(sys.argv[4]))
outcomes = set(eval(sys.argv[3]))
print(*outcomes, resident("VmHWM") - start, resident() - start)
"""


@pytest.fixture
def measure(tmp_path):
    """Returns whether the runs ran or were refused, and by how much the process grew at its peak and at the end."""

    def start(text, runs, limit=LIMIT, plans=32, **constants):
        model = parse(text)
        model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
        (tmp_path / "model").write_bytes(model.SerializeToString())
        command = [sys.executable, "-c", PROGRAM, tmp_path / "model", str(limit), runs, str(plans)]
        outcome, peak, end = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()
        return outcome, int(peak), int(end)

    return start


TOO_LARGE = {
    "a fold": """g (float[1] x) => (float[1] y) <int64[1] size = {3000000}> {
        part = ConstantOfShape(size)
        all = Concat<axis = 0>(part, part, part, part, part)
        most = ReduceMax(all)
        y = Add(x, most)
    }""",
    "the working memory of a fold": """g (float[1] x) => (float[1] y) <int64[1] size = {6000000}> {
        bytes = ConstantOfShape<value = uint8[1] {1}>(size)
        most = ReduceMax(bytes)
        real = Cast<to = 1>(most)
        y = Add(x, real)
    }""",
    "the tables of a resize": """g (float[1] x) => (float[1] y) <int64[1] size = {3000000}> {
        long = Resize<mode = "linear">(x, , , size)
        y = ReduceMax(long)
    }""",
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_memory_that_is_taken_in_passing_counts(name, measure):
    outcome, peak, _ = measure(TOO_LARGE[name], "[run(1)]")
    assert outcome == "refused"
    assert peak < MOST_GROWTH


@pytest.mark.parametrize(("columns", "expected"), [(3000, "ran"), (4050, "ran"), (4200, "refused"), (12000, "refused")])
def test_loading_and_packing_count(columns, expected, measure):
    text = "g (float[1,1024] x) => (float[1,N] y) { y = MatMul(x, w) }"
    outcome, peak, _ = measure(text, "[run(1, 1024)]", w=np.ones((1024, columns), "f"))
    assert outcome == expected
    assert peak < MOST_GROWTH


def test_the_constants_of_dropped_plans_go_back_to_the_system(measure):
    text = """g (float[N] x) => (float[1] y) <int64[1] width = {1000}> {
        length = Shape(x)
        shape = Concat<axis = 0>(width, length)
        ones = ConstantOfShape<value = float[1] {1}>(shape)
        product = Max(ones, x)
        y = ReduceMax<keepdims = 0>(product)
    }"""
    outcome, peak, _ = measure(text, "[run(length) for length in range(1000, 1040)]")
    assert outcome == "ran"
    assert peak < MOST_GROWTH


def test_without_a_limit_the_arena_of_one_huge_input_goes_back_to_the_system(measure):
    text = "g (float[N,1] x) => (float y) { t = Transpose(x)  all = MatMul(x, t)  y = ReduceMax<keepdims = 0>(all) }"
    outcome, peak, end = measure(text, "[run(rows, 1) for rows in [4000] + [10] * 40]", limit=0)
    assert outcome == "ran"
    assert peak > 60 * MIB
    assert end < 16 * MIB


def test_without_a_limit_the_constant_of_one_huge_input_goes_back_to_the_system(measure):
    text = """g (float[N] x) => (float y) {
        length = Shape(x)
        shape = Concat<axis = 0>(length, length)
        mask = ConstantOfShape<value = float[1] {1}>(shape)
        product = Max(mask, x)
        y = ReduceMax<keepdims = 0>(product)
    }"""
    outcome, peak, end = measure(text, "[run(length) for length in [4200] + [10] * 40]", limit=0)
    assert outcome == "ran"
    assert peak > 60 * MIB
    assert end < 16 * MIB


def test_what_the_weights_of_evicted_plans_are_made_from_takes_no_memory(measure):
    text = """g (float[1,N] x) => (float[1,8192] y) <int64[1] zero = {0}> {
        length = Shape<start = 1>(x)
        rows = Slice(w, zero, length)
        y = MatMul(x, rows)
    }"""
    runs = "[run(1, length) for length in (1, 2, 3)]"
    outcome, _, end = measure(text, runs, limit=0, plans=1, w=np.ones((1024, 8192), "f"))
    assert outcome == "ran"
    assert end < 16 * MIB


def test_the_taps_of_a_folded_resize_count(measure):
    text = """g (float[N] x) => (float[N] y) <float[2] ends = {0, 1}, int64[1] size = {2000000}> {
        line = Resize<mode = "cubic">(ends, , , size)
        total = ReduceSum(line)
        y = Add(x, total)
    }"""
    _, peak, _ = measure(text, "[run(1)]")
    assert peak <= MOST_GROWTH
