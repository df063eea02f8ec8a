"""Every builtin that Tercel supports has a model that is checked against LiteRT, here or in its own file."""

import numpy as np
import pytest
import test_tflite_hash_tables as hash_tables
import test_tflite_loops as loops
import test_tflite_models as models
import test_tflite_recurrent as recurrent
import test_tflite_signals as signals
import test_tflite_stablehlo as stablehlo
import test_tflite_variables as variables
import test_tflite_vision as vision
import test_tflite_weights as weights
from test_tflite_operators import CASES, single_operator
from tflite_quantizer import Quantized, one_operator
from tflite_writer import Graph, check_stream, floats, integers, schema, table

import tercel

NOT_OPERATORS = {"CUSTOM", "DELEGATE", "PLACEHOLDER_FOR_GREATER_OP_CODES"}
BUILTINS = {name for name in vars(schema.BuiltinOperator) if name.isupper()} - NOT_OPERATORS

LAYERS = [recurrent.lstm, recurrent.sequence_lstm, recurrent.bidirectional_lstm, recurrent.svdf]
LAYERS += [recurrent.rnn, recurrent.sequence_rnn, recurrent.bidirectional_rnn]

# For the builtins that need several operators, subgraphs or runs, or special tensors.
MODELS = [
    *(make(recurrent.Layer(), []) for make in LAYERS),
    *(vision.suppression(version, floats(30, 4), floats(30), 5, 0.3, 0) for version in (4, 5)),
    loops.recurrence(),
    models.branching(),
    models.composite(),
    signals.parts_of(*signals.spectrum(floats(4, 8), (4, 8))),
    variables.running_total(),
    weights.densified(),
    one_operator("DEQUANTIZE", [Quantized(integers(9, dtype=np.int8), 0.5, 3, fed=True)]),
    one_operator("QUANTIZE", [Quantized(integers(9, dtype=np.int8), 0.5, 3, fed=True)], None, np.uint8, 0.25, 100),
]


def uses_in(graph):
    return tercel.Model(graph.to_bytes()).operators


def add_bare(graph, names):
    """Adds operators with no operands, and only the options without which the file would be invalid."""
    callee = Graph(graph.model).index
    options = {
        "IF": table("IfOptions", then_subgraph_index=callee, else_subgraph_index=callee),
        "WHILE": table("WhileOptions", cond_subgraph_index=callee, body_subgraph_index=callee),
        "CALL_ONCE": table("CallOnceOptions", init_subgraph_index=callee),
        "STABLEHLO_COMPOSITE": table("StableHLOCompositeOptions", decomposition_subgraph_index=callee),
    }
    for name in names:
        graph.add(name, [], options.get(name), out=[])
    return graph


def supported_builtins():
    graph = add_bare(Graph(), BUILTINS)
    assert {use.name for use in uses_in(graph)} == BUILTINS
    return {use.name for use in uses_in(graph) if use.supported}


def all_models():
    """Each with an operator that it tests. In MODELS, those are the ones that CASES lacks."""
    yield from ((case.id, single_operator(*case.values)) for case in CASES)
    alone = {case.id for case in CASES}
    hlo_models = [*stablehlo.MODELS.values(), *(graph for graph, _ in stablehlo.UPDATES)]
    for graph in [*MODELS, *hlo_models, *hash_tables.lookups(), *signals.RANDOM_MODELS.values(), *vision.CUSTOM_MODELS]:
        yield from ((use.name, graph) for use in uses_in(graph) if use.name not in alone)


@pytest.mark.parametrize("graph", MODELS, ids=lambda graph: "+".join(use.name for use in uses_in(graph)))
def test_model_agrees_with_litert(graph):
    check_stream(graph, [graph.feeds] * 2)


def test_every_supported_builtin_has_a_model():
    assert {name for name, _ in all_models()} & BUILTINS == supported_builtins()
    assert len(supported_builtins()) >= 130
