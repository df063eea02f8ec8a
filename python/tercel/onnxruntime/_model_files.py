"""The options that change or write a model's file. They need the package onnx, where it is more than a copy."""

import os
import tempfile
from pathlib import Path

import numpy as np

import tercel
from tercel.onnxruntime._options import SessionOptions

Source = str | os.PathLike[str] | bytes


def with_given_initializers(source: Source, options: SessionOptions) -> Source:
    """The model's bytes, with the values that the options have for its initializers and its external files."""
    if not options._initializers and not options._external_files:
        return source
    import onnx
    from onnx import external_data_helper, numpy_helper

    model = onnx.load_from_string(source if isinstance(source, bytes) else Path(source).read_bytes())
    for tensor in model.graph.initializer:
        if (value := options._initializers.get(tensor.name)) is not None:
            given = numpy_helper.from_array(np.asarray(value), tensor.name)
            if (given.data_type, given.dims) != (tensor.data_type, tensor.dims):
                raise tercel.InvalidArgumentError(f"the value for {tensor.name!r} differs from it in type or shape")
            tensor.CopyFrom(given)
        elif external_data_helper.uses_external_data(tensor):
            place = external_data_helper.ExternalDataInfo(tensor)
            if (content := options._external_files.get(place.location)) is not None:
                tensor.raw_data = bytes(content[place.offset or 0 :][: place.length])
                tensor.ClearField("external_data")
                tensor.ClearField("data_location")
    if not isinstance(source, bytes):
        onnx.load_external_data_for_model(model, str(Path(source).parent))
    serialized: bytes = model.SerializeToString()
    return serialized


def write_equivalent_model(source: Source, path: str) -> None:
    """Tercel's rewrites are for one set of shapes and have no ONNX form, so this is the model as it was given."""
    content = source if isinstance(source, bytes) else Path(source).read_bytes()
    target = Path(path)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        written = Path(folder, target.name)
        if not isinstance(source, bytes) and _has_external_data(content):
            import onnx

            onnx.save(onnx.load(source), written, save_as_external_data=True, location=f"{target.name}.data")
        else:
            written.write_bytes(content)
        for file in sorted(Path(folder).iterdir(), reverse=True):  # The data first.
            file.replace(target.with_name(file.name))


def _has_external_data(content: bytes) -> bool:
    """For a model that has loaded from its path."""
    try:
        tercel.Model(content)
    except tercel.InvalidModelError:
        return True
    return False
