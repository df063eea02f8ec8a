"""The opencl backend as users meet it: devices, fallbacks, the cache, and ROI pooling. They need PoCL."""

import ctypes.util
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_writer import OneNode, assert_same, every_configuration, noise, run, run_onnxruntime

import tercel

ON_POCL = ("--backend", "opencl", "--device", "portable")


@pytest.fixture
def negate(cli):
    """Runs a model of one kernel, checks its answer, and returns what it said on the standard error."""
    x = noise(3, 5)
    onnx.save(OneNode("Neg", 13, x).model_and_feeds()[0], "neg.onnx")
    np.save("x.npy", x)

    def start(*options, output="y.npy", **settings):
        result = cli.start("run", "neg.onnx", "--input", "x.npy", "--output", output, *ON_POCL, *options, **settings)
        assert result.returncode == 0, result.stderr
        np.testing.assert_array_equal(np.load(output), -x)
        return result.stderr

    return start


def test_devices_lists_the_processor_and_each_opencl_device_and_marks_the_chosen_one(cli):
    listed = cli.json("devices", "--device", "PORTABLE")
    assert listed["unavailable"] == []
    [processor, chosen] = [device for device in listed["devices"] if device["chosen"]]
    assert (processor["backend"], chosen["backend"], chosen["kind"]) == ("cpu", "opencl", "cpu")
    assert f"opencl device {chosen['id']} (chosen)" in cli("devices", "--device", chosen["id"]).stdout


@pytest.mark.parametrize(
    ("options", "environment", "reason"),
    [
        (["--opencl-library", "libabsent.so"], {}, "libabsent.so"),
        (["--opencl-library", ctypes.util.find_library("m")], {}, "is not an OpenCL library"),
        ([], {"OCL_ICD_VENDORS": "no-vendors"}, "there is no OpenCL device"),
        ([], {"POCL_DEVICES": "none"}, "there is no OpenCL device"),
        ([], {"POCL_EXTRA_BUILD_FLAGS": "-DDivisor=+"}, "building the program elementwise.cl failed"),
    ],
)
def test_what_stops_opencl_is_named_and_then_the_next_backend_runs_unless_strict(
    cli, negate, options, environment, reason
):
    Path("no-vendors").mkdir()
    environment = os.environ | environment
    warning = negate(*options, env=environment).splitlines()[-1]
    assert reason in warning
    assert "The next backend is used" in warning
    strict = cli.start("run", "neg.onnx", "--input", "x.npy", *ON_POCL, "--strict", *options, env=environment)
    assert strict.returncode == 1
    assert reason in strict.stderr


def test_an_unknown_device_is_refused_with_those_there_are(cli, digits):
    arguments = ("inspect", digits / "digits.onnx", "--plan", "--backend", "opencl", "--strict", "--device", "99")
    cli.refuses(*arguments, saying=["no OpenCL device '99'", "0 ("])


