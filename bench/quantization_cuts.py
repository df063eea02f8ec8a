"""Opens a model at each place where it quantizes as it runs.

A last bit there can move a value by a whole step, which each later layer spreads: ONNX Runtime's own optimisation
levels part that way. Once opened, two engines quantize the same floats, so each stretch must agree as floats do.
"""

from pathlib import Path

import onnx


def open_at_quantizers(source: Path, folder: Path) -> tuple[Path, Path, dict[str, str]]:
    """Writes the model with the quantizers' operands as further outputs, and that again with inputs to stand for them.

    Also returns the input that stands for each operand.
    """
    model = onnx.load(source)
    quantizers = [node for node in model.graph.node if node.op_type == "DynamicQuantizeLinear"]
    stand_ins = {node.input[0]: f"{node.input[0]}.given" for node in quantizers}
    model.graph.output.extend(map(floats_of_any_shape, stand_ins))
    onnx.save(model, tapped := folder / "tapped.onnx")

    model.graph.input.extend(map(floats_of_any_shape, stand_ins.values()))
    for node in quantizers:
        node.input[0] = stand_ins[node.input[0]]
    onnx.save(model, opened := folder / "opened.onnx")
    return tapped, opened, stand_ins


def floats_of_any_shape(name: str) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
