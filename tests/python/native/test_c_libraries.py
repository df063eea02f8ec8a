"""The two C APIs, and what each library exports. scripts/test-native tries them against the real ones."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from native_models import write_models

import tercel

ROOT = Path(__file__).resolve().parents[3]
NAMES, WITHOUT_STATUS = (
    re.findall(r'"(\w+)"', names)
    for names in (ROOT / "src/drop_ins/onnxruntime/entry_names.h").read_text().split("};")[:2]
)
INVALID_ARGUMENT, NOT_IMPLEMENTED = 2, 9


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_models(tmp_path_factory.mktemp("native"))


def test_litert_s_c_api(binary, folder):
    subprocess.run([binary.with_name("tercel_tflite_c_tests"), "--gtest_brief=1"], cwd=folder, check=True, timeout=300)


@pytest.mark.parametrize(
    ("library", "pattern"),
    [
        ("libtercel_delegate.so", r"tflite_plugin_(create|destroy)_delegate"),
        ("libtensorflowlite_c.so", r"TfLite\w+@@VERS_1\.0"),
        ("libonnxruntime.so.1", r"Ort(GetApiBase|SessionOptionsAppendExecutionProvider_CPU)@@?VERS_1\.\d+\.\d"),
    ],
)
def test_a_library_exports_only_its_interface(library, pattern):
    listing = subprocess.check_output(["nm", "-D", "--defined-only", tercel.native_folder() / library], text=True)
    symbols = [name for _, kind, name in map(str.split, listing.splitlines()) if kind != "A"]
    assert symbols
    assert [name for name in symbols if not re.fullmatch(pattern, name)] == []


class OrtApi:
    """The table of functions. Every argument and result is passed as a pointer-sized integer."""

    def __init__(self, version=32):
        library = ctypes.CDLL(tercel.native_folder() / "libonnxruntime.so")
        library.OrtGetApiBase.restype = ctypes.POINTER(ctypes.c_void_p)
        get_api, get_version = library.OrtGetApiBase()[:2]
        self.version = ctypes.CFUNCTYPE(ctypes.c_char_p)(get_version)().decode()
        self.slots = ctypes.CFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.c_uint32)(get_api)(version)

    def call(self, entry, *arguments):
        address = self.slots[NAMES.index(entry) if isinstance(entry, str) else entry]
        return ctypes.CFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * len(arguments))(address)(*arguments)

    def failure(self, entry, *arguments):
        if (status := self.call(entry, *arguments)) is None:
            return None
        code, message = self.call("GetErrorCode", status) & 0xFF, ctypes.string_at(self.call("GetErrorMessage", status))
        self.call("ReleaseStatus", status)
        return code, message.decode()

    def make(self, entry, *arguments):
        made = ctypes.c_void_p()
        assert self.failure(entry, *arguments, ctypes.byref(made)) is None
        return made.value


def test_every_entry_refuses_null_arguments_or_says_that_it_is_missing():
    api = OrtApi()
    written = "".join(path.read_text() for path in (ROOT / "src/drop_ins/onnxruntime").glob("*.cpp"))
    plain = set(re.findall(r'plain_entry<"(\w+)"', written)) | set(WITHOUT_STATUS)
    implemented = set(re.findall(r'entry<"(\w+)"', written))
    for name in NAMES:
        if name in plain or (name.startswith("Release") and name != "ReleaseSharedAllocator"):
            api.call(name, *[None] * 10)
        else:
            code, message = api.failure(name, *[None] * 10)
            assert (code, message.split(":")[0]) == (INVALID_ARGUMENT if name in implemented else NOT_IMPLEMENTED, name)


def test_a_program_for_a_later_release_gets_a_table_with_no_null_slot():
    api = OrtApi(version=40)
    assert api.version == "1.32.0"
    assert api.failure(len(NAMES) + 100) == (
        NOT_IMPLEMENTED,
        f"entry {len(NAMES) + 100}: Tercel's libonnxruntime does not implement this entry",
    )


def test_a_model_runs_through_the_table(folder):
    api = OrtApi()
    environment, memory = api.make("CreateEnv", 2, b"test"), api.make("CreateCpuMemoryInfo", 0, 0)
    session = api.make("CreateSession", environment, bytes(folder / "arithmetic.onnx"), None)
    x, shape = np.float32([[1, 2, 3]]), np.int64([1, 3])
    arguments = [memory, x.ctypes.data, x.nbytes, shape.ctypes.data, 2, 1]
    value = ctypes.c_void_p(api.make("CreateTensorWithDataAsOrtValue", *arguments))
    x_name, y_name = (ctypes.byref(ctypes.c_char_p(name)) for name in (b"x", b"shifted"))
    result = api.make("Run", session, None, x_name, ctypes.byref(value), 1, y_name, 1)
    assert list((ctypes.c_float * 3).from_address(api.make("GetTensorMutableData", result))) == [11, 22, 33]

    arguments[2] -= 1
    assert api.failure("CreateTensorWithDataAsOrtValue", *arguments, ctypes.byref(ctypes.c_void_p())) == (
        INVALID_ARGUMENT,
        "CreateTensorWithDataAsOrtValue: the buffer has 11 bytes, but float32 [1,3] needs 12",
    )
    for kind, handle in [("Value", result), ("Value", value), ("Session", session), ("MemoryInfo", memory)]:
        api.call(f"Release{kind}", handle)
    api.call("ReleaseEnv", environment)
