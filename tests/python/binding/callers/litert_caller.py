"""Uses LiteRT's interpreter as applications do, on the models in the current folder, and pickles all that it sees."""

import pickle
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

random = np.random.default_rng(0)
seen = {}


def raises(kind, action):
    try:
        action()
    except kind:
        return True
    return False


def ports(interpreter):
    return [interpreter.get_input_details(), interpreter.get_output_details()]


def noise(*shape):
    return random.standard_normal(shape, np.float32)


interpreter = Interpreter(model_path="signed.tflite", num_threads=2)
seen["before allocation"] = ports(interpreter)
seen["tensors"] = [interpreter.get_tensor_details(index) for index in range(interpreter.num_subgraphs())]
[left, right], [total, product] = ([port["index"] for port in side] for side in ports(interpreter))
early = [
    raises(RuntimeError, interpreter.invoke),
    raises(ValueError, lambda: interpreter.set_tensor(left, noise(1, 3))),
    raises(ValueError, lambda: interpreter.get_tensor(total)),
]

interpreter.allocate_tensors()
given = noise(1, 3)
interpreter.set_tensor(left, given)
interpreter.set_tensor(right, noise(1, 3))
given[:] = 0
interpreter.invoke()
seen["results"] = [interpreter.get_tensor(index) for index in (left, total, product)]

write, read = interpreter.tensor(left), interpreter.tensor(total)
for frame in range(2):
    write()[0] = frame
    interpreter.invoke()
    seen[f"frame {frame}"] = read().copy()

for shape, strict in [((4, 3), True), ((2, 5), False), ((2, 1, 2), False)]:
    for index in (left, right):
        interpreter.resize_tensor_input(index, shape, strict=strict)
    early.append(raises(RuntimeError, interpreter.invoke))
    interpreter.allocate_tensors()
    seen[f"shapes for {shape}"] = [port["shape"] for side in ports(interpreter) for port in side]
    for index in (left, right):
        interpreter.set_tensor(index, noise(*shape))
    interpreter.invoke()
    seen[f"results for {shape}"] = interpreter.get_tensor(product)
interpreter.reset_all_variables()

interpreter = Interpreter(model_content=Path("signed.tflite").read_bytes())
seen["signatures"] = interpreter.get_signature_list()
runner = interpreter.get_signature_runner("combine")
seen["signature results"] = [runner(right=noise(rows, 3), left=noise(rows, 3)) for rows in (1, 6, 2)]
for key in seen["signatures"]:
    other = interpreter.get_signature_runner(key)
    seen[f"details of {key}"] = [other.get_input_details(), other.get_output_details()]
early += [
    raises(ValueError, interpreter.get_signature_runner),
    raises(ValueError, lambda: interpreter.get_signature_runner("gone")),
    raises(ValueError, lambda: runner(left=noise(1, 3))),
    raises(ValueError, lambda: runner(left=noise(1, 3), wrong=noise(1, 3))),
]

interpreter = Interpreter(Path("quantized.tflite"))
interpreter.allocate_tensors()
seen["quantized tensors"] = interpreter.get_tensor_details()
[given], [result] = ports(interpreter)
scale, zero_point = given["quantization"]
integers = np.round(random.uniform(-1, 1, given["shape"]) / scale + zero_point).astype(given["dtype"])
interpreter.set_tensor(given["index"], integers)
interpreter.invoke()
seen["quantized result"] = interpreter.get_tensor(result["index"])

seen["errors"] = [
    *early,
    raises(ValueError, lambda: interpreter.set_tensor(given["index"], integers.astype(np.float32))),
    raises(ValueError, lambda: interpreter.set_tensor(given["index"], integers.tolist())),
    raises(ValueError, lambda: interpreter.set_tensor(given["index"], integers[0])),
    raises(ValueError, lambda: interpreter.set_tensor(999, integers)),
    raises(ValueError, lambda: interpreter.get_tensor(999)),
    raises(RuntimeError, lambda: interpreter.resize_tensor_input(given["index"], [1, 9], strict=True)),
    raises(ValueError, lambda: Interpreter("gone.tflite")),
    raises(ValueError, lambda: Interpreter(model_content=b"not a model at all")),
    raises(ValueError, lambda: Interpreter("signed.tflite", num_threads=0)),
    raises(ValueError, Interpreter),
]
assert all(seen["errors"]), seen["errors"]

Path("seen.pickle").write_bytes(pickle.dumps(seen))
