"""The wider API of tercel.onnxruntime. Where the real package has an answer, each test runs on both."""

import json
import queue
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_writer import noise, parse
from test_drop_ins import run_python

import tercel
import tercel.onnxruntime

ort = tercel.onnxruntime
on_both = pytest.mark.parametrize("engine", [onnxruntime, ort], ids=["peer", "tercel"])
X = noise(2, 3)


def shifter():
    return parse(
        """g (float[batch,3] x) => (float[batch,3] sum, float[batch,3] negated) <float[3] bias = {10, 20, 30}>
        { sum = Add(x, bias) negated = Neg(x) }"""
    ).SerializeToString()


@on_both
def test_a_value_shares_an_arrays_memory(engine):
    array = X.copy()
    value = engine.OrtValue.ortvalue_from_numpy(array)
    described = (value.data_ptr(), value.shape(), value.data_type(), value.element_type(), value.device_name())
    assert described == (array.ctypes.data, [2, 3], "tensor(float)", 1, "cpu")
    assert (value.is_tensor(), value.has_value(), value.tensor_size_in_bytes()) == (True, True, 24)
    value.update_inplace(2 * X)
    np.testing.assert_array_equal(array, 2 * X)
    session = engine.InferenceSession(shifter())
    np.testing.assert_array_equal(session.run_with_ort_values(["negated"], {"x": value})[0].numpy(), -2 * X)
    np.testing.assert_array_equal(session.run(["negated"], {"x": value})[0], -2 * X)


@on_both
@pytest.mark.parametrize("has_own_buffers", [False, True])
def test_a_binding_reads_and_writes_the_callers_memory(engine, has_own_buffers):
    session = engine.InferenceSession(shifter())
    binding, x, negated = session.io_binding(), X.copy(), np.zeros_like(X)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("negated", "cpu", 0, onnx.TensorProto.FLOAT, negated.shape, negated.ctypes.data)
    if has_own_buffers:
        binding.bind_ortvalue_output("sum", engine.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32))
    else:
        binding.bind_output("sum")
    for _ in range(2):
        x += 1
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(negated, -x)
        np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [-x, x + np.float32([10, 20, 30])])
        assert binding.get_outputs()[0].data_ptr() == negated.ctypes.data


@pytest.mark.parametrize("is_alone", [False, True])
def test_a_bound_output_of_another_shape_is_refused_and_left_alone(is_alone):
    session = ort.InferenceSession(shifter())
    binding, small = session.io_binding(), np.zeros((1, 3), np.float32)
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("sum", ort.OrtValue.ortvalue_from_numpy(small))
    if not is_alone:
        binding.bind_output("negated")
    with pytest.raises(tercel.InvalidArgumentError, match="'sum'"):
        session.run_with_iobinding(binding)
    assert not small.any()


@pytest.mark.parametrize(
    "provider",
    ["OpenCLExecutionProvider", ("OpenCLExecutionProvider", {"tune": True}), "CPUExecutionProvider"],
    ids=["its device", "another", "the host"],
)
@pytest.mark.parametrize("has_own_buffer", [False, True])
def test_a_value_stays_on_a_device_from_one_run_to_the_next(provider, has_own_buffer):
    session = ort.InferenceSession(shifter(), providers=[provider])
    binding, value = session.io_binding(), ort.OrtValue.ortvalue_from_numpy(X, "opencl")
    for _ in range(3):
        binding.bind_input("x", value.device_name(), 0, np.float32, value.shape(), value.data_ptr())
        if has_own_buffer:
            binding.bind_ortvalue_output("sum", ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32, "opencl"))
        else:
            binding.bind_output("sum", "opencl")
        session.run_with_iobinding(binding)
        [value] = binding.get_outputs()
        assert (value.device_name(), value.data_type(), value.tensor_size_in_bytes()) == ("opencl", "tensor(float)", 24)
    np.testing.assert_allclose(binding.copy_outputs_to_cpu(), [X + np.float32([30, 60, 90])], rtol=1e-6)


