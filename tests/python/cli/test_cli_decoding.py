"""bench and profile with --decode."""

from pathlib import Path

import numpy as np
import pytest
from onnx_writer import parse
from small_decoder import CONTEXT, decoder
from small_models import convolutions

WAYS = pytest.mark.parametrize("way", [[], ["--in-place"]], ids=["fed back", "in place"])

# The Gather is out of range unless the mask is all ones, and the positions and the mask both follow on from the past.
SELF_CHECKING = """
g (int64[batch,sequence] position_ids, int64[batch,sequence] input_ids, int64[batch,total] attention_mask,
   float[batch,past,3] memory)
  => (float[batch,sequence] checked, float[batch,total,3] longer_memory)
  <float[2,3] table = {1, 2, 3, 4, 5, 6}, float[1] only = {7}, int64[1] rows = {1}, int64 one = {1}> {
  new = Gather(table, input_ids)
  longer_memory = Concat<axis = 1>(memory, new)
  past_length = Shape<start = 1, end = 2>(memory)
  total_length = Shape<start = 1, end = 2>(longer_memory)
  kept = ReduceSum(attention_mask, rows)
  counts = CumSum<exclusive = 1>(input_ids, one)
  expected = Add(counts, past_length)
  position_error = Sub(position_ids, expected)
  mask_error = Sub(kept, total_length)
  a = Abs(position_error)
  b = Abs(mask_error)
  error = Add(a, b)
  checked = Gather(only, error)
}"""


@pytest.fixture(autouse=True)
def files(cli):
    Path("decoder.onnx").write_bytes(decoder())
    Path("checking.onnx").write_bytes(parse(SELF_CHECKING).SerializeToString())


@WAYS
@pytest.mark.parametrize("past", [0, 1, 64, CONTEXT - 1])
def test_a_step_has_a_past_of_that_length_with_the_head_size_that_the_file_leaves_free(cli, past, way):
    report = cli.json("bench", "decoder.onnx", "--decode", past, *way, "--runs", 3)
    assert (report["decode"], report["in_place"], report["runs"]) == (past, bool(way), 3)
    assert report["shapes"] == {
        "input_ids": [1, 1],
        "attention_mask": [1, past + 1],
        "past_key_values.0.key": [1, 2, past, 16],
        "past_key_values.0.value": [1, 2, past, 16],
    }


@WAYS
@pytest.mark.parametrize(("batch", "tokens"), [(1, 1), (3, 2)])
def test_every_run_has_a_mask_and_positions_that_follow_on_from_the_past(cli, batch, tokens, way):
    shape = ("--shape", f"input_ids={batch}x{tokens}")
    shapes = cli.json("bench", "checking.onnx", "--decode", 9, *shape, *way, "--runs", 20)["shapes"]
    assert (shapes["memory"], shapes["attention_mask"]) == ([batch, 9, 3], [batch, 9 + tokens])


def test_a_given_input_is_used_in_place_of_the_generated_one(cli):
    np.save("wrong.npy", np.array([[8]]))
    cli.refuses("bench", "checking.onnx", "--decode", 9, "--input", "position_ids=wrong.npy", saying=["Gather"])
    cli("bench", "checking.onnx", "--decode", 8, "--input", "position_ids=wrong.npy", "--runs", 1)


@WAYS
def test_a_profile_shows_the_products_of_one_token(cli, way):
    workloads = cli.json("profile", "decoder.onnx", "--decode", 100, *way, "--runs", 2)["workloads"]
    assert 64 * 260 in [workload["multiply_adds"] for workload in workloads]
    # One plan serves the lengths up to 256, as in a session that nothing watches.
    assert [1, 2, 257, 16] in [workload["outputs"][0] for workload in workloads]


def test_the_table_has_one_row_for_all_the_caches(cli):
    printed = cli("bench", "decoder.onnx", "--decode", 7, "--runs", 1).stdout
    assert "2, after 7 tokens, fed back" in printed
    assert "past_key_values" not in printed


@pytest.mark.parametrize("command", ["bench", "profile"])
def test_what_cannot_be_a_step_is_refused(cli, command):
    Path("vision.onnx").write_bytes(convolutions())
    np.save("mask.npy", np.ones((1, 4), np.int64))
    cli.refuses(command, "vision.onnx", "--decode", 5, saying=["vision.onnx", "no key-value cache", "'image'"])
    cli.refuses(command, "decoder.onnx", "--decode", -1, saying=["--decode"])
    cli.refuses(command, "decoder.onnx", "--in-place", saying=["--decode"])
    cli.refuses(command, "decoder.onnx", "--decode", CONTEXT, saying=["GroupQueryAttention"])
    given = ("--input", "attention_mask=mask.npy")
    cli.refuses(command, "checking.onnx", "--decode", 9, *given, saying=["'attention_mask'", "[1,4]", "[1,10]"])
