"""A language model of one layer, with the inputs and outputs that ONNX Runtime GenAI's model builder writes."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx_writer import IR_VERSION, ints, noise

VOCABULARY, HEADS, KEY_HEADS, HEAD_SIZE, CONTEXT = 260, 4, 2, 16, 512
WIDTH = HEADS * HEAD_SIZE
PAST = {"present.0.key": "past_key_values.0.key", "present.0.value": "past_key_values.0.value"}


def decoder(successors=None):
    """Its weights are noise. With `successors`, each of those tokens is followed by one that it maps to."""
    angles = np.outer(np.arange(CONTEXT), 0.5 ** np.arange(HEAD_SIZE // 2)).astype(np.float32)
    bigrams = np.zeros((VOCABULARY, VOCABULARY), np.float32)
    for token, successor in (successors or {}).items():
        bigrams[token, successor] = 1000
    constants = {
        "packed_qkv": noise(VOCABULARY, (HEADS + 2 * KEY_HEADS) * HEAD_SIZE),
        "head": noise(WIDTH, VOCABULARY),
        "bigrams": bigrams,
        "cos": np.cos(angles),
        "sin": np.sin(angles),
        "ones": ints(1),
        "one": np.array(1),
    }
    nodes = [
        helper.make_node("ReduceSum", ["attention_mask", "ones"], ["counts"], keepdims=0),
        helper.make_node("Sub", ["counts", "ones"], ["last"]),
        helper.make_node("Cast", ["last"], ["seqlens_k"], to=TensorProto.INT32),
        helper.make_node("Shape", ["attention_mask"], ["mask_shape"]),
        helper.make_node("Gather", ["mask_shape", "one"], ["length"]),
        helper.make_node("Cast", ["length"], ["total"], to=TensorProto.INT32),
        helper.make_node("Gather", ["packed_qkv", "input_ids"], ["qkv"]),
        helper.make_node(
            "GroupQueryAttention",
            ["qkv", "", "", *PAST.values(), "seqlens_k", "total", "cos", "sin"],
            ["attended", *PAST],
            domain="com.microsoft",
            num_heads=HEADS,
            kv_num_heads=KEY_HEADS,
            do_rotary=1,
        ),
        helper.make_node("MatMul", ["attended", "head"], ["scores"]),
        helper.make_node("Gather", ["bigrams", "input_ids"], ["bias"]),
        helper.make_node("Add", ["scores", "bias"], ["logits"]),
    ]

    def cache(name, length):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", KEY_HEADS, length, "head_size"])

    inputs = [
        helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "sequence"]),
        helper.make_tensor_value_info("attention_mask", TensorProto.INT64, ["batch", "total_sequence"]),
        *(cache(name, "past_sequence") for name in PAST.values()),
    ]
    outputs = [
        helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", "sequence", VOCABULARY]),
        *(cache(name, "total_sequence") for name in PAST),
    ]
    initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "decoder", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()