def test_a_pointer_of_another_library_is_refused():
    with pytest.raises(tercel.UnsupportedError, match="data_ptr"):
        ort.InferenceSession(shifter()).io_binding().bind_input("x", "cuda", 0, np.float32, [2, 3], 1 << 40)


def test_a_device_array_is_a_sessions_input_and_output():
    session = tercel.Session(shifter(), backend="opencl", strict=True)
    x, negated = (tercel.DeviceArray([2, 3], "float32") for _ in range(2))
    x.write(X)
    session.run_into({"x": x}, {"negated": negated})
    np.testing.assert_array_equal(session.run({"x": negated})["negated"], x.numpy())
    np.testing.assert_array_equal(x.numpy(), X)
    with pytest.raises(tercel.InvalidArgumentError, match=r"float32 \[2,3\]"):
        x.write(X[:1])
    np.testing.assert_array_equal(tercel.Session(shifter()).run({"x": x})["negated"], -X)  # The CPU reads a copy.


@pytest.mark.parametrize(
    ("shape", "dtype"), [([-1], "float32"), ([2**40, 2**40], "int8"), ([2**39], "int8"), ([1], "string")]
)
def test_a_device_array_that_cannot_be_is_refused(shape, dtype):
    with pytest.raises(tercel.Error) as refusal:
        tercel.DeviceArray(shape, dtype)
    assert refusal.value.kind != "internal"


def test_an_empty_device_array_can_be_written_and_read():
    array = tercel.DeviceArray([0, 3], "float32")
    array.write(X[:0])
    assert array.numpy().shape == (0, 3)


@on_both
def test_an_asynchronous_run_reports_its_result_or_its_error(engine):
    options = engine.SessionOptions()
    options.intra_op_num_threads = 2
    session, reports = engine.InferenceSession(shifter(), options), queue.Queue()
    session.run_async(["negated"], {"x": X}, lambda *report: reports.put(report), "mine")
    [result], data, error = reports.get(timeout=60)
    assert (result.tolist(), data, error) == ((-X).tolist(), "mine", "")
    session.run_async(["negated"], {"x": noise(2, 4)}, lambda *report: reports.put(report), None)
    assert "x" in reports.get(timeout=60)[2]


@on_both
def test_terminate_ends_a_run_and_can_be_cleared(engine):
    model = parse("""g (int64 trips, float[64] x) => (float[64] y) {
        y = Loop(trips, , x) <body = b (int64 i, bool go, float[64] v) => (bool on, float[64] w)
            { on = Identity(go) w = Sin(v) }> }""")
    session, options = engine.InferenceSession(model.SerializeToString()), engine.RunOptions()
    threading.Timer(0.1, setattr, [options, "terminate", True]).start()
    with pytest.raises(Exception, match="terminate flag"):
        session.run(None, {"trips": np.array(2**40), "x": noise(64)}, options)
    options.terminate = False
    [y] = session.run(None, {"trips": np.array(1), "x": noise(64)}, options)
    np.testing.assert_allclose(y, np.sin(noise(64)), atol=1e-6)


@on_both
def test_a_profile_is_a_trace_with_an_event_for_each_run(engine, tmp_path):
    options = engine.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    session = engine.InferenceSession(shifter(), options)
    for _ in range(2):
        np.testing.assert_array_equal(session.run(["negated"], {"x": X})[0], -X)
    events = json.loads(Path(session.end_profiling()).read_text())
    assert [event["name"] for event in events].count("model_run") == 2
    assert any(event["cat"] == "Node" and event["args"]["op_name"] and event["dur"] >= 0 for event in events)


@on_both
def test_the_options_give_initializers_and_fix_axes(engine):
    options, bias = engine.SessionOptions(), np.float32([1, 2, 3])
    value = engine.OrtValue.ortvalue_from_numpy(bias)
    options.add_initializer("bias", value)
    options.add_free_dimension_override_by_name("batch", 2)
    session = engine.InferenceSession(shifter(), options)
    assert [arg.shape for arg in session.get_inputs() + session.get_outputs()] == [[2, 3]] * 3
    np.testing.assert_array_equal(session.run(["sum"], {"x": X})[0], X + bias)
    with pytest.raises(Exception, match="x"):
        session.run(None, {"x": noise(5, 3)})


