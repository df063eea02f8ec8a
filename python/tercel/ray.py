"""Batch inference with Ray Data. It needs the extra: `pip install 'tercel[ray]'`.

dataset.map_batches(
    Predictor, fn_constructor_args=[put_model("model.onnx")], compute=ray.data.ActorPoolStrategy(size=8), num_cpus=2
)
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tercel

try:
    import ray
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("tercel.ray needs Ray: pip install 'tercel[ray]'", name=error.name) from error

__all__ = ["Predictor", "put_model"]

Batch = dict[str, NDArray[Any]]


def put_model(model: str | os.PathLike[str] | bytes) -> "ray.ObjectRef[NDArray[np.uint8]]":
    """Puts a model's file in Ray's object store, so that no other machine needs the path.

    A model that no actor could run is refused here, before the job starts.
    """
    tercel.Session(model)
    content = model if isinstance(model, bytes) else Path(model).read_bytes()
    try:
        tercel.Model(content)
    except tercel.InvalidModelError as error:
        raise tercel.UnsupportedError(
            f"{os.fsdecode(model)} keeps its weights in other files; join them with onnx.save(onnx.load(old), new)"
        ) from error
    return ray.put(np.frombuffer(content, np.uint8))  # Unlike bytes, an array is read from the store in place.


class Predictor:
    """A callable class for `Dataset.map_batches`, which makes one in each actor.

    It replaces the columns that are named for the model's inputs with columns named for its outputs, and keeps the
    others. The first axis of each input and output is the rows. A model with state starts afresh for each row.
    """

    def __init__(self, model: "ray.ObjectRef[NDArray[np.uint8]]", **options: Any) -> None:
        """Takes what `put_model` gave, and a `tercel.Session`'s options. `threads` defaults to the actor's CPUs."""
        if not isinstance(model, ray.ObjectRef):
            raise TypeError(f"model must be what put_model returns, not {type(model).__name__}")
        if options.get("carry"):
            raise tercel.InvalidArgumentError("nothing can be carried, since Ray gives an actor any rows, in any order")
        if "threads" not in options:  # The driver has no share to ask for.
            options["threads"] = max(1, int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)))
        self.session = tercel.Session(ray.get(model), **options)
        inputs = self.session.model.inputs
        self._names = [spec.name for spec in inputs]
        self._new_columns = [spec.name for spec in self.session.model.outputs if spec.name not in self._names]
        self._fixed_rows = next((spec.shape[0] for spec in inputs if spec.shape and spec.shape[0]), None)

    def __call__(self, batch: Mapping[str, NDArray[Any]]) -> Batch:
        if missing := [name for name in self._names if name not in batch]:
            raise tercel.InvalidArgumentError(f"the model takes the columns {missing}, but the batch has {list(batch)}")
        if taken := [name for name in batch if name in self._new_columns]:
            raise tercel.InvalidArgumentError(
                f"the model's outputs would overwrite the columns {taken}; rename or drop those first"
            )
        inputs = {name: batch[name] for name in self._names}
        rows = len(next(iter(batch.values())))
        if rows == 0:
            return {}
        is_ragged = any(map(_is_ragged, inputs.values()))
        step = 1 if is_ragged else self._fixed_rows or rows
        parts = [
            self._run({name: column[start : start + step] for name, column in inputs.items()}, min(step, rows - start))
            for start in range(0, rows, step)
        ]
        kept = {name: column for name, column in batch.items() if name not in inputs}
        return kept | {name: _join([part[name] for part in parts]) for name in parts[0]}

    def _run(self, inputs: Batch, rows: int) -> Batch:
        """Runs some rows. Where the model needs more, the last is repeated."""
        size = self._fixed_rows or rows
        inputs = {name: np.stack(list(part)) if _is_ragged(part) else part for name, part in inputs.items()}
        if size != rows:
            inputs = {name: part.take(range(size), axis=0, mode="clip") for name, part in inputs.items()}
        if self.session.model.has_state:  # Ray gives an actor any rows, in any order.
            self.session.reset_state()
        outputs = {
            name: np.fromiter(output, object) if isinstance(output, list) else np.asarray(output)
            for name, output in self.session.run(inputs).items()
        }
        for name, output in outputs.items():
            if output.shape[:1] != (size,):
                raise tercel.UnsupportedError(
                    f"output {name!r} is {list(output.shape)} for {size} rows, so it cannot be split among them"
                )
        return {name: output[:rows] for name, output in outputs.items()}


def _is_ragged(column: NDArray[Any]) -> bool:
    return column.dtype == object and not isinstance(column.flat[0], str | bytes)


def _join(parts: list[NDArray[Any]]) -> NDArray[Any]:
    """One column. Ray takes rows of different shapes as an array of objects."""
    if len(parts) == 1:
        return parts[0]
    if len({part.shape[1:] for part in parts}) == 1:
        return np.concatenate(parts)
    return np.fromiter((row for part in parts for row in part), object)
