"""tercel.onnxruntime and tercel.litert, beside the engines that they stand in for."""

import logging
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as PeerInterpreter
from onnx_writer import parse
from small_models import convolutions, difference_and_sum, identity
from tflite_writer import Graph, f32, floats, integers, signature, table

import tercel
import tercel.onnxruntime as ort
from tercel.litert import Interpreter, load_delegate

CALLERS = Path(__file__).parent / "callers"


def described_model():
    model = parse(
        """g (double[batch,3] x, int64 count, double[3] bias) => (double[batch,3] sum, bool negative, float16[?,3] half)
        <double[3] bias = {10, 20, 30}, int64 zero = {0}>
        { sum = Add(x, bias) negative = Less(count, zero) half = Cast<to = 10>(x) }"""
    )
    model.graph.output[2].type.tensor_type.shape.dim[0].dim_param = "batch"
    model.producer_name, model.producer_version, model.domain, model.model_version = "the maker", "2.1", "org.test", 5
    model.doc_string, model.graph.doc_string = "Of the model", "Of the graph"
    model.metadata_props.add(key="names", value="{0: 'chât'}")
    return model.SerializeToString()


def signed_model():
    """Two signatures, with a subgraph each."""
    main, free = Graph(), {"shape_signature": [-1, 3]}
    total, product = (main.tensor(shape=[1, 3], **free) for _ in range(2))
    left, right = (main.input(floats(1, 3), **free) for _ in range(2))
    main.returns(main.add("ADD", [left, right], out=total), main.add("MUL", [left, right], out=product))
    other = Graph(main.model)
    x = other.input(floats(2))
    y = other.add("NEG", [x], out=other.tensor(shape=[2]))
    other.returns(y)
    main.model.signatureDefs = [
        signature("negate", other, {"x": x}, {"y": y}),
        signature("combine", main, {"right": right, "left": left}, {"total": total, "product": product}),
    ]
    return main


def quantized_model():
    def scaled(scales, zero_point=0):
        return {"quantization": table("QuantizationParameters", scale=scales, zero_point=[zero_point] * len(scales))}

    graph, scales = Graph(), f32([0.25, 0.5, 1])
    x = graph.input(integers(1, 4, dtype=np.int8), **scaled([0.125], -3))
    weights = graph.constant(4 * integers(3, 4, low=-2, high=3, dtype=np.int8), **scaled(scales))
    bias = graph.constant(4 * integers(3), **scaled(scales / 8))
    y = graph.tensor(np.int8, [1, 3], **scaled([0.125], 5))
    return graph.returns(graph.add("FULLY_CONNECTED", [x, weights, bias], table("FullyConnectedOptions"), out=y))


def assert_alike(found, expected, where="the result"):
    assert type(found) is type(expected), where
    if isinstance(expected, dict):
        assert list(found) == list(expected), where
        for key in expected:
            assert_alike(found[key], expected[key], f"{where}[{key!r}]")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for index, item in enumerate(expected):
            assert_alike(found[index], item, f"{where}[{index}]")
    elif isinstance(expected, np.ndarray):
        tolerance = 1e-5 * np.abs(expected).max(initial=0) if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, err_msg=where, strict=True)
    else:
        assert found == expected, where


