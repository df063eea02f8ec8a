"""Whatever a node has, its importer reads, or the model is refused by name when it is loaded."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, helper, numpy_helper
from onnx_writer import OneNode, assert_same, floats, graph_model, ints, parse, run, session_of
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

import tercel

IMPORTERS = Path(__file__).resolve().parents[3] / "src/formats/onnx"
NEWEST_OPSET = 29
MICROSOFT = "com.microsoft"

VALUES = {
    "INT": 1,
    "FLOAT": 1.0,
    "STRING": "novel",
    "INTS": [1],
    "FLOATS": [1.0],
    "STRINGS": ["novel"],
    "TENSOR": numpy_helper.from_array(floats(1)),
    "GRAPH": helper.make_graph([], "empty", [], []),
    "TYPE_PROTO": helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [1]),
}

# All that the definitions of supported operators have, and Tercel lacks.
REFUSED = {
    "BatchNormalization": {"output 3", "output 4"},
    "SimplifiedLayerNormalization": {"output 1"},
    f"{MICROSOFT}.Attention": {"input 6"},
    f"{MICROSOFT}.GroupQueryAttention": {*(f"input {index}" for index in range(12, 17)), "output 3"},
    f"{MICROSOFT}.MatMulNBits": {"g_idx input 4"},
    f"{MICROSOFT}.MultiHeadAttention": {"input 8", "input 9", "output 3"},
}


def refusals(model):
    return [use.name for use in tercel.Model(model.SerializeToString()).operators if not use.supported]


def full_name(schema):
    return f"{schema.domain}.{schema.name}".lstrip(".")


def model_of(schema, inputs=0, outputs=1, attributes=()):
    """It loads, though it could not run."""
    node = helper.make_node(schema.name, ["x"] * inputs, [f"y{i}" for i in range(outputs)], domain=schema.domain)
    node.attribute.extend(attributes)
    return graph_model([node], {"x": floats(1)}, node.output, opset=max(schema.since_version, 7))


def supported_schemas():
    """Every version that applies from opset 7 on."""
    versions = defaultdict(list)
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        if not schema.domain and schema.name != "Constant":
            versions[schema.name] = [*(versions[schema.name] if schema.since_version > 7 else []), schema]
    schemas = [schema for each in versions.values() for schema in each]
    schemas += [s for s in get_all_operator_schema() if s.domain == MICROSOFT or s.name.startswith("SimplifiedLayer")]
    return [schema for schema in schemas if full_name(schema) not in refusals(model_of(schema))]


def with_default(name, definition):
    """ONNX Runtime's schemas hold their defaults as bytes."""
    attribute = AttributeProto()
    if isinstance(definition, onnx.defs.OpSchema.Attribute):
        attribute.CopyFrom(definition.default_value)
    else:
        attribute.ParseFromString(definition._default_value)
    return attribute if attribute.type else helper.make_attribute(name, VALUES[definition.type.name])


SCHEMAS = supported_schemas()
every_schema = pytest.mark.parametrize("schema", SCHEMAS, ids=lambda s: f"{full_name(s)}-{s.since_version}")


def test_the_newest_opset_and_ir_version_of_the_onnx_package_have_been_reviewed():
    assert len(SCHEMAS) > 500
    assert onnx.defs.onnx_opset_version() == NEWEST_OPSET
    model = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }", NEWEST_OPSET)
    model.ir_version = onnx.IR_VERSION
    assert not refusals(model)
    model.ir_version += 1
    model.opset_import[0].version += 1
    assert refusals(model) == ["IR version 15 (the newest supported is 14)", "opset 30 (the newest supported is 29)"]


@every_schema
def test_all_that_a_definition_has_is_accepted_or_known_to_be_refused(schema):
    attributes = [with_default(name, definition) for name, definition in schema.attributes.items()]
    found = refusals(model_of(schema, min(schema.max_input, 20), min(schema.max_output, 20), attributes))
    # Without a default, a value was made up, and may not be a mode that exists or is supported.
    made_up = [a.name for a in attributes if helper.get_attribute_value(a) in (b"novel", [b"novel"], 1)]
    defaults = {name for name, a in schema.attributes.items() if a._default_value}
    found = [name for name in found if not any(f"'{a}'" in name and "but must" in name for a in {*made_up} - defaults)]
    parts = {name.removeprefix(f"{full_name(schema)} ").split(" (")[0] for name in found}
    assert parts <= REFUSED.get(full_name(schema), set())


@every_schema
def test_all_that_no_definition_has_is_refused_by_name(schema):
    versions = [other for other in SCHEMAS if full_name(other) == full_name(schema)]
    inputs, outputs = (max(getattr(other, limit) for other in versions) for limit in ("max_input", "max_output"))
    attributes = [helper.make_attribute("novelty", 0)]
    found = "\n".join(refusals(model_of(schema, min(inputs + 1, 20), min(outputs + 1, 20), attributes)))
    assert f"{full_name(schema)} attribute 'novelty'" in found
    assert inputs >= 20 or f"{full_name(schema)} input {inputs} ('x'" in found
    assert outputs >= 20 or f"{full_name(schema)} output {outputs} ('y{outputs}'" in found


def inert_attributes():
    table = (IMPORTERS / "signature.cpp").read_text().split("kInertAttributes[] = {")[1].split("};")[0]
    return {(op, name) for op, names in re.findall(r'\{"(\w*)",\s*"([\w ]+)"\}', table) for name in names.split()}


INERT = inert_attributes()
FREE_TEXTS = {
    "equation",
    "locale",
    "pool_strings",
    "stopwords",
    "delimiter",
    "pattern",
    "pad_value",
    "separators",
    "tokenexp",
}
SOURCE = "".join(path.read_text() for path in (IMPORTERS / "operators").iterdir())


