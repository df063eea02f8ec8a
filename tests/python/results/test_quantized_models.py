"""Trained quantized models give the same bytes however they are run, and keep their layers on the fast backends."""

import json
import os

import numpy as np
import pytest

ALL_INTEGER = ["mobilenet_v2_1.0_224_int8", "mobilenet_v2_1.0_224_uint8", "mlperf_vww_96_int8", "ds_cnn_small_int16x8"]


def instruction_sets(cli, model):
    """The error for an unknown set lists those of this processor."""
    message = cli.refuses("inspect", model, "--plan", saying=["are: "], env=os.environ | {"TERCEL_ISA": "unknown"})
    return message.rpartition("are: ")[2].split(", ")


@pytest.mark.parametrize("name", ALL_INTEGER)
def test_every_backend_instruction_set_and_thread_count_gives_the_same_bytes(cli, models, monkeypatch, name):
    model = models / "tflite" / f"{name}.tflite"

    def run(*options):
        cli("run", model, "--input", models / "cases" / f"{name}.input.npz", "--output", "out.npz", *options)
        with np.load("out.npz") as outputs:
            return {key: values.tobytes() for key, values in outputs.items()}

    expected = run("--backend", "reference", "--threads", 1)
    for threads in (2, 5):
        assert run("--backend", "reference", "--threads", threads) == expected, threads
    assert run("--backend", "opencl", "--strict") == expected
    for isa in instruction_sets(cli, model):
        monkeypatch.setenv("TERCEL_ISA", isa)
        for threads in (1, 2, 5):
            assert run("--backend", "cpu", "--threads", threads) == expected, (isa, threads)


@pytest.mark.parametrize("backend", ["cpu", "opencl"])
def test_no_layer_of_a_quantized_model_falls_back(cli, models, backend):
    cases = [case for case in json.loads((models / "cases.json").read_text()) if case["group"] == "quantized"]
    assert cases
    for case in cases:
        workloads = cli.json("inspect", models / case["model"], "--plan", "--backend", backend)["workloads"]
        backends = {step["backend"] for step in workloads if step["op"] in ("Conv", "ConvTranspose", "MatMul")}
        assert backends == {backend}, case["model"]
