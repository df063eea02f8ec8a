"""The released command and Python package: the names that the README, docs/ and examples/ show.

Taking one out is a break for users, and goes in CHANGELOG.md with its upgrade step.
"""

import ast
import re
from pathlib import Path

import numpy as np
import pytest

import tercel
import tercel.litert
import tercel.onnxruntime

DEVICE_FLAGS = "--device --opencl-library --cache-dir --tune"
MODEL_FLAGS = f"""--signature --shape --json --backend --strict --float-io --precision --compact-weights --threads
    --memory-limit --plan-cache-size --time-limit-ms --disable-mutator --method {DEVICE_FLAGS}"""
FLAGS = {
    "run": f"{MODEL_FLAGS} --input --output --labels --top --threshold --draw --mean --std --imagenet --bgr",
    "bench": f"{MODEL_FLAGS} --input --runs --synthetic",
    "profile": f"{MODEL_FLAGS} --input --runs --html --trace",
    "verify": f"{MODEL_FLAGS} --input --output",
    "inspect": f"{MODEL_FLAGS} --plan --dot --synthetic",
    "devices": f"{DEVICE_FLAGS} --json",
    "execute-network": """-m --model-path -c --compute -d --input-tensor-data -w --write-outputs-to-file -I --iterations
        --number-of-threads --enable-fast-math --fp16-turbo-mode --shape --json""",
}

NUMBER, NOTHING = (int, float), type(None)
SPEC = {"name": str, "dtype": str, "shape": list, "axis_names": [str], "quantization": NOTHING}
OUTPUTS = [{"name": str, "dtype": str, "shape": [int], "values": [NUMBER]}]
WORKLOAD = dict.fromkeys(["op", "node", "backend", "method"], str)
WORKLOAD |= {"inputs": [[int]], "outputs": [[int]], "multiply_adds": int}
PLAN = {"workloads": [WORKLOAD | {"note": str}], "passes": [{"name": str, "enabled": bool, "changes": list}]}
PLAN |= {"arena_bytes": int, "arena_floor_bytes": int, "weight_bytes": int, "cut_at": str}
DEVICES = [dict.fromkeys(["backend", "id", "kind", "name"], str) | {"chosen": bool, "details": dict}]
FIELDS = {
    "run MODEL --input ARRAY": {"outputs": OUTPUTS},
    "bench MODEL --runs 1": dict.fromkeys(
        ["load_ms", "backend_start_ms", "planning_ms", "first_run_ms", "median_ms", "p90_ms"], NUMBER
    )
    | {"runs": int, "peak_memory_bytes": int, "threads": int, "instruction_set": str}
    | {"shapes": {"image": [int]}, "synthetic": NOTHING},
    "profile MODEL --runs 1": {
        "ms": NUMBER,
        "workloads": [WORKLOAD | {"ms": NUMBER, "floor_ms": NUMBER, "bytes": int}],
    },
    "verify MODEL": {"agrees": bool, "workloads": int, "largest_error": NUMBER, "fault": NOTHING},
    "inspect MODEL --plan": PLAN
    | {"format": str, "properties": dict, "metadata": dict, "signatures": list, "unsupported": list}
    | {"inputs": [SPEC], "optional_inputs": list, "outputs": [SPEC]}
    | {"operators": [{"name": str, "count": int, "supported": bool}]},
    "devices": {"devices": DEVICES, "unavailable": list},
    "execute-network -m MODEL": {"outputs": OUTPUTS, "inference_ms": [NUMBER]},
}

NAMES = {
    tercel: """DeviceError Error FileError InvalidArgumentError InvalidModelError MemoryLimitError TimeLimitError
        UnsupportedError Model OperatorUse Session TensorSpec cpu_instruction_set devices mutator_names""",
    tercel.Model: "format inputs optional_inputs outputs signatures signature has_state operators metadata properties",
    tercel.Session: "model threads run run_into signature reset_state prepare plan",
    tercel.TensorSpec: "name dtype shape axis_names quantization",
    tercel.Quantization: "scales zero_points axis",
    tercel.OperatorUse: "name count supported",
    tercel.litert: "Interpreter OpResolverType install load_delegate",
    tercel.onnxruntime: """ExecutionMode ExecutionOrder GraphOptimizationLevel InferenceSession RunOptions
        SessionOptions __version__ capi get_available_providers install""",
}
OPTIONS = """backend threads strict memory_limit time_limit_ms plan_cache_size disabled_mutators methods float_io
    compact_weights precision synthetic_type device opencl_library cache_dir tune"""


def assert_has_form(value, form, place="the result"):
    """A form is a type, a dict of the fields that must be there, or a list of the form of each of some items."""
    if isinstance(form, dict):
        for name, field in form.items():
            assert name in value, f"{place} has no {name}"
            assert_has_form(value[name], field, name)
    elif isinstance(form, list):
        assert isinstance(value, list) and value, place
        for item in value:
            assert_has_form(item, form[0], place)
    else:
        assert isinstance(value, form), place


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_keeps_its_flags(cli, command):
    declarations = " ".join(re.findall(r"^  (-\S+)", cli(command, "--help").stdout, re.MULTILINE))
    assert set(FLAGS[command].split()) <= set(re.findall(r"[\w-]+", declarations))


@pytest.mark.parametrize("command", FIELDS)
def test_a_command_keeps_its_json_fields(cli, digits, command):
    files = {"MODEL": digits / "digits.onnx", "ARRAY": digits / "sample.npy"}
    assert_has_form(cli.json(*(files.get(word, word) for word in command.split())), FIELDS[command])


@pytest.mark.parametrize("owner", NAMES, ids=lambda owner: owner.__name__)
def test_python_keeps_its_names(owner):
    assert set(NAMES[owner].split()) <= set(dir(owner))


def test_python_keeps_its_keywords_and_fields(digits):
    model = tercel.Model(source=digits / "digits.onnx")
    session = tercel.Session(model=model, **dict.fromkeys(OPTIONS.split()))
    inputs = {"image": np.load(digits / "sample.npy")}
    shapes = {"image": inputs["image"].shape}
    session.prepare(shapes=shapes)
    session.run_into(inputs=inputs, outputs=session.run(inputs=inputs, outputs=["probabilities"]))
    assert_has_form(session.plan(shapes=shapes), PLAN)
    assert_has_form(tercel.devices(device=None, opencl_library=None), {"devices": DEVICES, "unavailable": dict})


def test_the_stubs_declare_every_name():
    stubs = ast.parse(Path(tercel.__file__).with_name("_core.pyi").read_text())
    declared = {node.name for node in ast.walk(stubs) if isinstance(node, ast.FunctionDef)}
    assert {name for owner in NAMES if isinstance(owner, type) for name in NAMES[owner].split()} <= declared
