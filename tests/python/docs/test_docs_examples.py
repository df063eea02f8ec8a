"""The manual's examples run, in a folder with stand-ins for the models and photos that they name."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from onnx_writer import graph_model, noise
from PIL import Image
from small_decoder import decoder
from test_docs import PAGES, ROOT
from tflite_writer import Graph, floats, signature

# What the examples take as given.
PYTHON_GIVENS = "import numpy\nimage = numpy.zeros((1, 3, 224, 224), 'f')\n"
C_GIVENS = "float pixels[3 * 224 * 224]; size_t pixel_bytes = sizeof pixels;"
CPP_GIVENS = """
float pixels[3 * 224 * 224];
const tercel::Tensor image = tercel::Tensor::borrow(tercel::DataType::Float32, {1, 3, 224, 224}, pixels);
const tercel::Tensor filters(tercel::DataType::Float32, {8, 3, 3, 1});
const tercel::Tensor weights(tercel::DataType::Float32, {26 * 26 * 8, 10});
const tercel::Tensor features(tercel::DataType::Float32, {1, 38, 50, 256});
const tercel::Tensor regions(tercel::DataType::Float32, {10, 5});
const tercel::Model model = tercel::Model::load("signatures.tflite");
const auto own_runtime = tercel::CLRuntime::open();
const cl_command_queue queue = own_runtime->queue();
void my_log(std::string_view) {}
"""


def examples(*languages):
    return [
        pytest.param(code, id=f"{page.stem}-{language}-{number}")
        for page in PAGES
        for number, (language, code) in enumerate(re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S))
        if language in languages
    ]


def classifier():
    nodes = [
        helper.make_node("ReduceMean", ["image"], ["colour"], axes=[2, 3], keepdims=0),
        helper.make_node("MatMul", ["colour", "w"], ["scores"]),
    ]
    return graph_model(nodes, {"image": noise(1, 3, 224, 224)}, ["scores"], {"w": noise(3, 2)}, opset=17)


def with_signatures():
    graphs = {"prefill": Graph()}
    graphs["decode"] = Graph(graphs["prefill"].model)
    for graph in graphs.values():
        graph.returns(graph.add("NEG", [graph.input(floats(2))]))
    graph.model.signatureDefs = [signature(key, graph, {"x": 0}, {"y": 1}) for key, graph in graphs.items()]
    return graph.to_bytes()


@pytest.fixture(scope="module")
def run(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    for name in set(re.findall(r"\w+\.(?:onnx|tflite)\b", "".join(page.read_text() for page in PAGES))):
        (folder / name).write_bytes(classifier().SerializeToString())  # A format is told from the content.
    scale = helper.make_node("Scale", ["image"], ["y"], domain="com.example", gain=2.0)
    (folder / "scaled.onnx").write_bytes(graph_model([scale], {"image": noise(1, 3, 224, 224)}).SerializeToString())
    (folder / "decoder.onnx").write_bytes(decoder())
    (folder / "signatures.tflite").write_bytes(with_signatures())
    (folder / "photos").mkdir()
    for name in ("photo.jpg", "macaw.jpg", "photos/one.png"):
        Image.new("RGB", (40, 30), "red").save(folder / name)
    (folder / "labels.txt").write_text("macaw\nlorikeet\n")
    (folder / "input.txt").write_text("0 " * (3 * 224 * 224))
    np.savez(folder / "inputs.npz", image=noise(1, 3, 224, 224))
    (folder / "examples").symlink_to(ROOT / "examples")
    variables = os.environ | {"PATH": f"{binary.parent}:{os.environ['PATH']}"}
    variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))

    def run(*command, source=None):
        result = subprocess.run(command, cwd=folder, env=variables, input=source, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result

    return run


def test_every_example_is_in_a_language_that_is_checked_here():
    fences = {language for page in PAGES for language in re.findall(r"^ *```(\w+)", page.read_text(), re.M)}
    assert fences <= {"sh", "console", "python", "cpp", "c", "cmake", "mermaid"}


@pytest.mark.parametrize("code", examples("sh", "console"))
def test_commands_run_and_build_steps_name_what_exists(code, run):
    """scripts/test-install and scripts/test-arm take the build steps."""
    presets = {preset["name"] for preset in json.loads((ROOT / "CMakePresets.json").read_text())["configurePresets"]}
    for line in re.findall(r"^\$ (.*)", code, re.M) or code.replace("\\\n", "").splitlines():
        if line.startswith("tercel "):
            run("bash", "-c", line)
        assert set(re.findall(r"--preset (\S+)", line)) <= presets
        assert all((ROOT / path).exists() for path in re.findall(r"(?<![\w/])(?:scripts|bench|examples)/\S+", line))
        options = re.findall(r"-D(TERCEL_\w+)", line)
        assert all(
            option in "".join(map(Path.read_text, [ROOT / "CMakeLists.txt", *ROOT.glob("cmake/*.cmake")]))
            for option in options
        )


@pytest.mark.parametrize("code", examples("python"))
def test_python_runs(code, run):
    if re.search(r"\b(ray|ultralytics)\b", code):  # tests/packages has these, and does the same with them.
        compile(code, "example", "exec")
    else:
        run(sys.executable, "-c", PYTHON_GIVENS + code)


@pytest.mark.parametrize("code", examples("cmake"))
def test_cmake_is_as_in_the_projects_that_are_built(code):
    project = (ROOT / "examples/cpp/CMakeLists.txt").read_text()
    assert set(code.splitlines()) <= set(project.splitlines())


@pytest.mark.parametrize(
    ("language", "compiler", "headers", "givens"),
    [
        ("c", ["cc", "-xc", "-std=c99"], ["stdio.h", "tercel/c_api.h"], C_GIVENS),
        ("cpp", ["c++", "-xc++", "-std=c++20"], ["tercel/tercel.h", "tercel/cl/functions.h"], CPP_GIVENS),
    ],
    ids=["c", "cpp"],
)
def test_c_and_cpp_run(language, compiler, headers, givens, binary, run):
    """Each is a function of one program, unless it is a quotation from the library's own source."""
    library_source = "".join(path.read_text() for path in ROOT.glob("src/**/*.cpp"))
    codes = [example.values[0] for example in examples(language) if example.values[0] not in library_source]
    assert codes
    lines = [f"#include <{header}>" for header in [*headers, *re.findall(r"#include <(.*)>", "".join(codes))]]
    lines += [givens, "int main(void) {", *("{\n" + re.sub("#include .*", "", code) + "}" for code in codes), "}"]
    libraries = binary.parents[1] / "lib"
    flags = [f"-I{ROOT}/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-ltercel", "-ltercel_opencl"]
    run(*compiler, "-", "-o", "examples.out", *flags, source="\n".join(lines))
    assert run("./examples.out").stderr == ""
