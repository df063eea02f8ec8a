"""The fields of SessionOptions, the stubs and the manual agree with the table in tercel/detail/option_table.h.

The table's rows are read through each front end, which lists them in its help or when it refuses an unknown name.
"""

import ast
import ctypes
import re
from pathlib import Path

import pytest
from test_docs import ROOT

import tercel


def listed_in(refusal):
    return set(refusal.partition("the options are ")[2].split(", "))


def keywords_of(function, *arguments):
    with pytest.raises(TypeError) as refusal:
        function(*arguments, no_such_option=1)
    return listed_in(str(refusal.value))


def documented(page, table_header):
    """The names in the first column of a table."""
    table = (ROOT / "docs" / page).read_text().partition(table_header)[2].partition("\n\n")[0]
    return set(re.findall(r"`([\w.-]+)", " ".join(re.findall(r"^\|([^|]*)", table, re.MULTILINE))))


def fields_of(header, struct):
    [body] = re.findall(rf"^struct {struct} {{(.*?)^}};", (ROOT / "include/tercel" / header).read_text(), re.M | re.S)
    return set(re.findall(r"^  \w.* (\w+) = (?!default)", body, re.MULTILINE))


@pytest.fixture(scope="module")
def c_keys(binary):
    library = ctypes.CDLL(binary.parents[1] / "lib/libtercel.so")
    library.tercel_last_error.restype = ctypes.c_char_p
    options = ctypes.c_void_p()
    library.tercel_options_create(ctypes.byref(options))
    library.tercel_options_set(options, b"no_such_option", b"1")
    library.tercel_options_free(options)
    return listed_in(library.tercel_last_error().decode())


def test_every_field_that_text_can_set_has_a_row(c_keys):
    objects = {"log", "device", "custom_backends", "custom_mutators"}
    device = {f"device.{field}" for field in fields_of("devices.h", "DeviceOptions")}
    assert c_keys == (fields_of("session.h", "SessionOptions") - objects) | device


def test_the_manual_lists_every_key_in_c(c_keys):
    assert documented("cpp.md", "| Keys | Value |") == c_keys


def test_the_manual_lists_every_keyword():
    assert documented("python.md", "| Option | Default | |") == keywords_of(tercel.Session, b"")


def test_the_manual_lists_every_flag(cli):
    session_help = cli("bench", "--help").stdout.partition("\nSession:\n")[2]
    flags = set(re.findall(r"^ +(--[\w-]+)", session_help, re.MULTILINE))
    assert len(flags) == len(keywords_of(tercel.Session, b""))
    assert documented("cli.md", "## Session flags\n\n") == flags | {"--signature"}


def test_the_stubs_declare_every_keyword():
    stubs = ast.parse(Path(tercel.__file__).with_name("_core.pyi").read_text())
    declared = {
        node.name: {keyword.arg for keyword in node.args.kwonlyargs}
        for node in ast.walk(stubs)
        if isinstance(node, ast.FunctionDef) and node.args.kwonlyargs
    }
    assert declared == {"__init__": keywords_of(tercel.Session, b""), "devices": keywords_of(tercel.devices)}