@on_both
def test_shapes_that_the_file_leaves_out_are_inferred(engine):
    model = parse("g (float[batch,3] x) => (float y) { t = Concat<axis = 1>(x, x) y = Transpose(t) }")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    assert engine.InferenceSession(model.SerializeToString()).get_outputs()[0].shape == [6, "batch"]


@on_both
def test_a_seed_makes_random_numbers_repeat(engine):
    model = parse("g (float[2,3] x) => (float[2,3] y) { y = RandomNormalLike(x) }").SerializeToString()

    def drawn(seed):
        engine.set_seed(seed)
        return engine.InferenceSession(model).run(None, {"x": X})[0].tolist()

    assert drawn(1) == drawn(1) != drawn(2)


@pytest.mark.parametrize("is_external", [False, True])
def test_the_optimized_file_is_an_equivalent_model_wherever_it_is_written(tmp_path, is_external):
    model = onnx.load_from_string(shifter())
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([4, 5, 6]), "bias"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=is_external, size_threshold=0)
    (tmp_path / "other").mkdir()
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "other/optimized.onnx")
    assert ort.InferenceSession(tmp_path / "model.onnx", options)._model_path == str(tmp_path / "model.onnx")
    onnx.checker.check_model(options.optimized_model_filepath)
    [total, _] = onnxruntime.InferenceSession(options.optimized_model_filepath).run(None, {"x": X})
    np.testing.assert_array_equal(total, X + np.float32([4, 5, 6]))


@on_both
def test_forbidding_the_cpu_without_another_provider_is_an_error(engine):
    options = engine.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    with pytest.raises(Exception, match=r"(?i)fallback"):
        engine.InferenceSession(shifter(), options, providers=["CPUExecutionProvider"])


def test_a_script_runs_unedited_and_keeps_the_real_packages_tools(tmp_path):
    (tmp_path / "model.onnx").write_bytes(
        parse(
            "g (float[1,2] x) => (float[1,2] y) <float[2,2] w = {1, 2, 3, 4}> { y = MatMul(x, w) }"
        ).SerializeToString()
    )
    (tmp_path / "script.py").write_text("""
import sys, numpy, onnxruntime, onnxruntime.tools, onnxruntime.transformers.float16
from ai_edge_litert import interpreter, schema_py_generated
from onnxruntime.quantization import CalibrationDataReader, quantize_static

class Rows(CalibrationDataReader):
    rows = iter([{"x": numpy.float32([[0, 1]])}])
    def get_next(self):
        return next(self.rows, None)

assert __name__ == "__main__" and sys.argv[1:] == ["--out", "quantized.onnx"]
quantize_static("model.onnx", sys.argv[2], Rows())
maps = open("/proc/self/maps").read()
assert "libtercel" in maps and "onnxruntime_pybind11_state" not in maps and "libpywrap_litert" not in maps
""")
    command = "[sys.executable, '-m', 'tercel.drop_in', 'script.py', '--out', 'quantized.onnx']"
    run_python(f"import subprocess, sys; subprocess.run({command}, check=True)", tmp_path)
    [y] = onnxruntime.InferenceSession(tmp_path / "quantized.onnx").run(None, {"x": np.float32([[0, 1]])})
    np.testing.assert_allclose(y, [[3, 4]], atol=0.05)


def test_a_scalar_input_takes_a_vector_of_one():
    model = parse("g (float[2] x, float k) => (float[2] y) { y = Mul(x, k) }")
    session = tercel.onnxruntime.InferenceSession(model.SerializeToString())
    assert session.run(None, {"x": np.float32([1, 2]), "k": np.float32([3])})[0].tolist() == [3, 6]
    with pytest.raises(tercel.InvalidArgumentError, match="input 'k' has the shape"):
        session.run(None, {"x": np.float32([1, 2]), "k": np.float32([3, 4])})
