"""Each file in build/dist. scripts/test-release gets the interpreters and the emulators."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DIST = ROOT / "build/dist"
DIGITS = ROOT / "examples/digits"
CHECK_MODELS = Path(os.environ["TERCEL_MODELS"]).parent / "tools/check-models"
RUN_DIGITS = ["run", DIGITS / "digits.onnx", "--input", DIGITS / "sample.npy"]
POLICIES = {"manylinux": "manylinux_2_28", "musllinux": "musllinux_1_2"}
PROCESSORS = ["x86_64", "aarch64"]
EMULATORS = {"x86_64": [], "aarch64": ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]}
PYTHONS = [
    *((f"manylinux-{processor}", release) for processor in PROCESSORS for release in ("3.10", "3.11", "3.12")),
    ("manylinux-x86_64", "3.14"),
    *((f"musllinux-{processor}", "3.11") for processor in PROCESSORS),
]

# Errors cross from library to library, each of which has a C++ runtime of its own.
CLASSIFY = """
import sys, numpy as np, tercel
session = tercel.Session(sys.argv[1] + "/digits.onnx", threads=2)
images = np.repeat(np.load(sys.argv[1] + "/sample.npy"), 500, axis=0)
print(*set(session.run({"image": images})["probabilities"].argmax(axis=1)))
try:
    tercel.Session(sys.argv[1] + "/digits.onnx", backend="opencl", strict=True, opencl_library="libgone.so")
except tercel.DeviceError as error:
    print("libgone.so" in str(error))
try:
    session.prepare({"image": [2**28, 1, 8, 8]})
except (MemoryError, tercel.Error):
    print("refused")
