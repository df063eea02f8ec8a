"""Every variant of every program is OpenCL C 1.2, with none of Clang's extensions, which older drivers lack.

TERCEL_OPENCL_FRONT_END names another Clang than the one that Debian's PoCL brings: 15 in Debian 12, 18 in 13.
"""

import itertools
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

ROOT = Path(__file__).resolve().parents[3]
KERNELS = ROOT / "src/backends/opencl/kernels"
TERCEL = Path(os.environ.get("TERCEL_BINARY", ROOT / "build/release/bin/tercel")).resolve()
FRONT_END = os.environ.get("TERCEL_OPENCL_FRONT_END", "clang-15" if shutil.which("clang-15") else "clang-18")
FLOATS = ["-DFLOAT32", "-DFLOAT16"]
TYPES = [*FLOATS, "-DBYTES", "-DSHORTS"]
LAYERS = [*TYPES, *(f"{each} -DALL_FUNCTIONS" for each in FLOATS)]
COMPRESSED = [f"-DFLOAT32 -DBITS={bits}" for bits in (2, 4, 8, 16)]
COMPRESSED_PRODUCTS = [*COMPRESSED, "-DFLOAT32 -DALL_FUNCTIONS -DBITS=4"]
SHUFFLES = "-DINTEL_SHUFFLES -include opencl-c.h"  # Only the full header declares Intel's functions.
UNTYPED = ["cast", "comparison", "cumulative", "indexing", "integer_reduction", "integers", "movement", "quantization"]
PROGRAMS = {
    **{name: [""] for name in UNTYPED},
    **dict.fromkeys(["pooling", "resize", "roi_pooling"], TYPES),
    **dict.fromkeys(["attention_blocks", "attention_tiles"], FLOATS),
    **{name: [*FLOATS, f"-DFLOAT32 {SHUFFLES}"] for name in ["normalisation", "reduction", "softmax"]},
    "row_rounding": ["-DFLOAT32", f"-DFLOAT32 {SHUFFLES}"],
    "gate": [each for each in LAYERS if "FLOAT" in each],
    **dict.fromkeys(["depthwise", "elementwise", "product_tiles"], LAYERS),
    **dict.fromkeys(["attention_rows", "rotary_embedding"], FLOATS),
    "cache_update": ["-DFLOAT32"],
    "compressed_gather": COMPRESSED,
    **dict.fromkeys(["compressed_fusion", "compressed_product"], COMPRESSED_PRODUCTS),
    "product_blocks": [*LAYERS, "-DBYTES -DBYTE_WEIGHTS", "-DFLOAT16 -DHALF_PRODUCTS"],
    "separable": [f"{each} -DSIZE=3" for each in LAYERS if "FLOAT" in each],
    "sliding": [f"{each} -DSIZE={size}" for each, size in zip(LAYERS, itertools.cycle([3, 5, 7]))],
    "winograd": ["-DFLOAT32", "-DFLOAT32 -DALL_FUNCTIONS"],
}
# These have inline PTX, which only NVIDIA's driver is given.
FOR_NVIDIA = dict.fromkeys(
    ["attention_tiles", "product_tiles", "product_warpgroups"], "-DFLOAT16 -DNVIDIA_PTX -DTILE_COLUMNS=64"
) | {"compressed_product": "-DFLOAT32 -DBITS=4 -DNVIDIA_PTX"}
GENERATED = {"region_steps.cl", "region_map.cl", "region_segments.cl"}  # These need generated source around them.
STEPS = ["float_function", "integer_function", "combine_floats", "combine_integers", "combine_quantized"]
STEPS += ["compare_floats", "compare_integers", "choose_floats", "truncate_floats", "quantize_floats", "look_up"]
DEVICES = ["-DFAST_FMA -DEXACT_DIVISION", "-DFLUSHES_DENORMALS -DKHRONOS_DOTS"]


def complaints_about(source, options="", target="spir64"):
    command = [FRONT_END, "-xcl", "-cl-std=CL1.2", f"--target={target}", "-Xclang", "-finclude-default-header"]
    command += [
        "-fsyntax-only",
        "-pedantic-errors",
        "-D__OPENCL_VERSION__=120",
        "-DGROUP_SIZE=64",
        *options.split(),
        "-",
    ]
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    return result.stderr if result.returncode else ""


