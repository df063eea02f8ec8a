"""The command reads every plain array that NumPy writes, and writes files that NumPy reads."""

import io
import os
import stat
import zipfile
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper
from small_models import PLAIN_TYPES, assert_same, difference_and_sum, identity, sample, serialize, spec


def echo(cli, argument, dtype="float32"):
    Path("model.onnx").write_bytes(identity(dtype))
    cli("run", "model.onnx", "--input", argument, "--output", "out.npz")
    return np.load("out.npz")["y"]


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("dtype", PLAIN_TYPES)
def test_every_plain_type_comes_back_in_either_byte_order(cli, dtype, byte_order):
    np.savez("in.npz", x=sample(dtype).astype(np.dtype(dtype).newbyteorder(byte_order)))
    assert_same(echo(cli, "in.npz", dtype), sample(dtype))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1,), (5, 3), (2, 3, 1, 4, 5), (700, 900)])
def test_every_shape_comes_back_in_either_axis_order(cli, shape, order, save):
    save("in.npz", x=np.array(sample("float32", shape), order=order))
    assert_same(echo(cli, "in.npz"), sample("float32", shape))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_format_version_is_read(cli, version):
    with Path("in.npy").open("wb") as file:
        np.lib.format.write_array(file, sample("float32"), version)
    assert_same(echo(cli, "x=in.npy"), sample("float32"))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_with_zip64_sizes_and_offsets_is_read(cli, monkeypatch, save):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 16)
    save("in.npz", a=np.float32([[1]]), b=np.float32([[10]]))
    assert b"PK\x06\x06" in Path("in.npz").read_bytes()
    Path("model.onnx").write_bytes(difference_and_sum())
    cli("run", "model.onnx", "--input", "in.npz", "--output", "out.npz")
    assert np.load("out.npz")["z"].item() == 9


def test_equal_outputs_give_equal_archives_in_any_time_zone(cli):
    Path("model.onnx").write_bytes(identity())
    np.save("in.npy", sample("float32"))
    for name, zone in (("west.npz", "WEST+11"), ("east.npz", "EAST-13")):
        cli.start("run", "model.onnx", "--input", "in.npy", "--output", name, env=os.environ | {"TZ": zone})
    assert Path("west.npz").read_bytes() == Path("east.npz").read_bytes()
    assert zipfile.ZipFile("east.npz").getinfo("y.npy").date_time == (1980, 1, 1, 0, 0, 0)


def test_an_archive_that_the_command_wrote_is_read(cli):
    np.save("in.npy", sample("float32"))
    Path("first.onnx").write_bytes(identity(result="x", source="w"))
    cli("run", "first.onnx", "--input", "in.npy", "--output", "in.npz")
    assert_same(echo(cli, "in.npz"), sample("float32"))


def test_an_archive_can_come_from_a_pipe(cli):
    reader, writer = os.pipe()
    with os.fdopen(writer, "wb") as pipe:
        np.savez(pipe, x=sample("float32"))
    Path("model.onnx").write_bytes(identity())
    cli.start("run", "model.onnx", "--input", "/dev/stdin", "--output", "out.npy", stdin=reader)
    os.close(reader)
    assert_same(np.load("out.npy"), sample("float32"))


@pytest.mark.parametrize("given", ["float16", "float64", "longdouble"])
def test_any_float_type_is_converted_for_a_float_input(cli, given):
    np.save("in.npy", np.asfortranarray(sample(given)))
    assert_same(echo(cli, "in.npy"), sample("float32"))


def test_integers_that_fit_are_converted(cli):
    np.save("in.npy", np.array([0, 255], "int64"))
    assert_same(echo(cli, "in.npy", "uint8"), np.array([0, 255], "uint8"))


@pytest.mark.parametrize("name", ["scope/input:0", "/a=b", "图像 é", "e\u0301", "a\\b", "x.npy", "a,b", "[x]"])
@pytest.mark.parametrize("form", ["npz", "npy"])
def test_names_may_hold_any_character(cli, name, form):
    Path("模型 é.onnx").write_bytes(identity(source=name, result=name + "/out"))
    np.savez("in.npz", **{name: sample("float32")})
    np.save("lr=1.npy", sample("float32"))
    cli("run", "模型 é.onnx", "--input", "in.npz" if form == "npz" else f"{name}=lr=1.npy", "--output", "out.npz")
    assert_same(np.load("out.npz")[name + "/out"], sample("float32"))


def test_inputs_come_from_several_files_and_outputs_keep_file_order(cli):
    Path("model.onnx").write_bytes(difference_and_sum())
    np.savez("a.npz", a=np.float32([[1, 2]]))
    np.save("b.npy", np.float32([[10, 20]]))
    result = cli("run", "--input", "a.npz", "--input", "b=b.npy", "model.onnx", "--output", "out.npz")
    assert [(name, array.tolist()) for name, array in np.load("out.npz").items()] == [
        ("z", [[9, 18]]),
        ("y", [[11, 22]]),
    ]
    assert result.stdout == result.stderr == ""


def test_a_bfloat16_output_is_written_as_float32(cli):
    cast = helper.make_node("Cast", ["x"], ["y"], to=TensorProto.BFLOAT16)
    result = helper.make_tensor_value_info("y", TensorProto.BFLOAT16, [2])
    Path("model.onnx").write_bytes(serialize([cast], [spec("x", [2])], [result]))
    np.save("in.npy", np.float32([1.5, 257]))
    cli("run", "model.onnx", "--input", "in.npy", "--output", "out.npz")
    assert_same(np.load("out.npz")["y"], np.float32([1.5, 256]))


def test_an_output_replaces_the_file_behind_a_link_and_keeps_its_permissions(cli):
    Path("real.npz").write_text("old")
    Path("real.npz").chmod(0o640)
    Path("out.npz").symlink_to("real.npz")
    np.save("in.npy", sample("float32"))
    assert_same(echo(cli, "in.npy"), sample("float32"))
    assert Path("out.npz").is_symlink()
    assert stat.S_IMODE(Path("real.npz").stat().st_mode) == 0o640


def test_an_output_that_is_a_named_pipe_is_written_to_and_not_replaced(cli):
    Path("model.onnx").write_bytes(identity())
    np.save("in.npy", sample("float32"))
    os.mkfifo("out.npy")
    reader = os.open("out.npy", os.O_RDONLY | os.O_NONBLOCK)
    cli("run", "model.onnx", "--input", "in.npy", "--output", "out.npy")
    assert_same(np.load(io.BytesIO(os.read(reader, 4096))), sample("float32"))
    os.close(reader)
