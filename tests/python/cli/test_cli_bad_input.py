"""Each mistake gives one message that says what and where, a failing exit status, and no output file."""

import re
import resource
import zipfile
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from small_models import convolutions, difference_and_sum, identity, sample, serialize, spec, unknown_operators

RUN = ("run", "model.onnx", "--output", "out.npz")
PLAN = ("inspect", "model.onnx", "--plan")
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
HTML_PAGE = b"\n<!DOCTYPE html>\n<html><body>Not Found</body></html>\n"


@pytest.fixture(autouse=True)
def sound_files(cli):
    Path("model.onnx").write_bytes(convolutions())
    np.savez("in.npz", image=np.ones((1, 3, 8, 8), "float32"))


@pytest.mark.parametrize("command", [(*RUN, "--input", "in.npz"), ("bench", "model.onnx"), ("inspect", "model.onnx")])
@pytest.mark.parametrize(
    ("contents", "saying"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (convolutions()[:2000], "truncated"),
        (LFS_POINTER, "git lfs pull"),
        (HTML_PAGE, "HTML"),
        (b"\x14\0\0\0ORTM" + bytes(100), "ONNX Runtime's own format"),
        (b"\0\0PK\3\4" + bytes(100), "zip archive"),
        (b"GIF89a" + bytes(100), "neither an ONNX nor a TFLite model"),
    ],
    ids=["missing", "empty", "truncated", "lfs", "html", "ort", "task", "picture"],
)
def test_a_file_that_is_not_a_model_is_named_and_described(cli, command, contents, saying):
    Path("model.onnx").unlink()
    if contents is not None:
        Path("model.onnx").write_bytes(contents)
    cli.refuses(*command, saying=["model.onnx", saying])


def test_a_truncated_tflite_file_is_refused(cli, models):
    Path("cut.tflite").write_bytes((models / "tflite/mlperf_resnet8_f32.tflite").read_bytes()[:100_000])
    cli.refuses("run", "cut.tflite", "--input", "in.npz", "--output", "out.npz", saying=["cut.tflite", "truncated"])


def test_a_folder_is_neither_a_model_nor_an_input_nor_an_output(cli):
    Path("folder").mkdir()
    cli.refuses("inspect", "folder", saying=["folder: "])
    cli.refuses(*RUN, "--input", "folder", saying=["folder: ", "no images"])
    cli.refuses("run", "model.onnx", "--input", "in.npz", "--output", "folder", saying=["folder: ", "directory"])


@pytest.mark.parametrize("command", [RUN, ("bench", "model.onnx"), PLAN])
def test_all_unsupported_operators_are_named_at_once(cli, command):
    Path("model.onnx").write_bytes(unknown_operators())
    cli.refuses(*command, saying=["model.onnx", "Frobnicate", "Twiddle"])


def test_missing_inputs_are_named_with_their_types_and_shapes(cli):
    Path("model.onnx").write_bytes(difference_and_sum())
    np.savez("none.npz")
    for inputs in [(), ("--input", "none.npz")]:
        cli.refuses(*RUN, *inputs, saying=["missing", "'a'", "'b'", "float32 [batch,length]"])


def test_an_unknown_input_is_named_beside_the_known_ones(cli):
    np.savez("in.npz", np.ones((1, 3, 8, 8), "float32"))
    cli.refuses(*RUN, "--input", "in.npz", saying=["'arr_0'", "'image'"])


@pytest.mark.parametrize("shape", [(1, 8, 8, 3), (3, 8, 8), ()])
def test_a_wrong_shape_is_shown_beside_the_right_one(cli, shape):
    np.savez("in.npz", image=np.ones(shape, "float32"))
    found = f"[{','.join(map(str, shape))}]"
    cli.refuses(*RUN, "--input", "in.npz", saying=["'image'", found, "[batch,3,height,width]"])


def test_a_shape_that_only_a_node_rules_out_names_the_node(cli):
    node = helper.make_node("MatMul", ["x", "w"], ["y"], name="project")
    model = serialize([node], [spec("x", ["n", "k"])], [spec("y", None)], {"w": np.ones((4, 2), "float32")})
    Path("model.onnx").write_bytes(model)
    np.savez("in.npz", x=np.ones((1, 5), "float32"))
    cli.refuses(*RUN, "--input", "in.npz", saying=["model.onnx", "'project'", "[1,5]", "4"])


