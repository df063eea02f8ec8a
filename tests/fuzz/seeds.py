"""Writes the fuzzers' seeds, a folder for each target: seeds.py FOLDER

The models are those that the tests in tests/python write. Each test is stopped at its first run.
"""

import hashlib
import io
import os
import sys
import zipfile
from pathlib import Path

import flatbuffers
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tercel

ROOT = Path(__file__).resolve().parents[2]
LARGEST_SEED = 48 * 1024
FOLDER = Path(sys.argv[1])


def save(target, contents):
    if len(contents) <= LARGEST_SEED:
        (FOLDER / target / hashlib.sha1(contents).hexdigest()).write_bytes(contents)


def save_model(contents):
    save("tflite" if contents[4:8] == b"TFL3" else "onnx", contents)


def with_parameters_stored(contents, feeds):
    """The fuzzer makes its inputs up, so shapes, axes and scales must be in the file, where it can also mutate them."""
    model = onnx.load_from_string(contents)
    for value in list(model.graph.input):
        fed = feeds.get(value.name)
        if (
            isinstance(fed, np.ndarray)
            and value.type.HasField("tensor_type")
            and (fed.dtype == np.int64 or (value != model.graph.input[0] and fed.size <= 8))
        ):
            model.graph.initializer.append(numpy_helper.from_array(fed, value.name))
            model.graph.input.remove(value)
    return model.SerializeToString()


class RecordingSession:
    """Takes the place of tercel.Session."""

    def __init__(self, model, **_):
        self.contents = model.read_bytes() if isinstance(model, Path) and model.is_file() else model
        if not isinstance(self.contents, bytes):
            pytest.skip()

    def run(self, feeds):
        is_onnx = self.contents[4:8] != b"TFL3"
        save_model(with_parameters_stored(self.contents, feeds) if is_onnx else self.contents)
        pytest.skip()

    def __getattr__(self, _):
        save_model(self.contents)
        pytest.skip()


class BuilderOfEveryField(flatbuffers.Builder):
    """A field that has its default is usually left out, and then has no place to be mutated."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.ForceDefaults(True)


def save_models():
    tercel.Session = RecordingSession
    flatbuffers.Builder = BuilderOfEveryField
    tests = sorted(str(path) for kind in ("onnx", "tflite") for path in ROOT.glob(f"tests/python/{kind}/test_*.py"))
    # Tests that expect a refusal or a plan fail here, and that does no harm.
    options = ["-p", "no:terminal", "-p", "no:cacheprovider", "-o", "addopts=", "--assert=plain"]
    pytest.main([*options, "-k", "not reference and not opencl and not unoptimised", *tests])
    for path in Path(os.environ["TERCEL_MODELS"]).glob("*/*"):
        if path.suffix in (".onnx", ".tflite") and path.stat().st_size <= LARGEST_SEED:
            save_model(path.read_bytes())


def save_arrays():
    arrays = [np.arange(6).astype(code).reshape(2, 3) for code in ("<f2", ">f4", "f8", "g", "i1", ">i8", "u2", "?")]
    arrays += [
        np.asfortranarray(arrays[1]),
        np.zeros((0, 3)),
        np.float32(1),
        np.array(["naïve", ""]),
        np.array([b"ab"]),
    ]
    for array in arrays:
        for version in ((1, 0), (2, 0)):
            np.lib.format.write_array(file := io.BytesIO(), np.asanyarray(array), version)
            save("npy", file.getvalue())
        for write in (np.savez, np.savez_compressed):
            write(file := io.BytesIO(), x=array, y=arrays[0])
            save("npz", file.getvalue())
    # Archives take their 64-bit form only above this size.
    zipfile.ZIP64_LIMIT = 0
    np.savez(file := io.BytesIO(), x=arrays[0], y=arrays[1])
    save("npz", file.getvalue())


def save_photos():
    sys.path.append(str(ROOT / "tests/python/support"))
    from photo_writer import PHOTOS, turned_photos

    for contents in (*PHOTOS.values(), *turned_photos(6).values()):
        save("photo", contents)


if __name__ == "__main__":
    for name in ("cache", "npy", "npz", "onnx", "photo", "tflite"):
        (FOLDER / name).mkdir(parents=True, exist_ok=True)
    save_arrays()
    save_photos()
    save_models()
    for name in ("onnx", "tflite"):
        if not any((FOLDER / name).iterdir()):
            sys.exit(f"the tests wrote no {name} model")
