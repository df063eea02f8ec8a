"""The Python package."""

import ast
import gc
import os
import pickle
import subprocess
import sys
import threading
import tracemalloc
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import helper
from small_models import (
    PLAIN_TYPES,
    assert_same,
    convolutions,
    difference_and_sum,
    identity,
    sample,
    serialize,
    spec,
    unknown_operators,
    with_bytes_that_are_not_utf8,
)

import tercel


def echo(value, dtype="float32"):
    return tercel.Session(identity(dtype)).run({"x": value})["y"]


def image(*extents):
    return {"image": np.random.default_rng(extents).standard_normal((extents[0], 3, *extents[1:]), "float32")}


@pytest.mark.parametrize("backend", ["cpu", "reference", "reference,cpu", ["cpu", "reference"]])
def test_one_session_agrees_with_onnx_runtime_on_changing_shapes(backend):
    session, peer = tercel.Session(convolutions(), backend=backend), onnxruntime.InferenceSession(convolutions())
    for inputs in [image(2, 9, 7), image(1, 5, 12), image(2, 9, 7)]:
        np.testing.assert_allclose(session.run(inputs)["map"], peer.run(None, inputs)[0], atol=1e-3)


def test_a_model_comes_from_a_path_or_bytes_or_a_model(tmp_path):
    path = tmp_path / os.fsdecode("模型 ".encode() + b"\xff.onnx")
    path.write_bytes(identity())
    for source in [path, str(path), identity(), bytearray(identity()), memoryview(identity()), tercel.Model(path)]:
        assert tercel.Session(source).run({"x": np.float32([1.5])})["y"].tolist() == [1.5]


@pytest.mark.parametrize("dtype", PLAIN_TYPES)
def test_every_plain_type_comes_back(dtype):
    assert_same(echo(sample(dtype), dtype), sample(dtype))


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


ARRANGEMENTS = {
    "strided": lambda array: array[:, ::2, ::-1],
    "fortran": lambda array: array.T,
    "broadcast": lambda array: np.broadcast_to(array[0], (5, 3, 4)),
    "read-only": lambda array: np.frombuffer(array.tobytes(), array.dtype),
    "swapped": lambda array: array.astype(">f4"),
    "misaligned": misaligned,
    "0-d": lambda array: array[0, 0, 1, ...],
    "scalar": lambda array: array[0, 0, 1],
    "empty": lambda array: array[:, :0],
    "memoryview": memoryview,
    "half": lambda array: array.astype("float16"),
    "long": lambda array: array.astype("longdouble"),
    "bfloat16": lambda array: array.astype(ml_dtypes.bfloat16),
}


@pytest.mark.parametrize("arrange", ARRANGEMENTS.values(), ids=ARRANGEMENTS)
def test_any_arrangement_of_floats_is_taken(arrange):
    value = arrange(sample("float32"))
    assert_same(echo(value), np.array(value, "float32"))


def test_a_bfloat16_output_becomes_float32():
    assert_same(echo(np.float32([1.5, 257]), ml_dtypes.bfloat16), np.float32([1.5, 256]))


def test_neither_contiguous_inputs_nor_outputs_are_copied_by_numpy():
    def numpy_peak(value):
        tracemalloc.start()
        session.run({"x": value})
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    session, array = tercel.Session(identity()), np.ones((512, 512), "float32")
    assert numpy_peak(array.T) >= array.nbytes
    assert numpy_peak(array) < array.nbytes / 100


def test_results_are_the_callers_own_and_outlive_inputs_and_session():
    session = tercel.Session(serialize([], [spec("x", [1000])], [spec("x", [1000])]))
    given = np.full(1000, 1, "float32")
    first = session.run({"x": given})["x"]
    given[:] = 2
    second = session.run({"x": given})["x"]
    second += 1
    del session, given
    gc.collect()
    assert (set(first), set(second)) == ({1}, {3})


