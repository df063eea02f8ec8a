"""Programs that are written for ONNX Runtime, through other libraries, give the same answers on Tercel, unedited."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

PROGRAMS = Path(__file__).parent / "programs"

# Runs a program as `python` does, or through a module, and then checks which engine's library the process has loaded.
LAUNCHER = """
import runpy, sys
engine = sys.argv.pop(1)
if engine == "tercel":
    runpy.run_module("tercel.drop_in", run_name="__main__")
else:
    runpy.run_path(sys.argv.pop(1), run_name="__main__")
maps = open("/proc/self/maps").read()
assert ("libtercel" in maps, "onnxruntime_pybind11_state" in maps) == (engine == "tercel", engine != "tercel")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("programs")


def assert_close(found, expected, tolerance, where):
    assert type(found) is type(expected), where
    if isinstance(expected, dict):
        assert list(found) == list(expected), where
        for key in expected:
            assert_close(found[key], expected[key], tolerance, f"{where}[{key!r}]")
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_close(*pair, tolerance, f"{where}[{index}]")
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=where, strict=True)
    else:
        np.testing.assert_array_equal(found, expected, err_msg=where, strict=True)


def agreed_result(folder, program, *arguments, tolerance=1e-4):
    def result_on(engine):
        command = [sys.executable, "-c", LAUNCHER, engine, PROGRAMS / f"{program}.py", "result.pickle", *arguments]
        subprocess.run(command, cwd=folder, check=True, timeout=1200)
        return pickle.loads((folder / "result.pickle").read_bytes())

    expected, found = result_on("onnxruntime"), result_on("tercel")
    assert_close(found, expected, tolerance, program)
    return found


@pytest.mark.parametrize("library", ["sentence_transformers", "fastembed"])
def test_sentences_are_embedded(folder, library):
    assert np.shape(agreed_result(folder, f"embed_with_{library}"))[1] == 384


@pytest.fixture(scope="module")
def speech(folder):
    audio = agreed_result(folder, "speak_with_piper", tolerance=2e-3)
    np.save(folder / "speech.npy", np.interp(np.arange(0, len(audio), 22050 / 16000), np.arange(len(audio)), audio))


@pytest.mark.usefixtures("speech")
@pytest.mark.parametrize("mode", ["plain", "bound"])
def test_whisper_hears_what_piper_said(folder, mode):
    result = agreed_result(folder, "transcribe_with_optimum", mode)
    assert ("weather is fine today" in result["text"], result["is_bound"]) == (True, mode == "bound")


def test_a_page_is_read(folder):
    assert "2048" in agreed_result(folder, "read_with_rapidocr", tolerance=1e-3)["lines"][0]


def test_a_model_is_prepared_and_quantized(folder):
    assert "QuantizeLinear" in agreed_result(folder, "quantize_statically")["MinMax"]["operators"]


def test_classical_models_predict(folder):
    assert len(agreed_result(folder, "predict_with_classical_models")) == 29
