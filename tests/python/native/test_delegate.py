"""LiteRT's own wheel, with Tercel's delegate. Every operator's cases also pass through it, in `tflite_writer.check`."""

import json
import logging
import runpy

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from test_tflite_models import segmenter
from test_tflite_signatures import bank, through_runners
from tflite_writer import (
    Graph,
    assert_outputs,
    convolution_options,
    delegated,
    f32,
    floats,
    i32,
    invoke,
    run_litert,
    stream,
    table,
)

import tercel.litert

WHOLE = {"disable_tflite_runtime_fallback": True}


def assert_as_litert(interpreter, model, feeds):
    [outputs] = stream(interpreter, [feeds])
    assert_outputs(dict(enumerate(outputs)), run_litert(model, feeds))


def node_names(interpreter):
    return [node["op_name"] for node in interpreter._get_ops_details()]


@pytest.mark.parametrize(("backend", "groups"), [("CpuAcc", "float quantized general"), ("GpuAcc", "float")])
def test_trained_models_give_their_recorded_answers(models, backend, groups):
    error_of = runpy.run_path(str(models.parent / "tools/check-models"))["error_of"]
    cases = json.loads((models / "cases.json").read_text())
    cases = [case for case in cases if case["model"].endswith(".tflite") and case["group"] in groups]
    assert len(cases) >= 5
    for case in cases:
        path = models / case["model"]
        feeds, expected = (dict(np.load(models / f"cases/{path.stem}.{end}.npz")) for end in ("input", "expected"))
        interpreter = delegated(path.read_bytes(), backends=backend, **WHOLE)
        [outputs] = stream(interpreter, [feeds])
        found = dict(zip((detail["name"] for detail in interpreter.get_output_details()), outputs, strict=True))
        assert error_of(case, found, expected) <= case["tolerance"], path.name


def test_it_follows_resized_inputs():
    model = segmenter().to_bytes()
    interpreter = delegated(model, **WHOLE)
    for shape in [(1, 8, 8, 3), (2, 13, 6, 3), (1, 4, 4, 3), (1, 8, 8, 3)]:
        assert_as_litert(interpreter, model, {"image": floats(*shape)})


def test_an_output_has_the_size_that_each_run_gives_it():
    graph = Graph()
    x = graph.input(floats(6), name="x")
    places = graph.add("WHERE", [graph.add("GREATER", [x, f32(0)], out=np.bool_)], out=np.int64)
    model = graph.returns(graph.add("GATHER_ND", [x, places])).to_bytes()
    interpreter = delegated(model, **WHOLE)
    interpreter.allocate_tensors()
    for values in ([1, -1, 2, -2, 3, -3], [1, 2, 3, 4, 5, 6], [-1, 7, -1, -1, -1, -1]):
        assert invoke(interpreter, {"x": f32(values)})[0].tolist() == [value for value in values if value > 0]


def hashing_network():
    """Two dense layers with float16 weights, around an operator that only LiteRT has."""
    graph = Graph()

    def dense(x, weights):
        widened = graph.add("DEQUANTIZE", [weights.astype(np.float16)], out=graph.tensor(shape=weights.shape))
        return graph.add("FULLY_CONNECTED", [x, widened, -1], table("FullyConnectedOptions")), widened

    features, _ = dense(graph.input(floats(3, 4)), floats(5, 4))
    signs = graph.add("CAST", [graph.add("GREATER", [features, f32(0)], out=np.bool_)], out=np.int32)
    bits = graph.add("LSH_PROJECTION", [floats(2, 4), signs], table("LSHProjectionOptions", type=2), np.int32)
    row = graph.add("RESHAPE", [graph.add("CAST", [bits]), i32([1, 8])])
    return graph.returns(*dense(row, floats(2, 8)), features)


def test_a_model_with_an_operator_of_litert_alone_runs_in_parts(capfd):
    graph = hashing_network()
    interpreter = delegated(model := graph.to_bytes())
    assert_as_litert(interpreter, model, graph.feeds)
    assert node_names(interpreter).count("DELEGATE") == 2
    assert "runs 8 nodes of a subgraph, and leaves to LiteRT 1 x LSH_PROJECTION: " in capfd.readouterr().err


def test_the_fallback_can_be_forbidden():
    with pytest.raises(RuntimeError, match=r"disable-tflite-runtime-fallback.*1 x LSH_PROJECTION"):
        delegated(hashing_network().to_bytes(), **WHOLE)


