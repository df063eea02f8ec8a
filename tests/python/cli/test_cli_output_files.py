"""A command writes all of its files or none, each in the format that its name says."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from small_models import assert_same, difference_and_sum, identity, sample
from test_cli_photos import PIXELS, save_model

PROFILE = ("profile", "arrays.onnx", "--input", "IN.NPY", "--runs", 1, "--threads", 1)


@pytest.fixture(autouse=True)
def sound_files(cli):
    Path("arrays.onnx").write_bytes(identity())
    with Path("IN.NPY").open("wb") as file:
        np.save(file, sample("float32"))
    save_model((1, 3, 4, 3), gives=np.float32([[0.4, 0.6]]))
    Path("photos").mkdir()
    for name in ("a.png", "b.png"):
        Image.fromarray(PIXELS).save(f"photos/{name}")


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.mark.parametrize("name", ["OUT.NPY", "out.Npy", ".npy"])
def test_an_extension_counts_in_any_case(cli, name):
    cli("run", "arrays.onnx", "--input", "IN.NPY", "--output", name)
    assert Path(name).read_bytes().startswith(b"\x93NUMPY")
    assert_same(np.load(name), sample("float32"))


@pytest.mark.parametrize(
    "arguments",
    [
        (*PROFILE, "--trace", "first", "--html", "gone/second"),
        ("run", "model.onnx", "--input", "photos/a.png", "--draw", "first", "--output", "gone/second"),
        ("execute-network", "-m", "two.onnx", "--shape", "a=1x2", "-d", "two,two", "-w", "first,gone/second"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_second_file_that_fails_leaves_the_first_as_it_was(cli, arguments):
    Path("two.onnx").write_bytes(difference_and_sum())
    Path("two").write_text("1 2")
    Path("first").write_text("earlier")
    before = names_in(".")
    result = cli.start(*arguments)
    assert (result.returncode, result.stdout, "gone/second" in result.stderr) == (1, "", True)
    assert (names_in("."), Path("first").read_bytes()) == (before, b"earlier")


def test_two_outputs_cannot_share_a_file(cli):
    cli.refuses(*PROFILE, "--trace", "out", "--html", "./out", saying=["out: ", "two outputs"])


def test_results_that_cannot_be_printed_leave_no_file(cli):
    with Path("/dev/full").open("w") as full:
        cli.refuses(*PROFILE, "--trace", "trace.json", saying=["standard output"], stdout=full)


def test_a_reader_that_leaves_early_does_not_cost_the_files(cli):
    Path("drawn.png").write_text("earlier")
    before = names_in(".")
    reader, writer = os.pipe()
    os.close(reader)
    result = cli.start("run", "model.onnx", "--input", "photos/a.png", "--draw", "drawn.png", stdout=writer)
    os.close(writer)
    assert (result.returncode, names_in("."), Image.open("drawn.png").size) == (-signal.SIGPIPE, before, (4, 3))


def test_an_interrupted_command_leaves_no_file(cli):
    os.mkfifo("slow.png")
    before = names_in(".")
    command = [cli.binary, "run", "model.onnx", "--input", "photos", "--input", "slow.png", "--draw", "new/drawn"]
    # The pipe opens once the folder's photos are done.
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process, Path("slow.png").open("wb"):
        assert len(names_in("new/drawn")) == 2
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert names_in(".") == before


def test_a_folder_of_pictures_is_written_whole_or_not_at_all(cli):
    Path("drawn/b.png.png").mkdir(parents=True)
    assert cli.start("run", "model.onnx", "--input", "photos", "--draw", "drawn").returncode == 1
    assert names_in("drawn") == ["b.png.png"]


def test_photos_of_one_name_each_get_a_picture(cli):
    Image.fromarray(PIXELS).save("a.png")
    cli("run", "model.onnx", "--input", "photos", "--input", "a.png", "--draw", "drawn")
    assert names_in("drawn") == ["a.png.2.png", "a.png.png", "b.png.png"]


def test_a_picture_is_not_written_under_the_name_of_another_format(cli):
    cli.refuses("run", "model.onnx", "--input", "photos/a.png", "--draw", "out.JPG", saying=["out.JPG", ".png"])


@pytest.mark.parametrize("flags", [("--draw", "out.png"), ("--mean", 1), ("--std", 2), ("--imagenet",), ("--bgr",)])
def test_flags_for_photos_are_refused_with_arrays(cli, flags):
    cli.refuses("run", "arrays.onnx", "--input", "IN.NPY", *flags, saying=[flags[0], "photos"])
