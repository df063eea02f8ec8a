"""scripts/check_kernel_symbols.py passes a set that keeps to its namespace, and names each way of leaving it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[3] / "scripts/check_kernel_symbols.py"

CLEAN = """
static int twice(int x) { return 2 * x; }
namespace tercel::cpu::wide {
template <typename T> T* next(T* row) { return row + 1; }
struct Tile { int rows() const { static int calls = 0; return ++calls; } };
int kernel(int* row) { return [&] { return twice(*next(row)) + Tile().rows(); }(); }
}
"""


def check(build, source, target="tercel_kernels_wide"):
    """Lays out a build folder as CMake does, with one object."""
    (build / f"{target}.dir").mkdir()
    command = f"c++ -std=c++20 -O0 -o {target}.dir/kernel.o -c kernel.cpp"
    (build / "kernel.cpp").write_text(source)
    subprocess.run(command.split(), cwd=build, check=True)
    (build / "compile_commands.json").write_text(json.dumps([{"directory": str(build), "command": command}]))
    (build / "CMakeCache.txt").write_text("CMAKE_NM:FILEPATH=nm\nCMAKE_READELF:FILEPATH=readelf\n")
    return subprocess.run([sys.executable, SCRIPT, build], capture_output=True, text=True)


def test_a_set_may_have_inline_code_of_its_own(tmp_path):
    result = check(tmp_path, CLEAN)
    assert (result.returncode, result.stdout) == (0, "1 objects keep to their namespaces: wide\n"), result.stderr


@pytest.mark.parametrize(
    ("leak", "saying"),
    [
        ("inline int shared() { return 1; } namespace tercel::cpu::wide { int f() { return shared(); } }", "shared()"),
        ("template <class T> T* make() { return {}; } template tercel::cpu::wide::Tile* make();", "make<"),
        ("namespace tercel::cpu { int table = 1; }", "tercel::cpu::table"),
        ("namespace tercel::cpu::wider { void f() {} }", "tercel::cpu::wider::f()"),
        ("namespace tercel::cpu::wide { int count = Tile().rows(); }", "static initialiser"),
        ("[[gnu::constructor]] static void start() {}", "static initialiser"),
    ],
    ids=["inline", "template", "variable", "other set", "initialiser", "constructor"],
)
def test_a_leak_fails_and_is_named(tmp_path, leak, saying):
    result = check(tmp_path, CLEAN + leak)
    [message] = result.stderr.splitlines()
    assert result.returncode == 1
    assert "kernel.o" in message and saying in message


def test_a_build_with_no_set_fails(tmp_path):
    result = check(tmp_path, CLEAN, target="renamed")
    assert result.returncode == 1
    assert "no target named tercel_kernels_" in result.stderr
