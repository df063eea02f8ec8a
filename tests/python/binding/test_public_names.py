"""Each public name of both peers' Python APIs is present, and those that only raise are listed in the manual."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

import tercel
import tercel.litert
import tercel.onnxruntime

MANUAL = Path(__file__).resolve().parents[3] / "docs/drop-ins.md"
STAND_INS = {"onnxruntime": tercel.onnxruntime} | {
    f"ai_edge_litert.{name}": tercel.litert for name in tercel.litert._PACKAGES["ai_edge_litert"][1].split()
}


def public_names(module):
    """Without the modules, and what it has imported from other packages."""
    package = module.__name__.partition(".")[0]
    return [
        name
        for name, value in vars(module).items()
        if not name.startswith("_")
        and not inspect.ismodule(value)
        and getattr(value, "__module__", package).startswith(package)
    ]


def members(kind):
    return [name for name in dir(kind) if not name.startswith("_")] if inspect.isclass(kind) else []


def has_member(kind, name):
    return any(name in vars(base) or name in getattr(base, "__annotations__", {}) for base in kind.__mro__)


def only_raises(value):
    return (inspect.getdoc(getattr(value, "fget", value)) or "").startswith("Not supported")


def survey():
    missing, raising = set(), {}
    for module, own in STAND_INS.items():
        peer = importlib.import_module(module)
        for name in public_names(peer):
            if not hasattr(own, name):
                missing.add(name)
            elif only_raises(kind := getattr(own, name)):
                raising[name] = kind
            else:
                for member in members(getattr(peer, name)):
                    if not has_member(kind, member):
                        missing.add(f"{name}.{member}")
                    elif only_raises(value := getattr(kind, member, None)):
                        raising[member] = getattr(value, "fget", value)
    return missing, raising


MISSING, RAISING = survey()


def test_no_public_name_is_missing():
    assert sorted(MISSING) == []


def test_the_manual_lists_exactly_the_names_that_raise():
    section = MANUAL.read_text().partition("## Names that raise")[2].partition("\n## ")[0]
    rows = [line.split("|")[2] for line in section.splitlines() if line.startswith("|")]
    assert sorted(re.findall(r"`(\w+)`", " ".join(rows))) == sorted(RAISING)


@pytest.mark.parametrize("name", RAISING)
def test_such_a_name_says_why(name):
    with pytest.raises(tercel.UnsupportedError, match=f"{name} is not supported: .+"):
        RAISING[name]()
