"""The ways that a file stores tensors, and files that are damaged."""

import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_writer import assert_same, every_configuration, floats, graph_model, ints, noise, parse, run

import tercel

WEIGHTS = noise(3, 4)


def model_returning(tensor):
    """Its output is the initializer `w`."""
    model = graph_model([helper.make_node("Identity", ["w"], ["y"])], {})
    if isinstance(tensor, onnx.SparseTensorProto):
        model.graph.sparse_initializer.append(tensor)
    else:
        model.graph.initializer.append(tensor)
    return model


def extremes(dtype):
    if dtype == np.bool_:
        return np.array([True, False])
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return np.array([limits.min, 1, limits.max], dtype)


@pytest.mark.parametrize("raw", [False, True], ids=["typed", "raw"])
@pytest.mark.parametrize("dtype", [np.dtype(code) for code in "efdbhilBHIL?"], ids=str)
def test_every_type_is_read_from_either_field(dtype, raw):
    values = extremes(dtype)
    code = helper.np_dtype_to_tensor_dtype(dtype)
    tensor = helper.make_tensor("w", code, values.shape, values.tobytes() if raw else values, raw=raw)
    assert_same(run(model_returning(tensor), {}), [values], rtol=0, atol=0)


@pytest.mark.parametrize("field", [{"raw_data": bytes([0, 1, 255])}, {"int32_data": [0, 1, 256]}])
def test_any_stored_bool_but_zero_becomes_one(field):
    (y,) = run(model_returning(TensorProto(name="w", data_type=TensorProto.BOOL, dims=[3], **field)), {})
    assert y.tobytes() == bytes([0, 1, 1])


def sparse(indices):
    values = numpy_helper.from_array(floats(5, 7), "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [2, 3])


@pytest.mark.parametrize("indices", [ints(1, 5), ints([0, 1], [1, 2])], ids=["positions", "coordinates"])
def test_a_sparse_tensor_is_filled_in(indices):
    expected = [floats([0, 5, 0], [0, 0, 7])]
    assert_same(run(model_returning(sparse(indices)), {}), expected)
    assert_same(
        run(graph_model([helper.make_node("Constant", [], ["y"], sparse_value=sparse(indices))], {}), {}), expected
    )


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (TensorProto(name="w", data_type=1, dims=[3], raw_data=bytes(8)), "'w': it has 8 bytes"),
        (TensorProto(name="w", data_type=7, dims=[2**30], int64_data=[1]), "'w': it has 1 values"),
        (TensorProto(name="w", data_type=1, dims=[2**62, 4]), "'w'"),
        (TensorProto(name="w", data_type=1, dims=[-1]), "'w'"),
        (sparse(ints(1, 6)), "index 6 lies outside"),
        (sparse(ints([0, 1], [0, 3])), "index 3 lies outside"),
        (sparse(ints(1)), "indices are int64"),
    ],
    ids=["short", "few", "huge", "negative", "position", "coordinate", "indices"],
)
def test_a_tensor_whose_values_do_not_fit_its_shape_is_refused(tensor, message):
    with pytest.raises(tercel.Error, match=message):
        tercel.Model(model_returning(tensor).SerializeToString())


def write_external_model(path, location, **keys):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=WEIGHTS.shape, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **keys}.items():
        tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model_returning(tensor).SerializeToString())
    return path


def assert_loads_weights(path, **options):
    assert_same([tercel.Session(path, **options).run({})["y"]], [WEIGHTS])


@every_configuration
def test_external_data_is_found_from_any_working_directory(options, tmp_path, monkeypatch):
    path = write_external_model(tmp_path / "模型/é x.onnx", "é x.data", offset=3, length=WEIGHTS.nbytes)
    (tmp_path / "模型/é x.data").write_bytes(b"odd" + WEIGHTS.tobytes() + b"more")
    (tmp_path / "elsewhere").mkdir()
    for folder, given in [("elsewhere", path), ("elsewhere", "../模型/é x.onnx"), ("模型", "é x.onnx")]:
        monkeypatch.chdir(tmp_path / folder)
        assert_loads_weights(given, **options)


def test_a_model_and_its_data_may_both_be_links_into_one_folder(tmp_path):
    write_external_model(tmp_path / "blobs/1f", "model.data")
    (tmp_path / "blobs/2e").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/model.onnx").symlink_to("../blobs/1f")
    (tmp_path / "snapshot/model.data").symlink_to("../blobs/2e")
    assert_loads_weights(tmp_path / "snapshot/model.onnx")