def test_an_option_that_tercel_refuses_leaves_its_node_to_litert(capfd):
    graph = Graph()
    options = table("FullyConnectedOptions", fused_activation_function=5)
    graph.returns(graph.add("NEG", [graph.add("FULLY_CONNECTED", [graph.input(floats(1, 4)), floats(2, 4)], options)]))
    assert node_names(delegated(graph.to_bytes())).count("DELEGATE") == 1
    assert "leaves to LiteRT 1 x FULLY_CONNECTED: " in capfd.readouterr().err


def test_signatures_share_litert_s_variables():
    model = bank()
    found, expected = through_runners(delegated(model)), through_runners(litert.Interpreter(model_content=model))
    np.testing.assert_equal(found, expected)


def test_shapes_that_do_not_fit_are_an_error_that_names_the_node():
    graph = Graph()
    image = graph.input(floats(1, 4, 4, 3))
    graph.returns(graph.add("CONV_2D", [image, floats(2, 1, 1, 3), floats(2)], convolution_options()))
    interpreter = delegated(model := graph.to_bytes())
    interpreter.resize_tensor_input(image, [1, 4, 4, 5])
    with pytest.raises(RuntimeError, match=r"tercel: .*CONV_2D"):
        interpreter.allocate_tensors()
    assert_as_litert(interpreter, model, graph.feeds)


@pytest.mark.parametrize(("severity", "lines"), [("info", 2), ("warning", 1), ("error", 0)])
def test_arm_nn_s_other_options_get_a_note(capfd, severity, lines):
    delegated(segmenter().to_bytes(), infer_output_shape=True, logging_severity=severity)
    said = [line for line in capfd.readouterr().err.splitlines() if line.startswith("tercel: ")]
    assert (len(said), "infer-output-shape has no effect" in "".join(said)) == (lines, lines > 0)


def test_the_cached_network_is_a_folder_beside_arm_nn_s_file(tmp_path):
    (file := tmp_path / "network.bin").write_bytes(b"Arm NN's own")
    graph = segmenter()
    options = {"backends": "GpuAcc", "save_cached_network": True, "cached_network_filepath": file}
    assert_as_litert(delegated(model := graph.to_bytes(), **options), model, graph.feeds)
    assert (file.read_bytes(), any((tmp_path / "network.bin.tercel").rglob("*.program"))) == (b"Arm NN's own", True)


@pytest.mark.parametrize("module", [litert, tercel.litert])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"number-of-thread": 2}, "there is no option 'number-of-thread'; the options are backends, number-of-threads"),
        ({"number-of-threads": "two"}, "number-of-threads is 'two', but must be a count"),
        ({"enable-fast-math": "yes"}, "enable-fast-math is 'yes', but must be one of false, true"),
        ({"logging-severity": "loud"}, "logging-severity is 'loud'"),
        ({"backends": "EthosNAcc"}, "none of the backends 'EthosNAcc' can start"),
        ({"reduce-fp32-to-fp16": 1, "reduce-fp32-to-bf16": 1}, "cannot both be true"),
    ],
)
def test_a_wrong_option_is_an_error_in_both_front_ends(module, options, message):
    with pytest.raises(ValueError, match=message):
        module.load_delegate(str(tercel.native_folder() / "libtercel_delegate.so"), options)


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ({}, {"backend": ["cpu"]}),
        ({"backends": "CpuRef, CpuAcc", "number-of-threads": 3}, {"backend": ["reference", "cpu"], "threads": 3}),
        ({"backends": "GpuAcc", "reduce-fp32-to-fp16": True}, {"backend": ["opencl"], "precision": "float16"}),
        ({"enable-fast-math": "false"}, {"backend": ["cpu"], "compact_weights": True}),
        ({"gpu-tuning-level": 1, "gpu-tuning-file": "t"}, {"backend": ["cpu"], "tune": True, "cache_dir": "t.tercel"}),
    ],
)
def test_arm_nn_s_options_become_a_session_s(options, keywords):
    assert tercel.litert.load_delegate("libarmnnDelegate.so", options)._keywords == keywords


def test_a_backend_that_cannot_start_is_passed_over(caplog):
    with caplog.at_level(logging.WARNING, "tercel"):
        delegate = tercel.litert.load_delegate("libarmnnDelegate.so", {"backends": "EthosNAcc,CpuAcc"})
    assert (delegate._keywords, "'EthosNAcc' has no device" in caplog.text) == ({"backend": ["cpu"]}, True)