def with_includes(name, included):
    """Each file once, as the backend puts a program together."""
    if name in included:
        return ""
    included.add(name)
    return re.sub(r'#include "(.*)"', lambda match: with_includes(match[1], included), (KERNELS / name).read_text())


def program(name):
    included = set()
    return with_includes("common.cl", included) + with_includes(f"{name}.cl", included), included


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_compiles_in_each_variant(name):
    for variant, device in itertools.product(PROGRAMS[name], DEVICES):
        assert complaints_about(program(name)[0], f"{variant} {device}") == "", variant


@pytest.mark.parametrize("name", FOR_NVIDIA)
def test_a_program_compiles_for_nvidia(name):
    assert complaints_about(program(name)[0], FOR_NVIDIA[name], "nvptx64-nvidia-nvcl") == ""


def test_the_programs_use_every_file():
    assert GENERATED.union(*(program(name)[1] for name in PROGRAMS | FOR_NVIDIA)) == {
        file.name for file in KERNELS.iterdir()
    }


def model_of_regions():
    """Between them its regions have each kind of step, type and ending."""
    nodes = []

    def add(operator, *inputs, **attributes):
        nodes.append(helper.make_node(operator, inputs, [f"secret{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    whole = add("Neg", add("Add", add("Cast", "x", to=TensorProto.INT64), "count"))
    picked = add("Where", add("Less", whole, "count"), add("Tanh", "x"), add("Pow", "x", "x"))
    halves = add("Cast", add("Where", add("Greater", "x", picked), picked, "x"), to=TensorProto.FLOAT16)
    steps = add("QuantizeLinear", add("Abs", "x"), "scales", "zeros", axis=1)
    reals = add("DequantizeLinear", add("QuantizeLinear", "x", "scale", "zero"), "scale", "zero")
    total = add("DequantizeLinear", add("QuantizeLinear", add("Add", reals, reals), "scale", "zero"), "scale", "zero")
    mapped = add("QuantizeLinear", add("Sigmoid", total), "scale", "zero")
    norm = add("LayerNormalization", add("Sub", "x", "gain"), "gain", "gain")
    bare_norm = add("LayerNormalization", add("Exp", "x"), "ones")
    mean = add("ReduceMean", add("Mul", "x", "gain"))
    constants = {
        "count": np.array(77777, np.int64),
        "scales": np.linspace(0.1, 0.2, 8, dtype=np.float32),
        "zeros": np.zeros(8, np.int8),
        "scale": np.array(0.0777, np.float32),
        "zero": np.array(3, np.uint8),
        "gain": np.linspace(1, 2, 8, dtype=np.float32),
        "ones": np.ones(8, np.float32),
    }
    graph = helper.make_graph(
        nodes,
        "secret",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [3, 8])],
        [helper.make_empty_tensor_value_info(name) for name in (halves, steps, mapped, norm, bare_norm, mean)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def test_generated_programs_compile_and_hold_nothing_of_their_model(tmp_path):
    onnx.save(model_of_regions(), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.ones((3, 8), np.float32))
    arguments = ["run", "model.onnx", "--input", "x.npy", "--output", "y.npz", "--backend", "opencl", "--strict"]
    subprocess.run([TERCEL, *arguments, "--cache-dir", "cache"], cwd=tmp_path, check=True)

    # An entry's key ends with a line of options, and the source.
    keys = [entry.read_bytes().split(b"\0")[0].decode() for entry in (tmp_path / "cache").glob("*.program")]
    programs = [re.search(r"^-w (.*?)\n(.*)", key, re.M | re.S).groups() for key in keys if "TENSOR_COUNT" in key]
    for options, source in programs:
        assert not re.search(r"secret|77777|\.0777", source)
        variant = " ".join(re.findall(r"-D(?:FLOAT32|ALL_FUNCTIONS)", options))
        for device, memory in zip(DEVICES, ["-DDEDICATED_LOCAL_MEMORY", SHUFFLES], strict=True):
            assert complaints_about(source, f"{variant} {device} {memory}") == ""
    statements = "".join(line for _, source in programs for line in source.splitlines() if re.search(r" v\d+ = ", line))
    assert [step for step in STEPS if step not in statements] == []
    for name in GENERATED:
        assert any((KERNELS / name).read_text()[-200:] in source for _, source in programs), name


def test_the_front_end_refuses_a_variadic_macro():
    assert "variadic" in complaints_about("#define ALL(...) __VA_ARGS__\nkernel void empty(ALL(int a, int b)) {}")
