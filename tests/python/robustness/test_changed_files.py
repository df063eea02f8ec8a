"""A model's file, or its external data, may be overwritten under an open session, as `cp new old` does."""

import contextlib
import gc
import os
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_writer import noise, parse
from tflite_writer import Graph, table

import tercel

TABLE, WEIGHTS, POSITIONS = noise(2000, 64), noise(64, 96), noise(1200, 64)
CHANGED = "written to after it was loaded"


def embedding_model():
    """Its table is used as it is, its weights are packed, and its positions are folded anew for each length."""
    model = parse("""g (int64[N] ids) => (float[N,96] y) <int64[1] zero = {0}> {
        rows = Gather(table, ids)
        length = Shape(ids)
        places = Slice(positions, zero, length)
        placed = Add(rows, places)
        y = MatMul(placed, weights)
    }""")
    arrays = {"table": TABLE, "weights": WEIGHTS, "positions": POSITIONS}
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    return model


def save_onnx(folder):
    onnx.save(embedding_model(), folder / "model")
    return folder / "model"


def save_with_external_data(folder):
    onnx.save(embedding_model(), folder / "model", save_as_external_data=True, location="data")
    return folder / "data"


def save_tflite(folder):
    graph = Graph()
    ids = graph.input(np.zeros(1, np.int64), name="ids", shape_signature=[-1])
    length = graph.add("SHAPE", [ids], table("ShapeOptions", out_type=2), out=np.int32)
    places = graph.add("STRIDED_SLICE", [POSITIONS, np.int32([0]), length, np.int32([1])], table("StridedSliceOptions"))
    placed = graph.add("ADD", [graph.add("GATHER", [TABLE, ids], table("GatherOptions")), places])
    y = graph.add("FULLY_CONNECTED", [placed, WEIGHTS.T.copy()], table("FullyConnectedOptions"))
    (folder / "model").write_bytes(graph.returns(y).to_bytes())
    return folder / "model"


def invert(path):
    """Keeps the size and the times, as `cp -p` may."""
    before = path.stat()
    path.write_bytes((~np.fromfile(path, np.uint8)).tobytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def truncate(path):
    path.write_bytes(b"")


def check(session, length):
    ids = np.arange(length) * 37 % len(TABLE)
    [y] = session.run({"ids": ids}).values()
    np.testing.assert_allclose(y, (TABLE[ids] + POSITIONS[:length]) @ WEIGHTS, atol=1e-4)


every_format = pytest.mark.parametrize("save", [save_onnx, save_with_external_data, save_tflite])
every_overwrite = pytest.mark.parametrize("overwrite", [invert, truncate])


@every_format
@every_overwrite
def test_a_shape_that_has_run_keeps_its_answers_on_every_thread_and_a_new_one_is_refused(save, overwrite, tmp_path):
    path = save(tmp_path)
    session = tercel.Session(tmp_path / "model", threads=1)
    check(session, 500)
    overwrite(path)
    with pytest.raises(tercel.FileError, match=CHANGED):
        check(session, 7)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(check, [session] * 40, [500] * 40))


@every_format
@every_overwrite
def test_a_shape_keeps_its_answers_after_its_plan_has_left_the_cache(save, overwrite, tmp_path):
    path = save(tmp_path)
    session = tercel.Session(tmp_path / "model", plan_cache_size=1)
    for length in (5, 60):
        check(session, length)
    overwrite(path)
    for length in (5, 60, 5):
        check(session, length)


def test_every_part_of_a_file_that_several_threads_hash_is_checked(tmp_path):
    model = parse("g (int64[N] ids) => (float[N,1000] y) { y = Gather(table, ids) }")
    values = np.arange(10_000_000, dtype=np.float32).reshape(-1, 1000)
    model.graph.initializer.append(numpy_helper.from_array(values, "table"))
    onnx.save(model, tmp_path / "model")
    unchanged, changed = tercel.Session(tmp_path / "model"), tercel.Session(tmp_path / "model")
    np.testing.assert_array_equal(unchanged.run({"ids": np.array([0, 9999])})["y"], values[[0, 9999]])
    np.memmap(tmp_path / "model", np.uint8, "r+")[39_000_000] ^= 1
    with pytest.raises(tercel.FileError, match=CHANGED):
        changed.run({"ids": np.array([0])})