def test_a_run_keeps_no_reference_to_its_inputs():
    session, array = tercel.Session(identity()), sample("float32")
    before = sys.getrefcount(array)
    session.run({"x": array})
    with pytest.raises(tercel.Error):
        session.run({"x": array, "unknown": array})
    assert sys.getrefcount(array) == before


def test_any_mapping_is_taken_and_outputs_keep_file_order():
    inputs = types.MappingProxyType({"a": np.float32([[1]]), "b": np.float32([[5]])})
    outputs = tercel.Session(difference_and_sum()).run(inputs)
    assert [(name, array.item()) for name, array in outputs.items()] == [("z", 4), ("y", 6)]


def test_other_python_threads_go_on_during_a_run():
    session, inputs = tercel.Session(convolutions(), threads=1), image(1, 128, 128)
    may_go, went = threading.Event(), []
    other = threading.Thread(target=lambda: went.append(may_go.wait()))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So the other thread runs only if this one gives up the GIL.
    try:
        may_go.set()
        went_during_a_run = any(session.run(inputs) and went for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert went_during_a_run


@pytest.mark.parametrize("layout", ["C", "F"])
def test_python_exits_cleanly_while_daemon_threads_are_running(layout):
    source = f"""
import sys, threading, numpy as np, tercel
session, started = tercel.Session(sys.stdin.buffer.read()), threading.Barrier(4)
def loop(inputs):
    session.run(inputs)
    started.wait()
    while True:
        session.run(inputs)
for _ in range(3):
    threading.Thread(target=loop, args=[{{"x": np.ones((300, 300), "f", "{layout}")}}], daemon=True).start()
started.wait()
threading.Event().wait(0.05)
"""
    result = subprocess.run([sys.executable, "-c", source], input=identity(), capture_output=True, timeout=300)
    assert (result.returncode, result.stderr) == (0, b"")


def test_threads_share_a_session():
    session = tercel.Session(convolutions(), threads=2, plan_cache_size=2)
    batches = [image(1, 8 + index % 5, 8) for index in range(60)]
    expected = [session.run(inputs)["map"] for inputs in batches]
    with ThreadPoolExecutor(4) as pool:
        for outputs, alone in zip(pool.map(session.run, batches), expected, strict=True):
            assert_same(outputs["map"], alone)


def test_a_model_describes_itself():
    model = tercel.Session(identity("int64", ["batch", 3, None], metadata={"labels": "cat,dog"})).model
    [given] = model.inputs
    assert (given.name, given.dtype, given.shape, given.axis_names) == (
        "x",
        "int64",
        (None, 3, None),
        ["batch", "", ""],
    )
    assert (model.format, model.metadata, model.optional_inputs) == ("onnx", {"labels": "cat,dog"}, [])
    assert "17" in model.properties["opset"]
    assert repr(model.outputs) == "[<TensorSpec y: int64 [batch,3,?]>]"
    assert tercel.Model(identity()).inputs[0].shape is None


def test_a_model_with_unsupported_operators_loads_but_makes_no_session():
    model = tercel.Model(unknown_operators())
    assert [(use.name, use.count) for use in model.operators if not use.supported] == [
        ("Frobnicate", 1),
        ("Twiddle", 2),
    ]
    with pytest.raises(tercel.Error, match=r"Frobnicate.*Twiddle") as caught:
        tercel.Session(model)
    assert caught.value.kind == "unsupported"


def test_names_that_are_not_utf8_can_be_given_back():
    session = tercel.Session(with_bytes_that_are_not_utf8())
    [name] = session.run({session.model.inputs[0].name: np.float32([1, 2])})
    assert name.encode("utf-8", "surrogateescape") == b"out\x1b[2J\xff"
    assert session.model.metadata == {"note": "text\x1b[2J\udcff"}


def test_options_reach_the_session():
    session = tercel.Session(
        convolutions(), threads=3, disabled_mutators=["NodeFusionMutator"], methods={"Conv": "indirect_gemm"}
    )
    plan = session.plan({"image": np.array([1, 3, 8, 8])})
    assert session.threads == 3
    assert [step["name"] for step in plan["passes"] if not step["enabled"]] == ["NodeFusionMutator"]
    assert {step["method"] for step in plan["workloads"] if step["op"] == "Conv"} == {"indirect_gemm"}


def test_warnings_go_to_the_logging_module(caplog):
    tercel.Session(convolutions(), synthetic_type="int8")
    [record] = caplog.records
    assert (record.name, record.levelname) == ("tercel", "WARNING")
    assert "meaningless" in record.getMessage()


def test_the_processor_is_among_the_devices():
    [processor] = [device for device in tercel.devices()["devices"] if device["backend"] == "cpu"]
    assert (processor["kind"], processor["chosen"]) == ("cpu", True)


def test_a_listed_device_can_be_chosen_and_a_missing_library_is_explained():
    [device] = [device for device in tercel.devices()["devices"] if device["backend"] == "opencl" and device["chosen"]]
    session = tercel.Session(convolutions(), backend="opencl", device=device["id"], strict=True)
    assert "opencl" in {step["backend"] for step in session.plan({"image": [1, 3, 8, 8]})["workloads"]}
    assert "libgone.so" in tercel.devices(opencl_library="libgone.so")["unavailable"]["opencl"]


def test_the_stubs_declare_all_that_the_extension_has():
    def declared(node):
        return {child.name: child for child in node.body if isinstance(child, ast.ClassDef | ast.FunctionDef)}

    def public(names):
        return {name for name in names if not name.startswith("_")}

    stubs = declared(ast.parse(Path(tercel.__file__).with_name("_core.pyi").read_text()))
    assert public(stubs) == public(vars(tercel._core))
    for name in public(stubs):
        if isinstance(stubs[name], ast.ClassDef):
            assert public(declared(stubs[name])) == public(vars(getattr(tercel, name)))
    with pytest.raises(TypeError) as caught:
        tercel.Session(identity(), unknown=1)
    options = str(caught.value).partition("the options are ")[2].split(", ")
    assert {keyword.arg for keyword in declared(stubs["Session"])["__init__"].args.kwonlyargs} == set(options)


KINDS = {
    "file": (tercel.FileError, OSError),
    "invalid_model": (tercel.InvalidModelError, ValueError),
    "unsupported": (tercel.UnsupportedError, NotImplementedError),
    "invalid_argument": (tercel.InvalidArgumentError, ValueError),
    "memory_limit": (tercel.MemoryLimitError, MemoryError),
    "device": (tercel.DeviceError, RuntimeError),
}


@pytest.mark.parametrize(
    ("action", "kind", "saying"),
    [
        (lambda: tercel.Model("gone.onnx"), "file", "gone.onnx"),
        (lambda: tercel.Model(b"<html>"), "invalid_model", "HTML"),
        (lambda: tercel.Session(unknown_operators()), "unsupported", "Twiddle"),
        (lambda: tercel.Session(identity(), backend="abacus"), "invalid_argument", "abacus"),
        (lambda: tercel.Session(identity(), backend="opencl", device="abacus", strict=True), "device", "abacus"),
        (lambda: tercel.Session(identity(), threads=-1), "invalid_argument", "threads is -1"),
        (lambda: tercel.Session(identity(), threads=2**70), "invalid_argument", "threads.*too large"),
        (lambda: tercel.Session(identity(), precision="int8"), "invalid_argument", "precision.*float32, float16"),
        (lambda: tercel.Session(identity(), disabled_mutators=["?"]), "invalid_argument", "NodeFusionMutator"),
        (lambda: tercel.Session(identity()).run({}), "invalid_argument", "'x'"),
        (lambda: tercel.Session(identity()).run({"x": np.ones(1)}, ["q"]), "invalid_argument", "'q'.*gives 'y'"),
        (lambda: tercel.Session(convolutions()).plan(), "invalid_argument", "'image'"),
        (lambda: tercel.Session(convolutions(), memory_limit=99).run(image(1, 8, 8)), "memory_limit", r"needs \d+"),
        (
            lambda: tercel.Session(convolutions(), memory_limit=99).prepare({"image": [1, 3, 8, 8]}),
            "memory_limit",
            r"needs \d+",
        ),
        (lambda: echo(np.array([1j])), "invalid_argument", "'x'.*complex"),
        (lambda: echo(np.array([None])), "invalid_argument", "'x'.*object"),
        (lambda: echo(np.array([1, 2])), "invalid_argument", "'x'.*int64"),
        (lambda: echo(np.array([300]), "uint8"), "invalid_argument", "'x'.*300"),
    ],
)
def test_a_refusal_has_a_fitting_type_and_a_message_that_survive_pickling(action, kind, saying):
    own_type, built_in_type = KINDS[kind]
    with pytest.raises(tercel.Error, match=saying) as caught:
        action()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.kind, str(copy)) == (own_type, kind, str(caught.value))
    assert isinstance(copy, built_in_type)