def test_too_little_device_memory_is_named_and_then_the_next_backend_runs_unless_strict(cli):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21]>
        wide (float[1] x) => (float y) <int64[1] shape = {100000000}> {
            many = Expand(x, shape)
            y = ReduceMax<keepdims = 0>(many)
        }""")
    onnx.save(model, "wide.onnx")
    np.save("x.npy", np.float32([7]))
    arguments = ("run", "wide.onnx", "--input", "x.npy", "--output", "y.npy", *ON_POCL)
    small = os.environ | {"POCL_MEMORY_LIMIT": "1"}  # In GB, and a buffer may have a quarter of it.
    cli.refuses(*arguments, "--strict", saying=["too little memory"], env=small)
    assert "too little memory" in cli.start(*arguments, env=small).stderr
    assert np.load("y.npy") == 7


def test_a_vendors_library_runs_with_no_icd_file(negate):
    Path("no-vendors").mkdir()
    library = Path("/etc/OpenCL/vendors/pocl.icd").read_text().strip()
    assert negate("--strict", "--opencl-library", library, env=os.environ | {"OCL_ICD_VENDORS": "no-vendors"}) == ""


def test_the_command_runs_without_the_opencl_plugin(binary, digits, tmp_path):
    for library in (binary.parent.parent / "lib").glob("libtercel.so*"):
        shutil.copy(library, tmp_path)
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    arguments = [binary, "run", digits / "digits.onnx", "--input", digits / "sample.npy", "--backend", "opencl"]
    result = subprocess.run(arguments, env=environment, capture_output=True, text=True, check=True)
    assert "has no libtercel_opencl.so" in result.stderr


def snapshot(folder):
    return {file.name: (file.stat().st_ino, file.stat().st_mtime_ns) for file in Path(folder).iterdir()}


def test_processes_fill_one_cache_together_and_later_ones_only_read_it(negate):
    with ThreadPoolExecutor() as pool:
        said = pool.map(lambda n: negate("--strict", "--cache-dir", "缓存 é", output=f"y{n}.npy"), range(3))
        assert list(said) == [""] * 3
    filled = snapshot("缓存 é")
    assert sorted(Path(name).suffix for name in filled) == [".program", ".verdict"]
    # With these flags nothing could be built from source.
    unable = os.environ | {"POCL_EXTRA_BUILD_FLAGS": "-DDivisor=+", "TERCEL_CACHE_DIR": "缓存 é"}
    assert negate("--strict", env=unable) == ""
    assert snapshot("缓存 é") == filled


def test_a_cache_that_cannot_be_written_costs_only_time(negate):
    Path("file").touch()
    assert negate("--strict", "--cache-dir", "file/cache") == ""
    assert negate("--strict", "--cache-dir", "/proc", "--tune") == ""


def test_bench_shows_how_long_the_backends_took_to_start(cli, digits):
    report = cli.json("bench", digits / "digits.onnx", *ON_POCL, "--strict", "--runs", 1)
    assert 0 < report["backend_start_ms"] <= report["load_ms"]


def test_f16_is_used_only_on_request_and_stays_close(models):
    case = next(case for case in json.loads((models / "cases.json").read_text()) if "resnet8" in case["model"])
    inputs = dict(np.load(models / "cases" / f"{Path(case['model']).stem}.input.npz"))
    full, half = (
        tercel.Session(models / case["model"], backend="opencl", strict=True, precision=precision)
        for precision in ("float32", "float16")
    )
    shapes = {name: values.shape for name, values in inputs.items()}
    assert half.plan(shapes)["weight_bytes"] == pytest.approx(full.plan(shapes)["weight_bytes"] / 2, rel=0.01)
    assert [step["op"] for step in half.plan(shapes)["workloads"]].count("Cast") == 2
    assert_same(list(half.run(inputs).values()), list(full.run(inputs).values()), rtol=0, atol=5e-3)


@every_configuration
@pytest.mark.parametrize("seed", range(12))
def test_max_roi_pool_equals_onnxruntime_on_random_boxes(options, seed):
    random = np.random.default_rng(seed)
    scale = [1, 0.5, 0.0625, 1 / 3][seed % 4]
    x = noise(2, 1 + seed, *random.integers(1, 40, 2).tolist())
    # Every third set has corners on the ties of rounding. Some boxes are reversed, and some leave the map.
    corners = random.uniform(-5, 45, (100, 4))
    corners = (np.round(corners * 2) / 2 if seed % 3 == 0 else corners) / scale
    boxes = np.column_stack([random.integers(0, 2, 100), corners]).astype(np.float32)
    node = OneNode(
        "MaxRoiPool", 13, x, boxes, pooled_shape=random.integers(1, 12, 2).tolist(), spatial_scale=float(scale)
    )
    model, feeds = node.model_and_feeds(fed=2)
    assert_same(run(model, feeds, strict=True, **options), run_onnxruntime(model, feeds), rtol=0, atol=0)


@every_configuration
def test_max_roi_pool_refuses_an_image_out_of_range(options):
    node = OneNode("MaxRoiPool", 13, noise(2, 3, 4, 4), np.float32([[2, 0, 0, 3, 3]]), pooled_shape=[2, 2])
    with pytest.raises(tercel.Error, match="image index 2"):
        node.run(**options)
