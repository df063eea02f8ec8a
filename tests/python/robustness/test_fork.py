"""A process may fork at any moment, as multiprocessing does."""

import subprocess
import sys

import pytest
import small_models
from onnx import numpy_helper
from onnx_writer import noise, parse

PROGRAM = """
import os, sys, numpy, tercel
session = tercel.Session(sys.argv[1], threads=3, backend=sys.argv[2], disabled_mutators=sys.argv[3:])
inputs = {"image": numpy.random.default_rng(0).random((1, 3, 48, 48), "f")}
before = session.run(inputs)["map"]
if (child := os.fork()) == 0:
    os._exit(0 if numpy.array_equal(session.run(inputs)["map"], before) else 1)
assert os.waitpid(child, 0)[1] == 0 and numpy.array_equal(session.run(inputs)["map"], before)
"""


@pytest.mark.parametrize("disabled", [[], ["all"]], ids=["optimised", "unoptimised"])
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_the_child_and_the_parent_both_go_on_using_a_session(backend, disabled, tmp_path):
    (tmp_path / "model").write_bytes(small_models.convolutions())
    subprocess.run([sys.executable, "-c", PROGRAM, tmp_path / "model", backend, *disabled], check=True, timeout=60)


BUSY_PARENT = """
import os, signal, sys, threading, time, numpy, tercel
path, options = sys.argv[1], {"threads": 2, "plan_cache_size": 1, "memory_limit": int(sys.argv[2])}
x = numpy.ones((4, 400), "f")
expected = tercel.Session(path).run({"x": x})["y"]
session, is_done = tercel.Session(path, **options), False
def load_plan_and_pack():
    global session
    while not is_done:
        session = tercel.Session(path, **options)
        for rows in (4, 3, 4):
            session.run({"x": x[:rows]})
thread = threading.Thread(target=load_plan_and_pack)
thread.start()
statuses = []
for turn in range(30):
    time.sleep(turn / 5000)
    if (child := os.fork()) == 0:
        signal.alarm(60)
        is_right = numpy.array_equal(session.run({"x": x})["y"], expected)
        del session
        os._exit(0 if is_right else 1)
    statuses.append(os.waitpid(child, 0)[1])
is_done = True
assert not any(statuses), statuses
"""


@pytest.mark.parametrize("memory_limit", [0, 3 << 20])
def test_a_child_runs_whatever_another_thread_was_doing_at_the_fork(memory_limit, tmp_path):
    model = parse("g (float[N,400] x) => (float[N,400] y) { t = Transpose(w)  h = MatMul(x, t)  y = MatMul(h, w) }")
    model.graph.initializer.append(numpy_helper.from_array(noise(400, 400), "w"))
    (tmp_path / "model").write_bytes(model.SerializeToString())
    subprocess.run([sys.executable, "-c", BUSY_PARENT, tmp_path / "model", str(memory_limit)], check=True, timeout=120)


OPENCL_PARENT = """
import os, signal, sys, numpy, pytest, tercel
inputs = {"x": numpy.ones(8, "f")}
strict = tercel.Session(sys.argv[1], backend="opencl", strict=True)
lenient = tercel.Session(sys.argv[1], backend="opencl")
strict.run(inputs), lenient.run(inputs)
if (child := os.fork()) == 0:
    signal.alarm(60)
    with pytest.raises(tercel.DeviceError, match="forked"):
        strict.run(inputs)
    with pytest.raises(tercel.DeviceError, match="forked"):
        tercel.Session(sys.argv[1], backend="opencl", strict=True)
    for session in (lenient, tercel.Session(sys.argv[1], backend="opencl")):
        assert session.run(inputs)["y"].tolist() == [-1] * 8
    del strict, lenient, session
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0 and strict.run(inputs)["y"].tolist() == [-1] * 8
"""


def test_a_child_of_a_process_that_used_opencl_falls_back_or_says_why_not(tmp_path):
    (tmp_path / "model").write_bytes(parse("g (float[8] x) => (float[8] y) { y = Neg(x) }").SerializeToString())
    subprocess.run([sys.executable, "-c", OPENCL_PARENT, tmp_path / "model"], check=True, timeout=120)
