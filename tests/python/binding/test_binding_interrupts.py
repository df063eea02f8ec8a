"""Ctrl-C during a run."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper
from onnx_writer import parse, session_of
from small_models import serialize, spec

import tercel

SIZE = 512
STEPS = 60


@pytest.fixture(autouse=True)
def default_handler():
    """A job that a shell starts in the background ignores SIGINT."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


class LongRun:
    """A chain of products that writes one output at its start and another at its end, which tell how far it got."""

    def __init__(self, steps=STEPS, threads=1):
        nodes = [helper.make_node("MatMul", [f"t{step}", "t0"], [f"t{step + 1}"]) for step in range(steps)]
        square = [SIZE, SIZE]
        model = serialize(nodes, [spec("t0", square)], [spec("t1", square), spec(f"t{steps}", square)])
        self.session = tercel.Session(model, threads=threads)
        self.first, self.last = np.zeros((2, *square), "float32")
        self.outputs = {"t1": self.first, f"t{steps}": self.last}

    def press_ctrl_c_once_started(self):
        while not self.first[0, 0]:
            threading.Event().wait(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    def __call__(self):
        self.session.run_into({"t0": np.eye(SIZE, dtype="float32")}, self.outputs)

    def with_ctrl_c(self):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(self.press_ctrl_c_once_started)
            self()


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_run_every_time(threads):
    run = LongRun(steps=5000, threads=threads)
    for _ in range(2):
        run.first[:] = 0
        with pytest.raises(KeyboardInterrupt):
            run.with_ctrl_c()
        assert not run.last.any()


def test_a_session_runs_to_the_end_after_ctrl_c_and_python_has_its_handler_back():
    run = LongRun()
    with pytest.raises(KeyboardInterrupt):
        run.with_ctrl_c()
    run()
    assert run.last.trace() == SIZE
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


def test_ctrl_c_stops_an_endless_loop():
    model = parse("""g (float x) => (float y) {
        y = Loop("", "", x) <body = b (int64 i, bool c, float v) => (bool c, float next) { next = Neg(v) }>
    }""")
    session = session_of(model)
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        session.run({"x": np.ones((), "float32")})


def test_a_programs_own_handler_lets_the_run_finish():
    run, caught = LongRun(), []
    signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    run.with_ctrl_c()
    assert (caught, run.last.trace()) == ([signal.SIGINT], SIZE)


def test_ctrl_c_leaves_the_runs_of_other_threads_alone():
    run = LongRun()
    with ThreadPoolExecutor(1) as pool:
        finished = pool.submit(run)
        with pytest.raises(KeyboardInterrupt):
            run.press_ctrl_c_once_started()
        finished.result()
    assert run.last.trace() == SIZE