@pytest.mark.parametrize(
    ("action", "saying"),
    [
        (lambda: tercel.Model(7), "model.*int"),
        (lambda: tercel.Session(None), "model.*NoneType"),
        (lambda: tercel.Session(identity(), threads="4"), "threads.*str"),
        (lambda: tercel.Session(identity(), strict="no"), "strict.*str"),
        (lambda: tercel.Session(identity(), backend=1), "backend.*int"),
        (lambda: tercel.Session(identity(), cache_dir=1), "cache_dir.*int"),
        (lambda: tercel.Session(identity(), thread=4), "'thread'.*threads"),
        (lambda: tercel.devices(threads=4), "'threads'.*device"),
        (lambda: tercel.Session(identity()).run(np.ones(2)), "inputs.*ndarray"),
        (lambda: tercel.Session(identity()).run({0: np.ones(2)}), "inputs.*int"),
        (lambda: tercel.Session(identity()).run({"x": np.ones(2)}, "y"), "outputs.*str"),
        (lambda: tercel.Session(identity()).run({"x": np.ones(2)}, {"y": np.ones(2)}), "outputs.*run_into"),
        (lambda: tercel.Session(identity()).run_into({"x": np.ones(1)}, {"y": [0.0]}), "output 'y'.*list"),
        (lambda: tercel.Session(identity()).plan({"x": [1.5]}), "'x'.*float"),
        (lambda: tercel.Session(identity()).prepare({"x": 3}), "'x'.*int"),
        (lambda: echo([1.5]), "input 'x'.*array.*list"),
        (lambda: echo(None), "input 'x'.*NoneType"),
    ],
)
def test_an_argument_of_the_wrong_python_type_is_a_type_error_that_names_it(action, saying):
    with pytest.raises(TypeError, match=saying):
        action()


def test_an_initializer_listed_as_an_input_may_be_fed():
    add = helper.make_node("Add", ["x", "w"], ["y"])
    model = serialize([add], [spec("x", [1]), spec("w", [1])], [spec("y", [1])], {"w": np.float32([10])})
    session = tercel.Session(model)
    assert [optional.name for optional in session.model.optional_inputs] == ["w"]
    feeds = [{"x": np.float32([1])} | fed for fed in [{}, {"w": np.float32([5])}, {}]]
    assert [session.run(inputs)["y"].item() for inputs in feeds] == [11, 6, 11]


def test_a_model_that_is_overwritten_while_loaded_is_refused_and_one_renamed_over_it_is_not_seen(digits, tmp_path):
    image = {"image": np.load(digits / "sample.npy")}
    path = tmp_path / "model.onnx"
    path.write_bytes((digits / "digits.onnx").read_bytes())
    session = tercel.Session(path)
    (tmp_path / "new.onnx").write_bytes(path.read_bytes())
    (tmp_path / "new.onnx").replace(path)
    other = tercel.Session(path)
    path.write_bytes(b"shorter")
    assert session.run(image)["probabilities"].argmax() == 3
    with pytest.raises(tercel.Error, match="written to after it was loaded"):
        other.run(image)
