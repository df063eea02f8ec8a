"""Chosen and preallocated outputs, and DLPack."""

import ml_dtypes
import numpy as np
import pytest
from small_models import PLAIN_TYPES, assert_same, difference_and_sum, identity, sample

import tercel

INPUTS = {"b": np.float32([[5, 7]]), "a": np.float32([[1, 2]])}
DIFFERENCE, SUM = np.float32([[4, 5]]), np.float32([[6, 9]])


class Foreign:
    """Another library's tensor, which offers DLPack and nothing else."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def read_only(array):
    array.flags.writeable = False
    return array


def test_chosen_outputs_come_in_the_order_asked():
    session = tercel.Session(difference_and_sum())
    assert list(session.run(INPUTS, ["y", "z"])) == ["y", "z"]
    [(name, array)] = session.run(INPUTS, outputs=("y",)).items()
    assert name == "y"
    assert_same(array, SUM)


@pytest.mark.parametrize("wrap", [np.asarray, memoryview, Foreign])
def test_a_run_writes_into_the_arrays_given_and_no_further(wrap):
    memory = np.full((3, 2), -1, "float32")
    tercel.Session(difference_and_sum()).run_into(INPUTS, {"y": wrap(memory[1:2])})
    assert_same(memory, np.float32([[-1, -1], SUM[0], [-1, -1]]))


def test_an_input_may_be_overwritten_by_an_output():
    inputs = {name: array.copy() for name, array in INPUTS.items()}
    tercel.Session(difference_and_sum()).run_into(inputs, {"z": inputs["a"], "y": inputs["b"]})
    assert_same(inputs["a"], DIFFERENCE)
    assert_same(inputs["b"], SUM)


def test_bfloat16_can_be_written_as_it_is():
    output = np.zeros(2, ml_dtypes.bfloat16)
    tercel.Session(identity(ml_dtypes.bfloat16)).run_into({"x": np.float32([1.5, 257])}, {"y": output})
    assert output.tolist() == [1.5, 256]


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
@pytest.mark.parametrize(
    ("array", "saying"),
    [
        (np.zeros((1, 1), "float32"), r"\[1,1\].*\[1,2\]"),
        (np.zeros((1, 2), "float64"), "float64.*float32"),
        (np.zeros((1, 4), "float32")[:, ::2], "contiguous"),
        (np.zeros((1, 2), ">f4"), "byte order|no writable"),
        (read_only(np.zeros((1, 2), "float32")), "read-only|no writable"),
    ],
    ids=["small", "type", "strided", "swapped", "read-only"],
)
def test_an_unfit_output_is_refused_by_name_and_nothing_is_written(array, saying, wrap):
    other = np.zeros((1, 2), "float32")
    with pytest.raises(tercel.InvalidArgumentError, match=f"output 'y'.*({saying})"):
        tercel.Session(difference_and_sum()).run_into(INPUTS, {"z": other, "y": wrap(array)})
    assert not array.any()
    assert not other.any()


@pytest.mark.parametrize("dtype", PLAIN_TYPES)
def test_every_plain_type_crosses_dlpack_both_ways(dtype):
    output = tercel.Session(identity(dtype)).run({"x": Foreign(sample(dtype))})["y"]
    shared = np.from_dlpack(Foreign(output))
    assert_same(shared, sample(dtype))
    assert np.shares_memory(shared, output)


@pytest.mark.parametrize(
    "arrange",
    [np.transpose, read_only, lambda array: array[:, ::2, ::-1], lambda array: array[0, 0, 1, ...], lambda a: a[:0]],
    ids=["fortran", "read-only", "strided", "0-d", "empty"],
)
def test_any_arrangement_crosses_dlpack(arrange):
    array = arrange(sample("float32"))
    assert_same(tercel.Session(identity()).run({"x": Foreign(array)})["y"], array)


def test_a_dlpack_tensor_of_another_type_is_refused_by_name():
    with pytest.raises(tercel.InvalidArgumentError, match=r"input 'x'.*floats, integers or bools"):
        tercel.Session(identity()).run({"x": Foreign(np.array([1j]))})


def test_an_object_that_converts_itself_is_an_input_but_not_an_output():
    class Series:
        def __array__(self, dtype=None, copy=None):
            return np.float32([1, 2])

    session = tercel.Session(identity())
    assert_same(session.run({"x": Series()})["y"], np.float32([1, 2]))
    with pytest.raises(TypeError, match=r"output 'y'.*Series"):
        session.run_into({"x": Series()}, {"y": Series()})
