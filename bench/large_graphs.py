"""Shows that loading and planning take linear time, in nodes and in bytes.

Each model is loaded, prepared (planned, with its weights packed) and run, on one thread, and its answers are checked.
Preparing stops at the first graph break, so what follows one is planned in the first run.
Times are processor time, and the least of several.
"""

import argparse
import sys
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from large_graph_files import FORMATS, FORMS, X, make_graph
from numpy.typing import NDArray

import tercel

REPEATS = 3
MOST_GROWTH = 3  # Of the time for a node, over ten times the nodes. Caches and page faults make it more than 1.
WIDTH = 4096  # Each layer of the heavy model has 64 MiB.

Arrays = Mapping[str, NDArray[np.float32]]


def stage_seconds(model: Path, inputs: Arrays, answers: Arrays) -> NDArray[np.float64]:
    """Of loading, preparing and the first run."""
    marks = [time.process_time()]
    session = tercel.Session(model, threads=1)
    marks.append(time.process_time())
    session.prepare()
    marks.append(time.process_time())
    outputs = session.run(inputs)
    marks.append(time.process_time())
    if not all(np.array_equal(outputs[name], answer) for name, answer in answers.items()):
        sys.exit(f"{model} gives a wrong answer")
    return np.diff(marks)


def least_seconds(model: Path, inputs: Arrays, answers: Arrays) -> NDArray[np.float64]:
    return np.asarray(np.min([stage_seconds(model, inputs, answers) for _ in range(REPEATS)], axis=0))


def node_microseconds(folder: Path, form: str, file_format: str, nodes: int) -> NDArray[np.float64]:
    graph = make_graph(form, nodes)
    path = folder / f"{form}_{nodes}.{file_format}"
    if not path.exists():
        path.write_bytes(FORMATS[file_format](graph))
    return 1e6 / nodes * least_seconds(path, {"t0": X}, {f"t{index}": y for index, y in graph.answers.items()})


def write_heavy_model(path: Path, layers: int) -> None:
    """Each layer rotates a vector by one place. The zeros of the weights are holes in their file."""
    size = 4 * WIDTH * WIDTH
    model = onnx.ModelProto(ir_version=10, opset_import=[onnx.helper.make_opsetid("", 21)])
    model.graph.input.append(onnx.helper.make_tensor_value_info("x0", onnx.TensorProto.FLOAT, [1, WIDTH]))
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info(f"x{layers}"))
    weights = np.memmap(path.with_suffix(".data"), np.float32, "w+", shape=(layers, WIDTH, WIDTH))
    for layer in range(layers):
        weights[layer, np.arange(WIDTH) - 1, np.arange(WIDTH)] = 1
        model.graph.node.add(op_type="MatMul", input=[f"x{layer}", f"w{layer}"], output=[f"x{layer + 1}"])
        tensor = model.graph.initializer.add(name=f"w{layer}", data_type=onnx.TensorProto.FLOAT, dims=[WIDTH, WIDTH])
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": f"{path.stem}.data", "offset": layer * size, "length": size}.items():
            tensor.external_data.add(key=key, value=str(value))
    path.write_bytes(model.SerializeToString())


def report_heavy_model(folder: Path, layers: int) -> None:
    path = folder / "heavy.onnx"
    write_heavy_model(path, layers)
    x = np.arange(WIDTH, dtype=np.float32)[None]
    seconds = least_seconds(path, {"x0": x}, {f"x{layers}": np.roll(x, layers)})
    path.with_suffix(".data").unlink()
    print(f"| {layers / 16:.2f} | {' | '.join(f'{1e3 * stage:.1f}' for stage in seconds)} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser("bench/run large_graphs.py", description=__doc__)
    parser.add_argument("--only", nargs="*", choices=FORMS, default=list(FORMS), help="the forms of graph")
    parser.add_argument("--nodes", type=int, default=10_000, help="in the smaller graphs (default: 10000)")
    parser.add_argument("--layers", type=int, default=40, help="of 64 MiB; 0 leaves that model out (default: 40)")
    parser.add_argument("--folder", type=Path, default=Path(__file__).parents[1] / "build/bench/large")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)

    sizes = [arguments.nodes, 10 * arguments.nodes]
    print(f"Microseconds a node, at {sizes[0]:,} / {sizes[1]:,} nodes:\n")
    print("| Graph | Format | Load | Prepare | First run |\n|---|---|--:|--:|--:|")
    is_linear = True
    for form in arguments.only:
        for file_format in FORMATS:
            small, large = (node_microseconds(arguments.folder, form, file_format, nodes) for nodes in sizes)
            cells = " | ".join(f"{a:.1f} / {b:.1f}" for a, b in zip(small, large, strict=True))
            print(f"| {form.replace('_', ' ')} | {file_format} | {cells} |", flush=True)
            is_linear &= bool(large.sum() <= MOST_GROWTH * small.sum())
    if arguments.layers > 0:
        print("\n| GiB of external data | Load, ms | Prepare | First run |\n|--:|--:|--:|--:|")
        for layers in (max(arguments.layers // 10, 1), arguments.layers):
            report_heavy_model(arguments.folder, layers)
    return 0 if is_linear else 1


if __name__ == "__main__":
    sys.exit(main())
