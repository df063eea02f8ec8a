"""The Windows build under Wine. scripts/test-windows builds it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

MODELS = Path(os.environ["TERCEL_MODELS"])
# No one code page has all these letters.
FOREIGN = "модель 模型 café"


@pytest.fixture
def wine(root, tmp_path):
    def start(program, *arguments, status=0, **variables):
        command = ["wine", root / f"build/windows/bin/{program}.exe", *arguments]
        result = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True)
        assert result.returncode == status, result.stderr
        return (result.stdout + result.stderr).decode()

    return start


@pytest.fixture
def foreign_model(root, tmp_path):
    """With its weights in a second file."""
    (tmp_path / FOREIGN).mkdir()
    model = onnx.load(root / "examples/digits/digits.onnx")
    path = tmp_path / FOREIGN / f"{FOREIGN}.onnx"
    onnx.save(model, path, save_as_external_data=True, location=f"{FOREIGN}.data", size_threshold=0)
    shutil.copy(root / "examples/digits/sample.npy", tmp_path / FOREIGN / f"{FOREIGN}.npy")
    return path.relative_to(tmp_path)


def test_the_command_reads_and_writes_paths_that_are_not_ascii(wine, foreign_model, tmp_path):
    output = foreign_model.with_suffix(".npz")
    for _ in ("created", "replaced"):
        wine("tercel", "run", foreign_model, "--input", foreign_model.with_suffix(".npy"), "--output", output)
        assert np.load(tmp_path / output)["probabilities"].argmax() == 3
    assert {path.suffix for path in (tmp_path / FOREIGN).iterdir()} == {".onnx", ".data", ".npy", ".npz"}


def test_the_c_api_takes_utf8_paths_in_a_program_with_another_code_page(wine, foreign_model, root, tmp_path):
    source = (root / "examples/c/classify.c").read_text().replace("argv[1]", f'"{foreign_model}"')
    (tmp_path / "foreign.c").write_text(source)
    compiler = ["build/cross/windows/bin/clang", "-Iinclude", "-o", "build/windows/bin/c.exe"]
    subprocess.run([*compiler, tmp_path / "foreign.c", "build/windows/src/libtercel.dll.a"], cwd=root, check=True)
    assert "The digit is 3" in wine("c", "unused")


def test_prepared_weights_are_used_and_their_damage_is_noticed(wine, tmp_path):
    model = MODELS / "onnx/yolox_nano_op11.onnx"
    run = ["run", model, "--input", MODELS / "cases/yolox_nano_op11.input.npz", "--cache-dir", FOREIGN]
    wine("tercel", *run, "--output", "packed.npz")
    for _ in ("created", "replaced"):
        wine("tercel", "prepare", model, "--cache-dir", FOREIGN)
    [entry] = (tmp_path / FOREIGN).iterdir()
    assert "damaged" not in wine("tercel", *run, "--output", "mapped.npz")
    with entry.open("r+b") as file:
        file.seek(entry.stat().st_size // 2)
        file.write(b"\xff" * 10_000)
    assert "damaged" in wine("tercel", *run, "--output", "mended.npz")
    assert len({np.load(path)["output"].tobytes() for path in tmp_path.glob("*.npz")}) == 1


def test_an_error_names_a_path_that_is_not_ascii(wine):
    assert f"{FOREIGN}.onnx" in wine("tercel", "inspect", f"{FOREIGN}.onnx", status=1)
    assert "tercel_model_load" in wine("classify", "absent.onnx", status=1)


def test_a_folder_is_no_model(wine):
    assert "this is a folder" in wine("tercel", "inspect", ".", status=1)


def test_arrays_keep_names_that_are_not_ascii(wine, tmp_path):
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]) for name in ("вход", FOREIGN))
    graph = onnx.helper.make_graph([onnx.helper.make_node("Neg", ["вход"], [FOREIGN])], "negation", [x], [y])
    onnx.save(onnx.helper.make_model(graph), tmp_path / "model.onnx")
    np.savez(tmp_path / "in.npz", вход=np.float32([1, -2]))
    wine("tercel", "run", "model.onnx", "--input", "in.npz", "--output", "out.npz")
    assert np.load(tmp_path / "out.npz")[FOREIGN].tolist() == [-1, 2]


@pytest.mark.parametrize("location", ["..\\outside.data", "Z:\\outside.data", "\\outside.data", "Z:outside.data"])
def test_external_data_stays_in_the_models_folder(wine, foreign_model, tmp_path, location):
    shutil.copy(tmp_path / foreign_model.with_suffix(".data"), tmp_path / "outside.data")
    model = onnx.load(tmp_path / foreign_model, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        entry.value = location if entry.key == "location" else entry.value
    (tmp_path / foreign_model).write_bytes(model.SerializeToString())
    assert "the model's folder" in wine("tercel", "bench", foreign_model, "--shape", "1x1x8x8", status=1)


@pytest.mark.parametrize("kind", ["jpg", "png", "webp", "gif", "bmp"])
def test_a_folder_of_photos_gives_linuxs_results(wine, root, tmp_path, kind):
    (tmp_path / FOREIGN).mkdir()
    pixels = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    Image.fromarray(pixels).resize((160, 120)).save(tmp_path / FOREIGN / f"{FOREIGN}.{kind}")
    arguments = ["run", MODELS / "tflite/mobilenet_v2_1.0_224_uint8.tflite", "--input", FOREIGN, "--json"]
    on_linux = subprocess.check_output([root / "build/release/bin/tercel", *arguments], cwd=tmp_path, text=True)
    expected = json.loads(on_linux)["classes"][0]
    found = json.loads(wine("tercel", *arguments).splitlines()[0])
    assert found["image"] == f"{FOREIGN}\\{FOREIGN}.{kind}"
    assert found["classes"][0] == pytest.approx(expected)  # The scores come from each system's own exp.


QUANTIZED = [case["model"] for case in json.loads((MODELS / "cases.json").read_text()) if case["group"] == "quantized"]


@pytest.mark.parametrize("model", QUANTIZED)
def test_quantized_models_give_linuxs_bytes(wine, root, tmp_path, model):
    arguments = ["run", MODELS / model, "--input", MODELS / f"cases/{Path(model).stem}.input.npz", "--output"]
    subprocess.run([root / "build/release/bin/tercel", *arguments, tmp_path / "linux.npz"], check=True)
    wine("tercel", *arguments, "windows.npz")
    on_linux, on_windows = (np.load(tmp_path / f"{system}.npz") for system in ("linux", "windows"))
    assert {name: on_windows[name].tobytes() for name in on_windows} == {
        name: on_linux[name].tobytes() for name in on_linux
    }


def test_the_kernels_and_threads_are_those_found_on_linux(wine, root):
    on_linux = subprocess.check_output([root / "build/release/bin/tercel", "devices"], text=True)
    on_windows = wine("tercel", "devices")
    for fact in ("kernels", "threads"):
        assert next(line for line in on_linux.splitlines() if fact in line).split() in [
            line.split() for line in on_windows.splitlines()
        ]