@every_format
@every_overwrite
def test_a_change_before_the_first_run_is_refused(save, overwrite, tmp_path):
    path = save(tmp_path)
    model = tercel.Model(tmp_path / "model")
    overwrite(path)
    assert [spec.name for spec in model.inputs] == ["ids"]
    with pytest.raises(tercel.FileError, match=CHANGED):
        check(tercel.Session(model), 5)


def rename_another_over(path):
    path.with_name("new").write_bytes(b"another model")
    path.with_name("new").replace(path)


@every_format
@pytest.mark.parametrize(
    "change",
    [lambda path: os.utime(path, (1, 1)), lambda path: path.write_bytes(path.read_bytes()), rename_another_over],
    ids=["touch", "same bytes", "rename"],
)
def test_a_change_that_leaves_the_bytes_is_harmless(save, change, tmp_path):
    path = save(tmp_path)
    session = tercel.Session(tmp_path / "model")
    for length in (5, 60):
        change(path)
        check(session, length)


def test_one_changed_byte_of_the_weights_is_noticed_wherever_it_is(tmp_path):
    path = save_with_external_data(tmp_path)
    original = path.read_bytes()
    for position in (0, 4095, 4096, TABLE.nbytes - 1, TABLE.nbytes, len(original) - 1):
        path.write_bytes(original)
        session = tercel.Session(tmp_path / "model")
        path.write_bytes(original[:position] + bytes([original[position] ^ 1]) + original[position + 1 :])
        with pytest.raises(tercel.FileError, match=CHANGED):
            check(session, 5)


def test_a_branch_that_was_not_yet_taken_keeps_its_weights(tmp_path):
    model = parse("""g (bool first, float[1,2000] x) => (float[1,64] y) {
        y = If(first) <then_branch = t () => (float[1,64] a) { a = MatMul(x, one) },
                       else_branch = e () => (float[1,64] b) { b = MatMul(x, other) }>
    }""")
    model.graph.initializer.extend([numpy_helper.from_array(TABLE, "one"), numpy_helper.from_array(-TABLE, "other")])
    onnx.save(model, tmp_path / "model")
    session, x = tercel.Session(tmp_path / "model"), noise(1, 2000)
    session.run({"first": np.array(True), "x": x})
    truncate(tmp_path / "model")
    np.testing.assert_allclose(session.run({"first": np.array(False), "x": x})["y"], x @ -TABLE, atol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int8, np.int64, np.uint32, np.bool_])
def test_long_lists_of_numbers_are_read_from_a_file_as_raw_data_is(dtype, tmp_path):
    values = (np.arange(30_000) % 101).astype(dtype)
    tensor = helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(values.dtype), values.shape, values)
    nodes = [helper.make_node("Constant", [], ["y"], value=tensor)]
    graph = helper.make_graph(nodes, "g", [], [helper.make_empty_tensor_value_info("y")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), tmp_path / "model")
    np.testing.assert_array_equal(tercel.Session(tmp_path / "model").run({})["y"], values)


