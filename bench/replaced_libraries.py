"""Runs a program whose packages bundle another engine's library: as they are, or with Tercel's in its place."""

import os
import pickle
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "tests/packages/programs"
LIBRARIES = ROOT / "build/release/lib/tercel"
BUNDLED = {
    "pymicro_wakeword": "lib/libtensorflowlite_c.so",
    "sherpa_onnx": "lib/libonnxruntime.so",
    "onnxruntime": "capi/libonnxruntime.so*",  # GenAI loads this one.
}
PHRASES = ["Alexa.", "Hey Jarvis.", "Hey Mycroft.", "Okay Naboo.", "The weather is fine today."]

# Afterwards, it checks which engine the process has loaded.
LAUNCHER = """
import runpy, sys
engine = sys.argv.pop(1)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
assert ("libtercel" in open("/proc/self/maps").read()) == (engine == "tercel")
"""


def prepare(folder: Path) -> Path:
    """Fills a folder with speech, and with copies of the packages in which the libraries are replaced."""
    subprocess.run([sys.executable, PROGRAMS / "say_with_piper.py", folder / "phrases.npz", *PHRASES], check=True)
    installed = Path(sysconfig.get_path("platlib"))
    (folder / "replaced").mkdir()
    (folder / "replaced/sherpa_onnx.libs").symlink_to(installed / "sherpa_onnx.libs")
    for package, pattern in BUNDLED.items():
        [library] = Path(shutil.copytree(installed / package, folder / "replaced" / package)).glob(pattern)
        shutil.copy(LIBRARIES / f"{library.name.partition('.')[0]}.so", library)
    return folder


def run_program(folder: Path, engine: str, program: str, *arguments: Path) -> dict[str, Any]:
    """Its "answer", and the "seconds" that it took. The engine is "tercel" or "bundled"."""
    environment = os.environ | {"PYTHONPATH": str(folder / "replaced") if engine == "tercel" else ""}
    command: list[str | Path] = [sys.executable, "-c", LAUNCHER, engine, PROGRAMS / f"{program}.py", "result.pickle"]
    subprocess.run([*command, *arguments], cwd=folder, env=environment, check=True, timeout=600)
    return dict(pickle.loads((folder / "result.pickle").read_bytes()))
