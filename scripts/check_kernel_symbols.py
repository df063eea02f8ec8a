"""Checks that each instruction set's kernels share no code with the rest: check_kernel_symbols.py BUILD_FOLDER

The kernels are compiled once for each instruction set, with flags such as -mavx512f. If one calls an inline or template
function from outside the set's namespace, say std::min<long>, its object may get a copy of that function, with AVX-512
instructions and the same symbol as every other copy. The linker keeps any one of them for the whole library, which may
then crash on an older processor, and only there. A static initialiser is as bad, since it runs before the processor has
been checked.

So each object of the CMake target tercel_kernels_SET may define global and weak symbols only in tercel::cpu::SET, and
may have no static initialiser.
"""

import json
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

EXCEPTION_HANDLER_POINTER = "DW.ref.__gxx_personality_v0"  # Data that the compiler adds, the same in every object.


def kernel_objects(build: Path) -> Iterator[tuple[str, Path]]:
    """With the name of each one's set. They come from the compile commands, since a folder may hold stale objects."""
    for entry in json.loads((build / "compile_commands.json").read_text()):
        arguments = shlex.split(entry["command"])
        output = arguments[arguments.index("-o") + 1]
        if target := re.search(r"\btercel_kernels_(\w+)\.dir/", output):
            yield target[1], Path(entry["directory"], output)


def run_tool(build: Path, tool: str, *arguments: str | Path) -> str:
    """Runs the build's own nm or readelf, which may be a cross toolchain's."""
    [program] = re.findall(rf"^CMAKE_{tool.upper()}:\w+=(.*)", (build / "CMakeCache.txt").read_text(), re.MULTILINE)
    return subprocess.run([program, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout


def faults_of(build: Path, kernel_set: str, path: Path) -> Iterator[str]:
    # A mangled name starts with its scope, where a demangled one may start with a return type. The capitals before the
    # scope mark a vtable, a function's local names, a const method and the like.
    own_name = re.compile(rf"_Z[A-Z]*N[A-Z]*6tercel3cpu{len(kernel_set)}{kernel_set}")
    listing = ("--extern-only", "--defined-only", "--no-sort", "--format=just-symbols", path)
    symbols = run_tool(build, "nm", *listing).splitlines()
    readable_names = run_tool(build, "nm", "--demangle", *listing).splitlines()
    for symbol, name in zip(symbols, readable_names, strict=True):
        if symbol != EXCEPTION_HANDLER_POINTER and not own_name.match(symbol):
            yield f"{path}: it defines {name}, outside tercel::cpu::{kernel_set}; give the set its own version"
    if re.search(r" \.(init_array|ctors)\b", run_tool(build, "readelf", "--section-headers", "--wide", path)):
        yield f"{path}: it has a static initialiser; make its variables constinit"


def main(folder: str) -> str | None:
    build = Path(folder)
    objects = list(kernel_objects(build))
    if not objects:
        return f"{build} compiles no target named tercel_kernels_SET"
    if faults := [fault for kernel_set, path in objects for fault in faults_of(build, kernel_set, path)]:
        return "\n".join(faults)
    print(f"{len(objects)} objects keep to their namespaces:", *sorted({kernel_set for kernel_set, _ in objects}))
    return None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