def test_a_model_may_have_more_data_files_than_the_process_may_open(tmp_path):
    names = [f"w{index}" for index in range(300)]
    weights = [numpy_helper.from_array(np.full(100, index, "f"), name) for index, name in enumerate(names)]
    outputs = [helper.make_empty_tensor_value_info("y")]
    graph = helper.make_graph([helper.make_node("Sum", names, ["y"])], "g", [], outputs, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    onnx.save(model, tmp_path / "model", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        y = tercel.Session(tmp_path / "model").run({})["y"]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    np.testing.assert_array_equal(y, np.full(100, sum(range(300))))


def run_embedding(session, length=3):
    return next(iter(session.run({"ids": np.arange(length)}).values()))


def test_a_shape_outlives_another_session_that_shared_its_weights(tmp_path):
    path = save_onnx(tmp_path)
    model = tercel.Model(path)
    first, second = tercel.Session(model, plan_cache_size=1), tercel.Session(model)
    before = run_embedding(first)
    run_embedding(second)
    run_embedding(first, 4)
    del second
    invert(path)
    np.testing.assert_array_equal(run_embedding(first), before)


def test_a_host_that_closes_the_models_descriptor_keeps_the_model_and_its_own_file(tmp_path):
    path = save_onnx(tmp_path)
    session = tercel.Session(path)
    [number] = [int(link.name) for link in Path("/proc/self/fd").iterdir() if link.resolve() == path]
    with (tmp_path / "log").open("wb") as log:
        os.dup2(log.fileno(), number)
    np.testing.assert_allclose(run_embedding(session), (TABLE[:3] + POSITIONS[:3]) @ WEIGHTS, atol=1e-4)
    del session
    assert os.write(number, b"open") == 4
    os.close(number)


def test_more_models_than_descriptors_may_lose_their_files(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    path = save_onnx(tmp_path)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        models = [tercel.Model(path) for _ in range(70)]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    path.unlink()
    found = run_embedding(tercel.Session(models[-1]))
    np.testing.assert_allclose(found, (TABLE[:3] + POSITIONS[:3]) @ WEIGHTS, atol=1e-4)


MIB = 1 << 20
SLICED = noise(1024, 1536)  # 6 MiB.


def save_sliced_weights(path):
    """Each length has weights of its own, of 6 KiB a row."""
    model = parse("""g (float[1,N] x) => (float[1,1536] y) <int64[1] zero = {0}> {
        length = Shape<start = 1>(x)
        rows = Slice(weights, zero, length)
        y = MatMul(x, rows)
    }""")
    model.graph.initializer.append(numpy_helper.from_array(SLICED, "weights"))
    onnx.save(model, path)
    return path


def check_sliced(session, length):
    x = noise(1, length)
    np.testing.assert_allclose(session.run({"x": x})["y"], x @ SLICED[:length], atol=1e-3)


def nameless_files():
    links = [link.readlink() for link in Path("/proc/self/fd").iterdir() if link.exists()]
    return sum(link.name.endswith("(deleted)") for link in links)


@contextlib.contextmanager
def no_disk():
    """No file can grow, as where every temporary folder is read-only."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@every_overwrite
def test_shapes_that_take_turns_within_a_memory_limit_keep_their_answers(overwrite, tmp_path):
    path = save_sliced_weights(tmp_path / "model")
    session = tercel.Session(path, memory_limit=11 * MIB)
    for length in (1000, 1001):
        check_sliced(session, length)
    overwrite(path)
    for length in (1000, 1001, 1000):
        check_sliced(session, length)


def save_two_branches(path):
    """The weights of the branches take 6 MiB each."""
    model = parse("""g (bool first, float[1,1024] x) => (float[1,1536] y) {
        y = If(first) <then_branch = t () => (float[1,1536] a) { a = MatMul(x, one) },
                       else_branch = e () => (float[1,1536] b) { b = MatMul(x, other) }>
    }""")
    model.graph.initializer.extend([numpy_helper.from_array(SLICED, "one"), numpy_helper.from_array(-SLICED, "other")])
    onnx.save(model, path, save_as_external_data=True, all_tensors_to_one_file=False)
    return [path.with_name("one"), path.with_name("other")]


@pytest.mark.parametrize(
    ("limit", "before", "after"), [(8, [True, False], [True, False, True]), (16, [True], [False, True])]
)
def test_branches_keep_their_weights_within_a_memory_limit(limit, before, after, tmp_path):
    data = save_two_branches(tmp_path / "model")
    session, x = tercel.Session(tmp_path / "model", memory_limit=limit * MIB), noise(1, 1024)
    for first in before:
        session.run({"first": np.array(first), "x": x})
    for path in data:
        truncate(path)
    for first in after:
        y = session.run({"first": np.array(first), "x": x})["y"]
        np.testing.assert_allclose(y, x @ (SLICED if first else -SLICED), atol=1e-3)


@pytest.mark.parametrize("options", [{"memory_limit": 11 * MIB}, {"plan_cache_size": 1}])
def test_a_new_shape_does_not_push_out_weights_whose_file_is_gone(options, tmp_path):
    path = save_sliced_weights(tmp_path / "model")
    session = tercel.Session(path, **options)
    check_sliced(session, 1000)
    invert(path)
    with pytest.raises((tercel.FileError, tercel.MemoryLimitError)):
        check_sliced(session, 1001)
    check_sliced(session, 1000)


def test_a_large_tensor_that_planning_reads_can_be_read_again(tmp_path):
    """The float16 mutator looks at the table, which no run then needs as float32."""
    model = parse("""g (float[N,2000,64] x) => (float[N,2000,96] y) {
        product = MatMul(x, weights)
        positive = Relu(product)
        y = Mul(positive, table)
    }""")
    arrays = {"weights": WEIGHTS, "table": noise(2000, 96)}
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    onnx.save(model, tmp_path / "model")
    session = tercel.Session(tmp_path / "model", backend="reference", precision="float16", plan_cache_size=1)
    x = noise(1, 2000, 64)
    before = session.run({"x": x})["y"]
    session.plan({"x": [2, 2000, 64]})
    invert(tmp_path / "model")
    np.testing.assert_array_equal(session.run({"x": x})["y"], before)


def test_a_backup_is_made_only_when_weights_are_evicted_and_leaves_nothing(tmp_path, monkeypatch):
    path = save_sliced_weights(tmp_path / "model")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    gc.collect()
    before = nameless_files()
    session = tercel.Session(path, plan_cache_size=2)
    for length in (5, 6):
        check_sliced(session, length)
    assert nameless_files() == before
    check_sliced(session, 7)
    assert nameless_files() == before + 1
    assert list(tmp_path.iterdir()) == [path]
    del session
    assert nameless_files() == before


def test_a_rare_branch_keeps_its_weights_when_its_mask_is_trimmed(tmp_path):
    model = parse("""g (float[N,1024] x) => (float[N,1536] y) <int64[1] width = {1536}, float one = {1}> {
        rows = Shape<end = 1>(x)
        shape = Concat<axis = 0>(rows, width)
        ones = Expand(one, shape)
        mask = Trilu(ones)
        few = Size(x)
        limit = Constant<value = int64 {1024}>()
        is_rare = Greater(few, limit)
        y = If(is_rare) <then_branch = t () => (float[N,1536] a) { p = MatMul(x, weights) a = Mul(p, mask) },
                         else_branch = e () => (float[N,1536] b) { b = Identity(mask) }>
    }""")
    model.graph.initializer.append(numpy_helper.from_array(SLICED, "weights"))
    onnx.save(model, tmp_path / "model")
    gc.collect()
    before = nameless_files()
    session = tercel.Session(tmp_path / "model")
    x = noise(800, 1024)  # Its mask takes 4.9 MB.
    expected = session.run({"x": x})["y"]
    for _ in range(40):
        session.run({"x": x[:1]})
    assert nameless_files() == before
    (tmp_path / "model").write_bytes(b"")
    np.testing.assert_array_equal(session.run({"x": x})["y"], expected)


def test_an_input_that_is_too_large_for_the_limit_causes_no_backup(tmp_path):
    model = parse("g (float[N,1024] x) => (float[N,1536] y) { p = MatMul(x, weights) q = Softmax(p) y = Add(p, q) }")
    model.graph.initializer.append(numpy_helper.from_array(SLICED, "weights"))
    onnx.save(model, tmp_path / "model")
    gc.collect()
    before = nameless_files()
    session = tercel.Session(tmp_path / "model", memory_limit=16 * MIB)
    session.run({"x": noise(1, 1024)})
    with pytest.raises(tercel.MemoryLimitError):
        session.run({"x": noise(1800, 1024)})
    session.run({"x": noise(1, 1024)})
    assert nameless_files() == before


def test_with_no_disk_the_backup_is_kept_in_memory(tmp_path):
    path = save_sliced_weights(tmp_path / "model")
    session = tercel.Session(path, plan_cache_size=1)
    with no_disk():
        for length in (5, 6):
            check_sliced(session, length)
    truncate(path)
    check_sliced(session, 5)


def test_with_no_disk_shapes_still_take_turns_within_a_memory_limit(tmp_path):
    session = tercel.Session(save_sliced_weights(tmp_path / "model"), memory_limit=11 * MIB)
    with no_disk():
        for length in (1000, 1001, 1000):
            check_sliced(session, length)