@pytest.mark.parametrize(
    ("given", "taken"), [("uint8", "float32"), ("bool", "float32"), ("float32", "int64"), ("int8", "bool")]
)
def test_another_kind_of_number_is_refused(cli, given, taken):
    Path("model.onnx").write_bytes(identity(taken))
    np.savez("in.npz", x=np.ones(2, given))
    cli.refuses(*RUN, "--input", "in.npz", saying=["'x'", given, taken])


@pytest.mark.parametrize(("value", "taken"), [(256, "uint8"), (-1, "uint64"), (2**63, "int64")])
def test_an_integer_that_does_not_fit_is_shown(cli, value, taken):
    Path("model.onnx").write_bytes(identity(taken))
    np.savez("in.npz", x=np.array([value]))
    cli.refuses(*RUN, "--input", "in.npz", saying=["'x'", str(value), taken])


@pytest.mark.parametrize(
    ("array", "saying"),
    [
        (np.array([{}]), "Python objects"),
        (np.array([1j]), "complex"),
        (np.array(["2020-01-01"], "datetime64[D]"), "times"),
        (np.zeros(2, [("shape", "f4"), ("descr", "i4")]), "records"),
        (np.zeros((1,) * 11), "axes"),
    ],
)
def test_an_array_that_is_not_of_plain_numbers_is_described(cli, array, saying):
    np.savez("in.npz", image=array)
    cli.refuses(*RUN, "--input", "in.npz", saying=["in.npz", "'image'", saying])


@pytest.mark.parametrize(
    ("contents", "saying"), [(b"", "empty"), (LFS_POINTER, "git lfs pull"), (HTML_PAGE, "<!DOCTYPE html>")]
)
def test_a_file_that_is_not_from_numpy_is_described(cli, contents, saying):
    Path("in.npz").write_bytes(contents)
    cli.refuses(*RUN, "--input", "in.npz", saying=["in.npz", saying, "numpy.savez"])


@pytest.mark.parametrize("argument", ["gone.npy", "image=gone.npy"])
def test_a_missing_input_file_is_named(cli, argument):
    cli.refuses(*RUN, "--input", argument, saying=[": gone.npy", "No such file"])


def test_an_archive_of_other_files_is_refused(cli):
    with zipfile.ZipFile("in.npz", "w") as archive:
        archive.writestr("notes.txt", "These are not numbers.")
    cli.refuses(*RUN, "--input", "in.npz", saying=["in.npz", "'notes.txt'", "not a NumPy array"])


