"""Runs a program on Tercel in place of ONNX Runtime and LiteRT, without editing it.

python -m tercel.drop_in SCRIPT [ARGUMENT...]
python -m tercel.drop_in -m MODULE [ARGUMENT...]
"""

import argparse
import runpy
import sys
from pathlib import Path

import tercel.litert
import tercel.onnxruntime


def main() -> None:
    parser = argparse.ArgumentParser("python -m tercel.drop_in", description=__doc__.splitlines()[0])
    parser.add_argument("-m", action="store_true", help="the program is a module's name, as for python -m")
    parser.add_argument("program", help="a script's path")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the program's own")
    arguments = parser.parse_args()
    if not arguments.m and not Path(arguments.program).exists():
        parser.error(f"there is no file {arguments.program}")

    tercel.onnxruntime.install()
    tercel.litert.install()
    sys.argv = [arguments.program, *arguments.arguments]
    if arguments.m:
        runpy.run_module(arguments.program, run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = str(Path(arguments.program).resolve().parent)
        runpy.run_path(arguments.program, run_name="__main__")


if __name__ == "__main__":
    main()