@every_schema
def test_an_attribute_is_read_or_inert_and_has_one_type_and_known_modes(schema):
    for name, definition in schema.attributes.items():
        if {("", name), (schema.name, name)} & INERT:
            continue
        is_pinned = re.search(rf'{name}:\w+=\w+[ "]', SOURCE)  # Only its default is accepted.
        assert f'"{name}"' in SOURCE or is_pinned, f"no importer reads {name}"
        kind = definition.type.name
        wrong = helper.make_attribute(name, VALUES["INT" if kind != "INT" else "FLOAT"])
        [refusal] = refusals(model_of(schema, attributes=[wrong]))
        assert re.search(f"attribute '{name}' .* wrong type", refusal)
        if kind in ("STRING", "STRINGS") and name not in FREE_TEXTS:
            [refusal] = refusals(model_of(schema, attributes=[helper.make_attribute(name, VALUES[kind])]))
            assert re.search(f"attribute '{name}' .* is 'novel', but must be", refusal)


def test_every_cause_is_named_at_once_even_where_no_run_would_reach_it(cli):
    model = parse("""g (float[2] x) => (float[2] y) <bool c = {1}> {
            dead = Relu<leak = 0.1>(x)
            k = Constant<value_int = 1, unit = "m">()
            y = If(c) <
                then_branch = a () => (float[2] p) { p = local.F<gain = 2.0, bias = 1.0>(x, x) },
                else_branch = b () => (float[2] q) { q = Mod<fmod = 2>(x, x, x) }>
        }
        <domain: "local", opset_import: ["" : 99, "com.microsoft" : 2]>
        F <gain> (x) => (y) { t = Softmax<axis: float = @gain>(x) y = com.microsoft.Gelu(t) }""")
    causes = [
        "Constant attribute 'unit' (at node 'k')",
        "Mod attribute 'fmod' (at node 'q' it is 2, but must be one of 0, 1)",
        "Mod input 2 ('x' at node 'q')",
        "Relu attribute 'leak' (at node 'dead')",
        "Softmax attribute 'axis' (at node 't' it is of the wrong type; it must be an integer)",
        "local.F attribute 'bias' (at node 'p')",
        "local.F input 1 ('x' at node 'p')",
        "opset 2 of com.microsoft (the newest supported is 1)",
        "opset 99 (the newest supported is 29)",
    ]
    assert refusals(model) == causes
    onnx.save(model, "model.onnx")
    cli.refuses("bench", "model.onnx", saying=causes)
    inspected = cli("inspect", "model.onnx").stdout
    assert [cause for cause in causes if cause not in inspected] == []


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (OneNode("Conv", 11, floats([[1]]), floats([[1]]), auto_pad="SAME"), "'SAME', but must be one of .*'VALID'"),
        (OneNode("Concat", 11, floats(1), axis=0.0), "'axis' .* must be an integer"),
        (OneNode("Relu", 14, floats(1), outputs=2), r"Relu output 1 \('y1'"),
    ],
    ids=["mode", "type", "output"],
)
def test_a_session_is_refused_before_it_runs(case, message):
    with pytest.raises(tercel.UnsupportedError, match=message):
        session_of(case.model_and_feeds()[0])


def test_an_attribute_given_twice_is_refused():
    case = OneNode("LeakyRelu", 16, floats(-1), alpha=0.1)
    case.node.attribute.append(helper.make_attribute("alpha", 0.2))
    with pytest.raises(tercel.UnsupportedError, match=r"'alpha'.* given twice"):
        case.run()


def test_a_reference_outside_a_function_is_refused():
    model = parse("g (float[2] x) => (float[2] y) { y = LeakyRelu<alpha: float = @slope>(x) }")
    with pytest.raises(tercel.UnsupportedError, match=r"'alpha'.* outside any function"):
        session_of(model)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (OneNode("Clip", 13, floats(1), min=2.0), "Clip attribute 'min'"),
        (OneNode("Clip", 10, floats(1), np.float32(2)), "Clip input 1"),
        (OneNode("Resize", 10, floats(1), floats(2), nearest_mode="ceil"), "Resize attribute 'nearest_mode'"),
        (OneNode("MeanVarianceNormalization", 9, floats(1), across_channels=1), "attribute 'across_channels'"),
        (OneNode("ReduceSum", 13, floats([1]), ints(0), axes=[1]), "'axes' and input 'x1'"),
        (OneNode("Pad", 13, floats(1), ints(1, 1), np.float32(2), value=3.0), "'value' and input 'x2'"),
        (OneNode("Split", 18, floats(1, 2, 3), num_outputs=3, outputs=2), "'num_outputs' is 3"),
        (OneNode("ReverseSequence", 10, floats([1]), ints(1), batch_axis=0), "batch_axis and time_axis"),
    ],
    ids=lambda value: str(value) if isinstance(value, OneNode) else "",
)
def test_a_parameter_that_would_be_passed_over_is_refused(case, message):
    with pytest.raises(tercel.Error, match=message):
        case.run()


def test_what_cannot_change_a_result_is_accepted():
    model = parse("""g (float[2] x) => (float[2] y) { t, unread = Neg<__note = "kept">(x, "") y = local.F<k = 1>(t) }
        <domain: "local", opset_import: ["" : 21]> F <k> (x) => (y) { y = Cast<to = 1, saturate = 0>(x) }""")
    model.opset_import.append(helper.make_opsetid(MICROSOFT, 1000))
    assert_same(run(model, {"x": floats(1, 2)}), [floats(-1, -2)])