def run_python(source, folder):
    paths = os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path)
    result = subprocess.run(
        [sys.executable, "-c", source], cwd=folder, env=os.environ | {"PYTHONPATH": paths}, capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode()


@pytest.mark.parametrize(
    ("module", "peers_import", "own_import"),
    [
        ("onnxruntime", "import onnxruntime as ort", "import tercel.onnxruntime as ort"),
        ("litert", "from ai_edge_litert.interpreter import", "from tercel.litert import"),
    ],
    ids=["onnxruntime", "litert"],
)
def test_a_peers_script_sees_the_same_with_its_import_changed_or_after_install(
    module, peers_import, own_import, tmp_path
):
    (tmp_path / "convolutions.onnx").write_bytes(convolutions())
    (tmp_path / "described.onnx").write_bytes(described_model())
    (tmp_path / "signed.tflite").write_bytes(signed_model().to_bytes())
    (tmp_path / "quantized.tflite").write_bytes(quantized_model().to_bytes())

    def seen_by(source, engine):
        loaded = "{'onnxruntime_pybind11_state': 'peer', 'libpywrap_litert': 'peer', 'libtercel': 'tercel'}"
        engines = f"{{engine for part, engine in {loaded}.items() if part in Path('/proc/self/maps').read_text()}}"
        run_python(f"{source}\nassert {engines} == {{{engine!r}}}", tmp_path)
        return pickle.loads((tmp_path / "seen.pickle").read_bytes())

    script = (CALLERS / f"{module}_caller.py").read_text()
    assert script.count(peers_import) == 1
    expected = seen_by(script, "peer")
    assert_alike(seen_by(script.replace(peers_import, own_import), "tercel"), expected)
    assert_alike(seen_by(f"import tercel.{module}; tercel.{module}.install()\n{script}", "tercel"), expected)


def test_install_covers_every_way_that_libraries_look_for_a_peer(tmp_path):
    source = """
import importlib.metadata, importlib.util, tercel.litert, tercel.onnxruntime
for _ in range(2):
    tercel.litert.install()
    tercel.onnxruntime.install()
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidProtobuf
import tflite_runtime.interpreter as tflite
from ai_edge_litert import interpreter
assert InvalidProtobuf is tercel.InvalidModelError and tflite is interpreter is tercel.litert
for name in ["onnxruntime", "ai-edge-litert", "tflite-runtime"]:
    assert importlib.util.find_spec(name.replace("-", "_"))
    assert importlib.metadata.metadata(name)["Summary"] == "Provided by Tercel"
    assert importlib.metadata.version(name) == importlib.import_module(name.replace("-", "_")).__version__
assert importlib.metadata.version("numpy") == importlib.import_module("numpy").__version__
"""
    run_python(source, tmp_path)


@pytest.mark.parametrize("module", [ort, tercel.litert])
def test_install_is_refused_once_the_peer_is_imported(module):
    with pytest.raises(RuntimeError, match="already imported"):
        module.install()


@pytest.fixture
def two_gpus(monkeypatch):
    """Returns the options of each session that is asked for."""
    asked = []
    devices = [
        {"backend": "opencl", "kind": kind, "id": f"id{index}", "chosen": index == 1}
        for index, kind in enumerate(["cpu", "gpu", "gpu"])
    ]
    monkeypatch.setattr(tercel._gpus, "devices", lambda **_: {"devices": devices})
    on_cpu = tercel.Session
    monkeypatch.setattr(tercel, "Session", lambda model, **options: asked.append(options) or on_cpu(model))
    tercel._gpus.gpu_ids.cache_clear()
    yield asked
    tercel._gpus.gpu_ids.cache_clear()


@pytest.mark.parametrize(
    ("providers", "expected"),
    [
        (None, {}),
        (["CPUExecutionProvider", "CUDAExecutionProvider"], {}),
        (["TensorrtExecutionProvider", "CPUExecutionProvider"], {"backend": "opencl", "device": "id1"}),
        ([("CUDAExecutionProvider", {"device_id": "1"})], {"backend": "opencl", "device": "id2"}),
        ([("OpenCLExecutionProvider", {"precision": "float16"})], {"backend": "opencl", "precision": "float16"}),
    ],
)
def test_a_gpu_provider_becomes_the_opencl_backend(two_gpus, providers, expected):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.graph_optimization_level = 3, ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(identity(), options, providers)
    assert two_gpus == [{"threads": 3, "disabled_mutators": ["all"]} | expected]
    assert ort.get_available_providers() == ["OpenCLExecutionProvider", "CPUExecutionProvider"]
    assert session.get_providers() == ort.get_available_providers()[0 if expected else 1 :]


@pytest.mark.parametrize(
    ("library", "options", "expected"),
    [
        ("/usr/lib/libtensorflowlite_gpu_delegate.so", None, {"backend": "opencl", "device": "gpu"}),
        ("libarmnnDelegate.so", {"backends": "CpuAcc", "number-of-threads": 2}, {"backend": ["cpu"], "threads": 2}),
        ("opencl", {"tune": True}, {"backend": "opencl", "tune": True}),
    ],
)
def test_a_gpu_delegate_becomes_the_opencl_backend(two_gpus, library, options, expected):
    delegates = [load_delegate(library, options)]
    Interpreter(model_content=signed_model().to_bytes(), experimental_delegates=delegates, num_threads=3)
    assert two_gpus == [{"threads": 3} | expected]


def test_both_drop_ins_run_on_opencl(tmp_path):
    options = {"strict": True, "cache_dir": tmp_path / "onnx"}
    session = ort.InferenceSession(difference_and_sum(), providers=[("OpenCLExecutionProvider", options)])
    assert session.get_providers() == ["OpenCLExecutionProvider", "CPUExecutionProvider"]
    assert_alike(session.run(["y"], {"a": [[1, 2]], "b": [[5, 7]]}), [f32([[6, 9]])])

    delegates = [load_delegate("opencl", options | {"cache_dir": tmp_path / "tflite"})]
    interpreter = Interpreter(model_content=signed_model().to_bytes(), experimental_delegates=delegates)
    results = interpreter.get_signature_runner("combine")(left=f32([[1, 2]]), right=f32([[5, 7]]))
    assert_alike(results, {"product": f32([[5, 14]]), "total": f32([[6, 9]])})
    assert {program.relative_to(tmp_path).parts[0] for program in tmp_path.rglob("*.program")} == {"onnx", "tflite"}


def test_a_provider_that_cannot_start_is_not_reported_as_in_use():
    with pytest.warns(UserWarning, match="OpenCLExecutionProvider"):
        session = ort.InferenceSession(identity(), providers=[("OpenCLExecutionProvider", {"device": "abacus"})])
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_another_accelerators_delegate_fails_to_load():
    with pytest.raises(ValueError, match=r"Failed to load delegate from libedgetpu\.so\.1"):
        load_delegate("libedgetpu.so.1")


def test_the_default_logger_severity_is_that_of_tercels_logger(caplog):
    caplog.set_level(logging.WARNING, "tercel")
    ort.set_default_logger_severity(3)
    assert logging.getLogger("tercel").level == logging.ERROR


@pytest.mark.parametrize(
    ("action", "kind", "saying"),
    [
        (lambda: ort.InferenceSession(identity(), ["CPUExecutionProvider"]), TypeError, "sess_options.*list"),
        (lambda: ort.InferenceSession(identity(), providers="CPUExecutionProvider"), ValueError, "providers.*str"),
        (lambda: ort.InferenceSession(identity(), providers=[7]), ValueError, "providers.*7"),
        (lambda: ort.InferenceSession(identity()).run(None, np.ones(2)), TypeError, "input_feed.*ndarray"),
        (lambda: ort.InferenceSession(identity()).run(None, {"x": [[1], []]}), ValueError, "input 'x'"),
        (lambda: Interpreter(model_content=identity()), ValueError, "TFLite"),
        (lambda: Interpreter(model_content=b"?", threads=2), TypeError, "'threads'"),
        (lambda: Interpreter(model_content=b"?", experimental_delegates=["gpu"]), TypeError, "delegates.*str"),
    ],
)
def test_a_wrong_argument_is_named(action, kind, saying):
    with pytest.raises(kind, match=saying):
        action()


@pytest.mark.parametrize(("field", "saying"), [("subgraphIndex", "subgraph"), ("tensorIndex", "tensor")])
def test_a_signature_that_points_nowhere_is_refused(field, saying):
    graph = signed_model()
    damaged = graph.model.signatureDefs[0]
    setattr(damaged if hasattr(damaged, field) else damaged.inputs[0], field, 77)
    with pytest.raises(tercel.InvalidModelError, match=f"{saying}.*77"):
        Interpreter(model_content=graph.to_bytes())


@pytest.mark.parametrize(
    "name", ["blazeface_short_fp16", "ds_cnn_small_int16x8", "movenet_lightning_int8", "ssd_mobilenet_v1_coco_uint8"]
)
def test_a_trained_model_is_described_as_litert_describes_it(models, name):
    def description(engine):
        interpreter = engine(models / f"tflite/{name}.tflite")
        tensors = interpreter.get_tensor_details()
        interpreter.allocate_tensors()
        ports = interpreter.get_input_details() + interpreter.get_output_details()
        return [tensors, ports, interpreter.get_signature_list()]

    assert_alike(description(Interpreter), description(PeerInterpreter))


def test_a_trained_model_runs_at_a_size_that_its_file_does_not_declare(models):
    def classify(engine):
        interpreter = engine(models / "tflite/mobilenet_v1_0.25_224_f32.tflite")
        [image], [scores] = interpreter.get_input_details(), interpreter.get_output_details()
        interpreter.resize_tensor_input(image["index"], [3, 224, 224, 3])
        interpreter.allocate_tensors()
        interpreter.set_tensor(image["index"], floats(3, 224, 224, 3, low=-1, high=1))
        interpreter.invoke()
        return interpreter.get_tensor(scores["index"])

    np.testing.assert_allclose(classify(Interpreter), classify(PeerInterpreter), atol=1e-4, strict=True)
