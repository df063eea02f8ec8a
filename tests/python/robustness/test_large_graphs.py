"""Graphs so deep or so wide that recursion over them would overflow a stack. bench/large_graphs.py times them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from large_graph_files import FORMATS, FORMS, X, make_graph

import tercel

NODES = 6000
STACK_BYTES = 192 << 10  # 32 for each node, which is less than any frame takes.


@pytest.fixture
def small_stack():
    usual = threading.stack_size(STACK_BYTES)
    with ThreadPoolExecutor(1) as thread:
        yield thread
    threading.stack_size(usual)


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize("form", FORMS)
def test_a_large_graph_is_loaded_run_and_freed_on_a_small_stack(form, file_format, small_stack):
    graph = make_graph(form, NODES)
    model = FORMATS[file_format](graph)
    for disabled in ([], ["ConstantFolding"], ["all"]):
        outputs = small_stack.submit(
            lambda disabled=disabled: tercel.Session(model, disabled_mutators=disabled).run({"t0": X})
        ).result()
        assert list(outputs) == [f"t{index}" for index in graph.answers]
        assert all(map(np.array_equal, outputs.values(), graph.answers.values()))


def test_deeply_nested_concatenations_are_seldom_copied():
    plan = tercel.Session(make_graph("nested_concatenations", 2000).to_onnx()).plan()
    assert sum(workload["op"] not in ("Unary", "Region") for workload in plan["workloads"]) < 20
