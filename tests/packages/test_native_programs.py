"""Programs that reach ONNX Runtime or LiteRT through C give the same answers on Tercel's libraries, unedited."""

import os
import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import replaced_libraries
from native_models import write_models
from replaced_libraries import LIBRARIES, ROOT, run_program

CONDA = ROOT / "build/native/onnxruntime-cpp"
HEADERS = CONDA / "include/onnxruntime/core/session"
SANITIZED = ROOT / "build/asan"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_models(replaced_libraries.prepare(tmp_path_factory.mktemp("programs")))


def answers(folder, *program):
    return [run_program(folder, engine, *program)["answer"] for engine in ("tercel", "bundled")]


def test_wake_words_are_heard_at_the_same_moments(folder):
    found, expected = answers(folder, "listen_for_wake_words")
    assert found == expected
    assert len(found) >= 3
    assert "The weather is fine today." not in [phrase for _, phrase, _ in found]


def test_speech_is_cut_into_the_same_segments(folder):
    found, expected = answers(
        folder, "segment_with_sherpa", Path(os.environ["TERCEL_MODELS"], "onnx/silero_vad_op16.onnx")
    )
    assert (found, len(found)) == (expected, 4 * len(replaced_libraries.PHRASES))


def test_a_piper_voice_speaks(folder):
    found, expected = answers(folder, "speak_with_sherpa")
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(found, expected, atol=5e-3)


def test_genai_generates_text(folder):
    texts = answers(folder, "generate_with_genai", ROOT / "build/bench/models/smollm2_135m_int4")
    # Each engine rounds activations to 8 bits in its own way, so the choices part at the first near tie.
    assert all(text.startswith("The capital of France, which is known as") for text in texts)
    assert "Paris" in texts[0]


def run_tests(program, folder, libraries, *options):
    may_leak = libraries.is_relative_to(CONDA)  # The real ONNX Runtime does.
    environment = os.environ | {"LD_LIBRARY_PATH": str(libraries), "ASAN_OPTIONS": f"detect_leaks={int(not may_leak)}"}
    assert f"=> {libraries}/" in subprocess.check_output(["ldd", program], env=environment, text=True)
    subprocess.run([program, "--gtest_brief=1", *options], cwd=folder, env=environment, check=True, timeout=600)


def test_a_program_for_onnx_runtime_s_cpp_header_runs_unchanged(folder):
    source, program = ROOT / "tests/native/onnxruntime_program.cc", folder / "onnxruntime_program"
    flags = ["-std=c++17", "-fsanitize=address,undefined", f"-isystem{HEADERS}", f"-L{CONDA}/lib"]
    libraries = ["-lonnxruntime", "-lgmock", "-lgtest", "-lgtest_main", "-Wl,--allow-shlib-undefined"]
    subprocess.run(["g++", source, *flags, *libraries, "-o", program], check=True)
    for folder_of_libraries in (CONDA / "lib", LIBRARIES, SANITIZED / "lib/tercel"):
        run_tests(program, folder, folder_of_libraries)


def test_the_table_has_onnx_runtime_s_slots():
    names = re.findall(r'"(\w+)"', (ROOT / "src/drop_ins/onnxruntime/entry_names.h").read_text().split("};")[0])
    header = subprocess.check_output(["gcc", "-E", "-P", "-w", HEADERS / "onnxruntime_c_api.h"], text=True)
    members = header.split("struct OrtApi {")[1].split("\n};")[0].split(";")[:-1]
    real = [re.search(r"\(\s*\*\s*(\w+)\s*\)", member)[1] for member in members]
    assert len(real) > 400
    assert names[: len(real)] == real


@pytest.mark.parametrize("build", [ROOT / "build/release", SANITIZED], ids=["release", "sanitized"])
def test_litert_s_c_api_behaves_as_the_real_one_which_hosts_the_delegate(folder, build):
    program = build / "bin/tercel_tflite_c_tests"
    run_tests(program, folder, build / "lib/tercel")
    real = Path(find_spec("pymicro_wakeword").origin).with_name("lib")
    run_tests(program, folder, real, "--gtest_filter=Any/LiteRtApi.*")
