"""schema.fbs and the operators' versions, beside those of the installed LiteRT."""

import inspect
import re
from pathlib import Path

import pytest
from test_tflite_builtins import add_bare, supported_builtins
from tflite_writer import Graph, floats, litert, schema

import tercel

FOLDER = Path(__file__).resolve().parents[3] / "src/formats/tflite"
TEXT = re.sub(r"//.*", "", (FOLDER / "schema.fbs").read_text())
ENUMS = {
    name: (base or "union", re.findall(r"\w+", body))
    for name, base, body in re.findall(r"(?:enum|union) (\w+)(?: : (\w+))? \{(.*?)\}", TEXT, re.S)
}
TABLES = {
    name: re.findall(r"(\w+): (\S+?)(?: = (\S+?))?( \(deprecated\))?;", body)
    for name, body in re.findall(r"table (\w+) \{(.*?)\}", TEXT, re.S)
}
SCALARS = {"bool": "Bool", "byte": "Int8", "int": "Int32", "uint": "Uint32", "float": "Float32"}
SCALARS |= {"long": "Int64", "ulong": "Uint64"}
OFFSET = "UOffsetTRelative"

# LiteRT has dropped these, and keeps their numbers unused.
RETIRED = {"ResizeBilinearOptions": {0, 1}, "SignatureDef": {3}}
UNSUPPORTED = r"""(ConcatEmbeddings|LSHProjection|Call|SkipGram)Options|(Custom|MultiAxis)Quantization
    |VariantSubType|ExternalBuffer(Group)?|Stablehlo(?!Gather|Scatter|Pad|ReduceWindow|Rng|Case|Shift)\w+"""


def our_fields(name):
    """Each field's name, storage and default, by number."""
    fields = []
    for field, kind, default, _ in TABLES[name]:
        base, members = ENUMS.get(kind, (kind, []))
        if base == "union":
            fields.append((f"{field}_type", "Uint8", 0))
        value = members.index(default) if default in members else 1 if default == "true" else int(default or 0)
        fields.append((field, SCALARS.get(base, OFFSET), value))
    return {number: (field.replace("_", ""), *rest) for number, (field, *rest) in enumerate(fields)}


def their_fields(name):
    fields = {}
    for key, function in vars(schema).items():
        if key.startswith(f"{name}Add") and inspect.isfunction(function):
            storage, number, default = re.search(
                r"Prepend(\w+)Slot\((\d+), .*, (\S+)\)", inspect.getsource(function)
            ).groups()
            fields[int(number)] = (key.removeprefix(f"{name}Add").lower(), storage, float(default))
    return fields


def test_every_table_has_the_fields_of_literts():
    assert set(TABLES) == {name for name, kind in vars(schema).items() if hasattr(kind, "GetRootAs")}
    for name in TABLES:
        ours = {number: field for number, field in our_fields(name).items() if number not in RETIRED.get(name, ())}
        assert ours == ({} if re.fullmatch(UNSUPPORTED, name, re.VERBOSE) else their_fields(name)), name


@pytest.mark.parametrize("name", ENUMS)
def test_an_enum_has_the_values_of_literts(name):
    base, members = ENUMS[name]
    ours = {member: value for value, member in enumerate(["NONE", *members] if base == "union" else members)}
    assert ours == {member: value for member, value in vars(getattr(schema, name)).items() if member[0] != "_"}


def test_a_field_that_is_not_marked_as_unread_is_read():
    sources = "".join(path.read_text() for path in [*FOLDER.rglob("*.cpp"), *FOLDER.rglob("*.h")])
    fields = {field for fields in TABLES.values() for field, _, _, unread in fields if not unread}
    assert {field for field in fields if not re.search(rf"(\.|->){field}(_as\w*|_type)?(<\w+>)?\(\)", sources)} == set()


def of_version(name, version):
    graph = add_bare(Graph(), [name])
    graph.returns(graph.input(floats(1)))
    graph.model.operatorCodes[0].version = version
    return graph


def litert_has(name, version):
    graph = of_version(name, version)
    graph.table.operators = []  # It looks up every operator code, used or not.
    try:
        kernels = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        litert.Interpreter(model_content=graph.to_bytes(), experimental_op_resolver_type=kernels)
    except ValueError:
        return False
    return True


def test_the_newest_version_of_each_operator_is_literts():
    for name in supported_builtins():
        newest = 1
        while litert_has(name, newest + 1):
            newest += 1
        [known], [newer] = (tercel.Model(of_version(name, v).to_bytes()).operators for v in (newest, newest + 1))
        assert known.supported, name
        assert newer.name == f"{name} (version {newest + 1}, but the newest known is {newest})"
        assert not newer.supported
