"""A process may fork after a run, as multiprocessing's workers do."""

import subprocess
import sys

import pytest
import small_models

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
