"""Running out of memory at any point gives an error, leaks nothing, and leaves the session usable."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import test_onnx_loops
import test_tflite_loops
import test_tflite_quantized_files
import test_tflite_variables
from onnx import helper, numpy_helper
from onnx_writer import graph_model, noise, parse


def convolutions():
    """Large enough to be packed and run on several threads."""
    nodes = [
        helper.make_node("Conv", ["x", "wide"], ["a"], pads=[1] * 4),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("Conv", ["b", "deep"], ["c"], pads=[1] * 4, group=16),
        helper.make_node("Concat", ["b", "c"], ["d"], axis=1),
        helper.make_node("GlobalAveragePool", ["d"], ["y"]),
    ]
    weights = {"wide": noise(16, 16, 3, 3), "deep": noise(16, 1, 3, 3)}
    return graph_model(nodes, {"x": noise(1, 16, 16, 16)}, constants=weights).SerializeToString()


def with_external_data():
    model = graph_model(
        [helper.make_node("MatMul", ["x", "w"], ["y"])], {"x": noise(2, 40)}, ["y"], {"w": noise(40, 9)}
    )
    onnx.save(model, "saved.onnx", save_as_external_data=True, location="weights with a long name.data")
    return Path("saved.onnx").read_bytes()


def attention_with_graph_breaks():
    model = parse("""g (int64 n, float[N,4] x) => (float[?,?] y) <int64 two = {2}, int64[1] axis = {0}> {
        keys = Transpose(x)
        scores = MatMul(x, keys)
        weights = Softmax(scores)
        mixed = MatMul(weights, x)
        even = Equal(n, two)
        picked = If(even) <then_branch = t () => (float[?,4] a) { a = Relu(mixed) },
                           else_branch = e () => (float[?,4] b) { b = MatMul(mixed, w) }>
        places = NonZero(picked)
        y = Cast<to = 1>(places)
    }""")
    model.graph.initializer.append(numpy_helper.from_array(np.eye(4, dtype=np.float32), "w"))
    return model.SerializeToString()


MODELS = {
    "convolutions": convolutions,
    "external data": with_external_data,
    "attention with graph breaks": attention_with_graph_breaks,
    "onnx loop": test_onnx_loops.LOOPS["recurrence"].SerializeToString,
    "tflite loop": lambda: test_tflite_loops.recurrence().to_bytes(),
    "tflite state": lambda: test_tflite_variables.running_total().to_bytes(),
    "tflite integers": lambda: test_tflite_quantized_files.layer().to_bytes(),
}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, "threads 3") for name in MODELS),
        ("onnx loop", "backends reference,cpu memory_limit 100000 plan_cache_size 1"),
        ("tflite state", "memory_limit 100000"),
        ("convolutions", "device.cache_folder prepared"),
        ("convolutions", "device.cache_folder prepared memory_limit 10000000"),
    ],
)
def test_each_allocation_may_fail(name, options, binary, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "model"
    path.write_bytes(MODELS[name]())
    if "prepared" in options:
        subprocess.run([binary, "prepare", path, "--cache-dir", "prepared"], check=True)
    command = [binary.with_name("tercel_out_of_memory"), path, *options.split()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) > 200  # The calls that failed.


def test_an_arena_that_cannot_be_mapped_is_a_memory_error_and_the_session_goes_on(tmp_path):
    model = parse(
        "g (float[N,1] x) => (float y) { t = Transpose(x)  all = MatMul(x, t)  y = ReduceMax<keepdims = 0>(all) }"
    )
    (tmp_path / "model").write_bytes(model.SerializeToString())
    program = """
import resource, sys, numpy, tercel
session = tercel.Session(sys.argv[1], threads=1)
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
for rows in (100, 40_000, 100):
    try:
        print(session.run({"x": numpy.full((rows, 1), 3, "f")})["y"])
    except MemoryError:
        print("refused")
"""
    result = subprocess.run([sys.executable, "-c", program, tmp_path / "model"], capture_output=True, text=True)
    assert result.stdout.split() == ["9.0", "refused", "9.0"], result.stderr
