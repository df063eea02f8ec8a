"""Uses ONNX Runtime as applications do, on the models in the current folder, and pickles all that it sees."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import onnxruntime as ort

errors = ort.capi.onnxruntime_pybind11_state
random = np.random.default_rng(0)
seen = {}


def described(arguments):
    return [(argument.name, argument.type, argument.shape) for argument in arguments]


def raises(kind, action):
    try:
        action()
    except kind:
        return True
    return False


options = ort.SessionOptions()
seen["defaults"] = [int(options.graph_optimization_level), options.intra_op_num_threads, options.enable_mem_pattern]
seen["levels"] = {name: int(level) for name, level in ort.GraphOptimizationLevel.__members__.items()}
seen["misspelt option"] = raises(AttributeError, lambda: setattr(options, "num_threads", 1))
options.intra_op_num_threads = 2
options.inter_op_num_threads = 1
options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
options.log_severity_level = 3
options.add_session_config_entry("session.intra_op.allow_spinning", "0")
seen["entry"] = options.get_session_config_entry("session.intra_op.allow_spinning")
seen["has the cpu"] = "CPUExecutionProvider" in ort.get_available_providers()
ort.set_default_logger_severity(3)

image = random.standard_normal((2, 3, 9, 7), np.float32)
for name, level in ort.GraphOptimizationLevel.__members__.items():
    options.graph_optimization_level = level
    session = ort.InferenceSession("convolutions.onnx", sess_options=options, providers=["CPUExecutionProvider"])
    seen[name] = session.run(None, {session.get_inputs()[0].name: image})
seen["another shape"] = session.run(["map"], {"image": image[:1, :, ::2]}, ort.RunOptions())
seen["named axes"] = described(session.get_inputs() + session.get_outputs())
seen["threads"] = session.get_session_options().intra_op_num_threads

options.add_free_dimension_override_by_name("batch", 4)
seen["overridden axis"] = described(ort.InferenceSession(Path("convolutions.onnx"), options).get_inputs())

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    providers = [("CUDAExecutionProvider", {"device_id": 99}), "CPUExecutionProvider"]
    session = ort.InferenceSession(Path("described.onnx").read_bytes(), providers=providers)
seen["missing provider"] = [session.get_providers(), ["CUDAExecutionProvider" in str(w.message) for w in caught]]
session.set_providers(["CPUExecutionProvider"], [{}])
seen["provider options"] = session.get_provider_options()
seen["inputs"] = described(session.get_inputs())
seen["outputs"] = described(session.get_outputs())
seen["initializers"] = described(session.get_overridable_initializers())

fields = ["producer_name", "graph_name", "domain", "description", "graph_description", "version", "custom_metadata_map"]
for path in ["described.onnx", "convolutions.onnx"]:
    meta = ort.InferenceSession(path).get_modelmeta()
    seen[f"metadata of {path}"] = {field: getattr(meta, field) for field in fields}

feed = {"x": random.standard_normal((2, 3)), "count": np.array(7, np.int64)}
seen["all outputs"] = session.run([], feed)
seen["chosen outputs"] = session.run(output_names=["negative", "sum"], input_feed=feed)
seen["fed initializer"] = session.run(["sum"], feed | {"bias": np.float64([1, 2, 3])})
seen["list"] = session.run(["sum"], feed | {"x": [[1, 2, 3]]})

stopped = ort.RunOptions()
stopped.terminate = True
seen["errors"] = [
    raises(errors.NoSuchFile, lambda: ort.InferenceSession("gone.onnx")),
    raises(errors.InvalidProtobuf, lambda: ort.InferenceSession(b"<html>")),
    raises(TypeError, lambda: ort.InferenceSession(7)),
    raises(ValueError, lambda: session.run(None, {"x": feed["x"]})),
    raises(errors.InvalidArgument, lambda: session.run(["gone"], feed)),
    raises(errors.InvalidArgument, lambda: session.run(None, feed | {"x": np.zeros((2, 4))})),
    raises(errors.InvalidArgument, lambda: session.run(None, feed | {"count": np.array(0.5)})),
    raises(errors.Fail, lambda: session.run(None, feed, stopped)),
]
assert all(seen["errors"]), seen["errors"]

Path("seen.pickle").write_bytes(pickle.dumps(seen))
