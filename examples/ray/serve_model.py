"""Serves a model over HTTP with Ray Serve. Requests that arrive together run as one batch.

    pip install 'tercel[ray]'
    python serve_model.py model.onnx
    curl localhost:8000 --json '{"x": [1.5, 2.0]}'

A request is one row: a JSON object of the model's inputs, without their first axis. The reply is that row's outputs, in
which a number that is not finite is null. A request that the model cannot take gets status 400 and an "error".
"""

import argparse
import asyncio
import json
import signal
import sys
from pathlib import Path
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

import tercel
from tercel.ray import Predictor, put_model

Row = dict[str, Any]

# By the kind of an input's type, the kinds of JSON's values that it takes, as NumPy calls them.
ACCEPTED_KINDS = {"f": "fiu", "i": "iu", "u": "iu", "b": "b", "U": "U"}


def read_input(spec: tercel.TensorSpec, value: object) -> NDArray[Any]:
    wanted = np.dtype({"string": "U", "bfloat16": "float32"}.get(spec.dtype, spec.dtype))
    array = np.array(value)
    if array.size and array.dtype.kind not in ACCEPTED_KINDS[wanted.kind]:
        raise ValueError(f"its elements must be {spec.dtype}")
    if spec.shape is not None:
        row = spec.shape[1:]
        if len(row) != array.ndim or any(x not in (None, y) for x, y in zip(row, array.shape, strict=True)):
            raise ValueError(f"its shape is {list(array.shape)}, but must be {list(row)}")
    return np.array(value, wanted)  # This raises for an integer that does not fit.


def read_row(model: tercel.Model, body: bytes) -> Row:
    names = [spec.name for spec in model.inputs]
    try:
        given = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the request must be JSON with the inputs {names}: {error}") from None
    if not isinstance(given, dict) or given.keys() != set(names):
        raise ValueError(f"the inputs must be {names}" + (f", not {list(given)}" if isinstance(given, dict) else ""))
    row = {}
    for spec in model.inputs:
        try:
            row[spec.name] = read_input(spec, given[spec.name])
        except (OverflowError, ValueError) as error:
            raise ValueError(f"input {spec.name!r}: {error}") from None
    return row


def as_json(output: Any) -> Any:
    if isinstance(output, dict):
        return {key: as_json(value) for key, value in output.items()}
    array = np.asarray(output)
    return (np.ma.masked_invalid(array) if array.dtype.kind == "f" else array).tolist()


class ModelServer:
    def __init__(self, model: Any, batch_size: int, batch_wait_s: float) -> None:
        self.predictor = Predictor(model)
        self.answer.set_max_batch_size(batch_size)
        self.answer.set_batch_wait_timeout_s(batch_wait_s)

    def predict(self, rows: list[Row]) -> list[Row | tercel.Error]:
        """A row that the model refuses, for an index out of range say, must not fail the others of its batch."""
        is_even = all(row[name].shape == rows[0][name].shape for row in rows for name in row)
        try:
            if is_even:
                columns = self.predictor({name: np.stack([row[name] for row in rows]) for name in rows[0]})
                return [{name: column[index] for name, column in columns.items()} for index in range(len(rows))]
        except (tercel.InvalidArgumentError, tercel.InvalidModelError) as error:
            if len(rows) == 1:
                return [error]
        return [self.predict([row])[0] for row in rows]

    @serve.batch  # type: ignore[untyped-decorator]
    async def answer(self, rows: list[Row]) -> list[JSONResponse]:
        headers = {"batch-size": str(len(rows))}
        return [
            JSONResponse({"error": f"the model cannot take these values of {list(row)}: {result}"}, 400)
            if isinstance(result, tercel.Error)
            else JSONResponse({name: as_json(output) for name, output in result.items()}, headers=headers)
            for row, result in zip(rows, await asyncio.to_thread(self.predict, rows), strict=True)
        ]

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            row = read_row(self.predictor.session.model, await request.body())
        except ValueError as error:
            return JSONResponse({"error": str(error)}, 400)
        response: JSONResponse = await self.answer(row)
        return response


def serve_model(arguments: argparse.Namespace) -> None:
    if any(spec.container for spec in tercel.Model(arguments.model).inputs):
        raise ValueError("the model's inputs must be tensors")
    if arguments.address:
        ray.init(arguments.address)
    else:
        ray.init("local", include_dashboard=False)
    deployment = serve.deployment(
        ModelServer,
        num_replicas=arguments.replicas,
        ray_actor_options={"num_cpus": arguments.cpus_per_replica},
        max_ongoing_requests=2 * arguments.batch_size,  # One batch gathers while another runs.
    )
    application = deployment.bind(put_model(arguments.model), arguments.batch_size, arguments.batch_wait_ms / 1000)
    serve.start(http_options={"host": arguments.host, "port": arguments.port})
    serve.run(application, name="tercel")
    print(f"Serving on http://{arguments.host}:{arguments.port}", flush=True)
    try:
        signal.pause()
    except KeyboardInterrupt:
        serve.delete("tercel")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="an .onnx or .tflite file, whose first axes are the rows")
    parser.add_argument(
        "--host", default="127.0.0.1", help="anyone who can reach it can run the model (default: loopback)"
    )
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--address", help="a cluster's address (default: start Ray on this machine)")
    parser.add_argument("--replicas", type=int, default=1)
    parser.add_argument("--cpus-per-replica", type=int, default=1)
    parser.add_argument("--batch-size", type=int, default=32, help="the most requests in a batch")
    parser.add_argument("--batch-wait-ms", type=float, default=2, help="how long a request waits for others")
    try:
        serve_model(parser.parse_args())
    except (OSError, ValueError, tercel.Error) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