"""


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def loader_of(policy, processor):
    musl = ROOT / f"build/pythons/musllinux-{processor}/3.11/musl/usr/lib/{processor}-linux-musl/libc.so"
    return [musl] if policy.startswith("musl") else []


def one(pattern):
    [path] = DIST.glob(pattern)
    return path


@pytest.mark.parametrize("python", ["cp310-cp310", "cp311-cp311", "cp312-abi3"])
@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("policy", POLICIES.values())
def test_each_wheel_passes_auditwheel_and_its_command_classifies(policy, processor, python, tmp_path):
    wheel = one(f"tercel-*-{python}-{policy}_{processor}.whl")
    verdict = " ".join(output_of(ROOT / "build/release-venv/bin/auditwheel", "show", wheel).split())
    tag = verdict.partition("following platform tag: ")[2].split('"')[1]
    assert tag <= f"{policy}_{processor}" and tag.startswith(policy[:11]), verdict

    tags = ["--platform", f"{policy}_{processor}", "--python-version", f"3.{python[3:5]}"]
    output_of(sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", *tags, "--target", tmp_path, wheel)
    loader = loader_of(policy, processor)
    assert "largest  index 3" in output_of(*EMULATORS[processor], *loader, tmp_path / "tercel/bin/tercel", *RUN_DIGITS)


@pytest.mark.skipif(not CHECK_MODELS.exists(), reason="needs the trained models; set TERCEL_MODELS")
@pytest.mark.parametrize("core", [None, "cortex-a53", "cortex-a76", "max"])
@pytest.mark.parametrize("policy", POLICIES.values())
def test_each_compilers_kernels_run_the_trained_models(policy, core, tmp_path):
    """Each core has kernels of its own. Emulation has time for only a few models."""
    processor = "aarch64" if core else "x86_64"
    output_of("unzip", "-q", one(f"tercel-*-abi3-{policy}_{processor}.whl"), "-d", tmp_path)
    launcher = [*EMULATORS[processor], *(["-cpu", core] if core else []), *loader_of(policy, processor)]
    only = ["--only", "mobilenet_v" if core else ""]
    output_of(sys.executable, CHECK_MODELS, *only, "--", *launcher, tmp_path / "tercel/bin/tercel")


@pytest.mark.parametrize(("target", "release"), PYTHONS)
def test_python_installs_its_wheel_with_no_compiler_and_classifies(target, release, tmp_path):
    kind, processor = target.split("-")
    platforms = [POLICIES[kind], *(["manylinux2014"] if kind == "manylinux" else [])]
    tags = ["--python-version", release, *(f"--platform={platform}_{processor}" for platform in platforms)]
    pip = [sys.executable, "-m", "pip"]
    output_of(*pip, "download", "--only-binary=:all:", *tags, "--dest", tmp_path / "numpy", "numpy")

    no_programs = {"PATH": str(tmp_path / "nothing"), "HOME": str(tmp_path), "PYTHONPATH": str(tmp_path / "site")}
    links = ["--no-index", "--find-links", DIST, "--find-links", tmp_path / "numpy", "--only-binary=:all:"]
    links.append("--ignore-requires-python")  # pip would compare it with its own Python.
    output_of(*pip, "install", *links, *tags, "--target", tmp_path / "site", "tercel", env=no_programs)
    python = ROOT / "build/pythons" / target / release / "python"
    assert output_of(python, "-c", CLASSIFY, DIGITS, env=no_programs).split() == ["3", "True", "refused"]


@pytest.mark.parametrize("processor", PROCESSORS)
def test_the_static_command_needs_no_library(processor):
    command = one(f"tercel-*-linux-{processor}")
    assert "statically linked" in output_of("file", command)
    assert "largest  index 3" in output_of(*EMULATORS[processor][:1], command, *RUN_DIGITS)


@pytest.mark.parametrize(("processor", "architecture"), [("x86_64", "amd64"), ("aarch64", "arm64")])
def test_the_deb_holds_a_command_and_a_library_for_debians_compiler(processor, architecture, tmp_path):
    output_of("dpkg-deb", "--extract", one(f"tercel_*_{architecture}.deb"), tmp_path)
    assert "largest  index 3" in output_of(*EMULATORS[processor], tmp_path / "usr/bin/tercel", *RUN_DIGITS)
    [library] = tmp_path.rglob("libtercel.so")
    compiler = [f"{processor}-linux-gnu-g++", "-std=c++20", "-I", tmp_path / "usr/include", "-o", tmp_path / "camera"]
    output_of(*compiler, ROOT / "examples/cpp/camera.cpp", library, f"-Wl,-rpath,{library.parent}")
    assert "frame 1: 1" in output_of(*EMULATORS[processor], tmp_path / "camera", DIGITS / "digits.onnx")


def test_the_windows_archive_holds_a_command_that_runs(tmp_path):
    zipfile.ZipFile(one("tercel-*-windows-x86_64.zip")).extractall(tmp_path)
    [command] = tmp_path.glob("*/bin/tercel.exe")
    assert "largest  index 3" in output_of("wine", command, *RUN_DIGITS)


def test_the_macos_archive_is_for_apple_silicon(tmp_path):
    zipfile.ZipFile(one("tercel-*-macos-arm64.zip")).extractall(tmp_path)
    [command] = tmp_path.glob("*/bin/tercel")
    [library] = tmp_path.glob("*/lib/libtercel.*.*.*.dylib")
    assert "Mach-O 64-bit arm64 executable" in output_of("file", command)
    assert "Mach-O 64-bit arm64 dynamically linked shared library" in output_of("file", library)
    assert b"@loader_path/../lib" in command.read_bytes()
    assert b"@rpath/libtercel." in command.read_bytes()


def test_the_sdist_builds(tmp_path):
    # As scripts/test builds, whose objects ccache then has.
    variables = os.environ | {"CXX": shutil.which("c++"), "CMAKE_ARGS": "-DCMAKE_COMPILE_WARNING_AS_ERROR=ON"}
    install = ["install", "--no-deps", "--target", tmp_path, "--config-settings=build-dir=build/wheel"]
    output_of(sys.executable, "-m", "pip", *install, one("tercel-*.tar.gz"), env=variables)
    assert output_of(sys.executable, "-c", CLASSIFY, DIGITS, env={"PYTHONPATH": str(tmp_path)}).split()[0] == "3"
