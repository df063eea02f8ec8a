"""The wheel and the source, each installed in a new environment outside the checkout."""

import json
import os
import platform
import subprocess
import sys
import venv
import zipfile

import pytest

CLASSIFY = """
import sys, numpy as np, tercel
session = tercel.Session(sys.argv[1] + "/digits.onnx", backend=sys.argv[2], strict=True)
print(session.run({"image": np.load(sys.argv[1] + "/sample.npy")})["probabilities"].argmax())
print(open("/proc/self/maps").read())
"""

# What manylinux lets a wheel expect of every system.
SYSTEM_LIBRARIES = (
    "ld-linux",
    "libc.",
    "libdl.",
    "libm.",
    "libpthread.",
    "librt.",
    "libgcc_s.",
    "libstdc++.",
    "linux-vdso.",
)


class Environment:
    def __init__(self, folder):
        self.folder = folder
        self.bin = folder / "venv/bin"
        venv.create(folder / "venv", with_pip=True)

    def pip_install(self, *arguments):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [self.bin / "pip", "install", *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True)

    def start(self, *command, **variables):
        """With no variables but these, and no programs but the environment's own."""
        variables = {"PATH": str(self.bin), "HOME": str(self.folder)} | variables
        return subprocess.run(list(map(str, command)), cwd=self.folder, env=variables, capture_output=True, text=True)

    def __call__(self, *command, **variables):
        result = self.start(*command, **variables)
        assert result.returncode == 0, result.stderr
        return result.stdout


@pytest.fixture(scope="module")
def wheel(root):
    python = f"cp3{min(sys.version_info.minor, 12)}"
    [path] = (root / "build/dist").glob(f"*-{python}-*manylinux*{platform.machine()}.whl")
    return path


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, root, wheel, tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp(request.param))
    source = ["--only-binary=:all:", wheel] if request.param == "wheel" else [f"git+{root.as_uri()}"]
    result = environment.pip_install(*source)
    assert result.returncode == 0, result.stderr
    return environment


@pytest.fixture
def digits(root):
    return root / "examples/digits"


def test_the_wheel_is_manylinux_and_holds_only_the_package(wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if not name.endswith("/") and ".dist-info/" not in name}
    assert "manylinux" in wheel.name
    names = {name.replace(".abi3", "") for name in names if not name.startswith("tercel/licenses/")}
    assert {name for name in names if not name.endswith(".py")} == {
        "tercel/_core.pyi",
        "tercel/_core.so",
        "tercel/bin/tercel",
        "tercel/lib/libonnxruntime.so",
        "tercel/lib/libonnxruntime.so.1",
        "tercel/lib/libtensorflowlite_c.so",
        "tercel/lib/libtercel_delegate.so",
        "tercel/libtercel.so",
        "tercel/libtercel_opencl.so",
        "tercel/py.typed",
    }


def test_nothing_is_linked_but_the_c_and_cpp_runtimes(installed):
    [package] = installed.folder.glob("venv/lib/*/site-packages/tercel")
    for binary in [package / "bin/tercel", *package.rglob("*.so")]:
        lines = subprocess.check_output(["ldd", binary], text=True).splitlines()
        others = [line for line in lines if str(package) not in line]
        assert [line for line in others if not any(library in line for library in SYSTEM_LIBRARIES)] == []


def test_python_runs_a_model_without_loading_opencl(installed, digits):
    digit, mapped = installed("python", "-c", CLASSIFY, digits, "cpu").split("\n", 1)
    assert digit == "3"
    assert f"{installed.folder}/venv" in next(line for line in mapped.splitlines() if "libtercel.so" in line)
    assert "opencl" not in mapped.lower().replace(str(installed.folder).lower(), "")


def test_python_runs_a_model_on_opencl(installed, digits):
    # PoCL starts the system's linker.
    digit, mapped = installed("python", "-c", CLASSIFY, digits, "opencl", PATH=f"{installed.bin}:/usr/bin").split(
        "\n", 1
    )
    assert digit == "3"
    assert "site-packages/tercel/libtercel_opencl.so" in mapped


def test_a_missing_opencl_library_is_a_device_error(installed, digits):
    source = f"import tercel; tercel.Session('{digits}/digits.onnx', backend='opencl', "
    source += "strict=True, opencl_library='libgone.so')"
    message = installed.start("python", "-c", source).stderr.splitlines()[-1]
    assert message.startswith("tercel.DeviceError")
    assert "libgone.so" in message


@pytest.mark.parametrize("command", [["tercel"], ["python", "-m", "tercel"]])
def test_the_command_runs_a_model_and_gives_its_exit_status(installed, digits, command):
    installed(*command, "run", digits / "digits.onnx", "--input", digits / "sample.npy", "--output", "out.npy")
    assert installed("python", "-c", "import numpy; print(numpy.load('out.npy').argmax())") == "3\n"
    (installed.folder / "out.npy").unlink()
    assert json.loads(installed(*command, "inspect", digits / "digits.onnx", "--json"))["format"] == "onnx"
    failed = installed.start(*command, "inspect", "gone.onnx")
    assert (failed.returncode, "gone.onnx" in failed.stderr) == (1, True)


def test_ray_is_optional_and_its_absence_names_the_extra(installed):
    installed("python", "-c", "import tercel.litert, tercel.onnxruntime")
    assert "pip install 'tercel[ray]'" in installed.start("python", "-c", "import tercel.ray").stderr


def test_a_source_install_that_lacks_a_header_names_the_command_that_brings_it(root, tmp_path):
    result = Environment(tmp_path).pip_install(
        f"git+{root.as_uri()}", "--config-settings=cmake.define.CMAKE_IGNORE_PATH=/usr/include"
    )
    assert result.returncode != 0
    command = " ".join(result.stderr.split()).partition("apt-get install")[2]
    assert "libprotozero-dev" in command, result.stderr