def test_an_archive_that_is_compressed_in_another_way_is_refused(cli):
    with zipfile.ZipFile("in.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("image.npy", b"")
    cli.refuses(*RUN, "--input", "in.npz", saying=["in.npz", "'image.npy'", "bzip", "numpy.savez_compressed"])


@pytest.mark.parametrize("name", ["in.npy", "in.npz"])
def test_an_input_file_cut_anywhere_is_refused(cli, name):
    np.save("in.npy", np.ones((1, 3, 8, 8), "float32"))
    whole = Path(name).read_bytes()
    for length in [*range(6, len(whole), 37), len(whole) - 8]:
        Path(name).write_bytes(whole[:length])
        cli.refuses(*RUN, "--input", name, saying=[name, "truncated"])


def test_a_header_that_promises_a_huge_array_allocates_nothing(cli):
    with Path("in.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (2**20, 2**20)})
    cli.refuses(*RUN, "--input", "in.npy", saying=["in.npy", "truncated", str(2**42)])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_archive_never_gives_other_values(cli, save):
    Path("model.onnx").write_bytes(identity())
    save("in.npz", x=sample("float32"))
    whole = Path("in.npz").read_bytes()
    refused = 0
    for position in range(0, len(whole), 3):
        Path("in.npz").write_bytes(whole[:position] + bytes([whole[position] ^ 0x11]) + whole[position + 1 :])
        result = cli.start(*RUN, "--input", "in.npz")
        if result.returncode == 0:
            assert np.array_equal(np.load("out.npz")["y"], sample("float32"))
        else:
            assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
            refused += 1
    assert refused > len(whole) // 6


def test_an_input_is_given_once_and_in_one_way(cli):
    cli.refuses(*RUN, "--input", "in.npz", "--input", "in.npz", saying=["'image'", "already given"])
    cli.refuses(*RUN, "--input", "image=in.npz", saying=["--input in.npz"])


def test_an_npy_file_cannot_stand_for_several_inputs_or_outputs(cli):
    Path("model.onnx").write_bytes(difference_and_sum())
    np.save("in.npy", np.ones((1, 2), "float32"))
    cli.refuses(*RUN, "--input", "in.npy", saying=["'b', 'a'", "--input NAME=in.npy"])
    inputs = ("--input", "a=in.npy", "--input", "b=in.npy")
    cli.refuses("run", "model.onnx", *inputs, "--output", "out.npy", saying=["out.npy", "2 outputs", ".npz"])


def test_an_output_in_a_missing_folder_is_named(cli):
    cli.refuses(
        "run", "model.onnx", "--input", "in.npz", "--output", "gone/out.npz", saying=["gone/out.npz", "No such"]
    )


@pytest.mark.parametrize(
    "arguments",
    [
        "run model.onnx --input in.npz --output out.npy",
        "run model.onnx --input in.npz --output out.npz",
        "profile model.onnx --input in.npz --runs 1 --html out.html",
        "profile model.onnx --input in.npz --runs 1 --trace out.json",
    ],
)
def test_a_write_that_fails_part_way_leaves_the_earlier_output(cli, arguments):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    name = arguments.split()[-1]
    Path(name).write_text("earlier")
    cli.refuses(*arguments.split(), saying=[name, "too large"], preexec_fn=limit_file_size)
    assert Path(name).read_text() == "earlier"


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        (["--backend", "cpu,abacus"], ["'abacus'", "reference"]),
        (["--threads", "-1"], ["--threads", "-1"]),
        (["--threads", "many"], ["--threads", "many"]),
        (["--memory-limit", "-1"], ["--memory-limit", "64M"]),
        (["--memory-limit", "64X"], ["'64X'", "64M"]),
        (["--memory-limit", "99999999999T"], ["--memory-limit"]),
        (["--method", "winograd"], ["'winograd'", "Conv="]),
        (["--disable-mutator", "Fusion"], ["'Fusion'", "NodeFusionMutator", "InPlaceOperationMutator"]),
        (["--fast"], ["--fast", "tercel run --help"]),
    ],
)
def test_a_wrong_option_is_named(cli, flags, saying):
    cli.refuses(*RUN, "--input", "in.npz", *flags, saying=saying)


def test_a_missing_or_unknown_command_lists_the_commands(cli):
    cli.refuses(saying=["run, bench, profile, verify, inspect, devices or execute-network"])
    cli.refuses("model.onnx", saying=["'model.onnx'", "run, bench, profile"])


@pytest.mark.parametrize("command", [("bench", "model.onnx"), PLAN])
@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        ([], ["'image'", "[batch,3,height,width]", "--shape image=1x3xNxN"]),
        (["--shape", "image=1x3x8x"], ["image=1x3x8x", "1x3x224x224"]),
        (["--shape", "1,3,-8,8"], ["'-8'"]),
        (["--shape", "1x4x8x8"], ["[1,4,8,8]", "[batch,3,height,width]"]),
        (["--shape", "imag=1x3x8x8"], ["'imag'", "'image'"]),
    ],
)
def test_a_missing_or_wrong_shape_flag_shows_what_would_work(cli, command, flags, saying):
    cli.refuses(*command, *flags, saying=saying)


def test_a_memory_limit_that_is_too_low_gives_the_figure_that_works(cli):
    message = cli.refuses(*RUN, "--input", "in.npz", "--memory-limit", "1.5K", saying=["limit is 1536"])
    needed = int(re.search(r"needs (\d+) bytes", message)[1])
    cli.refuses(*RUN, "--input", "in.npz", "--memory-limit", needed - 1, saying=[str(needed)])
    cli(*RUN, "--input", "in.npz", "--memory-limit", needed)


def test_a_memory_limit_is_applied_before_any_large_allocation(cli):
    terabytes = ("--shape", "1x3x100000x100000")
    cli.refuses("bench", "model.onnx", *terabytes, "--memory-limit", "64M", saying=["needs", str(64 << 20)])