@pytest.mark.parametrize("location", ["../model-2/w", "inner/../../model-2/w", "{root}/model-2/w", "link", "up/w"])
def test_external_data_outside_the_models_folder_is_refused(location, tmp_path):
    path = write_external_model(tmp_path / "model/m.onnx", location.format(root=tmp_path))
    (tmp_path / "model-2").mkdir()
    (tmp_path / "model-2/w").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "model/link").symlink_to("../model-2/w")
    (tmp_path / "model/up").symlink_to("../model-2")
    with pytest.raises(tercel.Error, match="the model's folder"):
        tercel.Model(path)


def test_a_missing_folder_does_not_hide_a_link_that_leads_outside(tmp_path):
    path = write_external_model(tmp_path / "model/m.onnx", "absent/../link")
    (tmp_path / "w").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "model/link").symlink_to("../w")
    with pytest.raises(tercel.Error, match=r"absent/\.\./link"):
        tercel.Model(path)


@pytest.mark.parametrize(
    ("location", "keys", "message"),
    [
        ("absent.data", {}, r"absent\.data.*No such file"),
        ("w.data", {"offset": 4}, r"48 bytes at offset 4 of 'w\.data', which has only 48"),
        ("w.data", {"offset": 2**64 - 8}, r"'w\.data', which has only 48"),
        ("w.data", {"offset": -4}, "must be a count of bytes"),
        ("w.data", {"length": 44}, "44 bytes, but its type and shape need 48"),
        (".", {}, "tensor 'w'"),
    ],
)
def test_missing_or_short_external_data_is_explained(location, keys, message, tmp_path):
    (tmp_path / "w.data").write_bytes(WEIGHTS.tobytes())
    with pytest.raises(tercel.Error, match=message):
        tercel.Model(write_external_model(tmp_path / "m.onnx", location, **keys))


def test_external_data_that_is_a_git_lfs_pointer_is_named_even_where_it_is_long_enough(tmp_path):
    (tmp_path / "w.data").write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * WEIGHTS.nbytes}\n")
    with pytest.raises(tercel.Error, match=r"w\.data.*git lfs pull"):
        tercel.Model(write_external_model(tmp_path / "m.onnx", "w.data"))


def test_a_model_given_as_bytes_reads_no_external_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "w.data").write_bytes(WEIGHTS.tobytes())
    with pytest.raises(tercel.Error, match="load the model by its path"):
        tercel.Model(write_external_model(tmp_path / "m.onnx", "w.data").read_bytes())


def sample_file():
    model = parse("""g (float[1,2,4,4] x) => (float[?,?] y)
        <float[2,2,1,1] w = {1, 2, 3, 4}, int64[2] shape = {2, -1}, float[4] scales = {1, 1, 2, 2}, bool c = {1}> {
        convolved = Conv<strides = [1,1], pads = [0,1,0,1]>(x, w)
        pooled = MaxPool<kernel_shape = [2,2]>(convolved)
        larger = Resize<mode = "linear">(pooled, , scales)
        flat = Reshape(larger, shape)
        y = If(c) <
            then_branch = a () => (float[?,?] p) { p = Softmax<axis = 1>(flat) },
            else_branch = b () => (float[?,?] q) { q = Einsum<equation = "ij,kj">(flat, flat) }>
    }""")
    del model.opset_import[1:]
    return model.SerializeToString()


def test_a_file_cut_short_anywhere_is_refused_by_name(tmp_path):
    whole = sample_file()
    path = tmp_path / "cut.onnx"
    for length in range(2, len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(tercel.Error, match=r"cut\.onnx.*truncated") as refusal:
            tercel.Model(path)
        assert refusal.value.kind == "invalid_model"


def test_a_file_with_altered_bytes_runs_or_gives_an_error():
    generator = random.Random(1)
    whole = sample_file()
    kinds = set()
    for _ in range(3000):
        damaged = bytearray(whole)
        for _ in range(generator.randint(1, 2)):
            damaged[generator.randrange(len(damaged))] = generator.choice([0, 1, 2, 127, 255, generator.randrange(256)])
        try:
            tercel.Session(bytes(damaged), memory_limit=2**26).run({"x": noise(1, 2, 4, 4)})
            kinds.add("ran")
        except tercel.Error as error:
            kinds.add(error.kind)
    assert {"ran", "invalid_model", "unsupported"} <= kinds
    assert "internal" not in kinds


def length_delimited(field, payload):
    size, encoded = len(payload), bytearray([field << 3 | 2])
    while size >= 128:
        encoded.append(size & 127 | 128)
        size >>= 7
    return bytes([*encoded, size]) + payload


def test_graphs_nested_too_deeply_are_refused():
    graph = b""
    for _ in range(1000):
        graph = length_delimited(1, length_delimited(4, b"If") + length_delimited(5, length_delimited(6, graph)))
    with pytest.raises(tercel.Error, match="nested more than"):
        tercel.Model(b"\x08\x0a" + length_delimited(7, graph))
