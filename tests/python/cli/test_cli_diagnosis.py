"""`tercel verify`, `profile`, `inspect --dot` and `execute-network`."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import small_models
from onnx import helper
from onnx_writer import graph_model, noise

HOSTILE = '"><script>document.title="taken"</script>&lt;\\N'


@pytest.fixture
def model(cli):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"], name=HOSTILE),
        helper.make_node("Relu", ["product"], ["positive"]),
        helper.make_node("Softmax", ["positive"], ["y"], name="last"),
    ]
    onnx.save(graph_model(nodes, {"x": noise(2, 3)}, constants={"w": noise(3, 5)}), "model.onnx")
    return "model.onnx"


@pytest.mark.parametrize("backend", ["CpuAcc", "GpuAcc", "CpuRef"])
def test_verify_checks_every_workload_on_backends_named_as_in_arm_nn(cli, model, backend):
    result = cli.json("verify", model, "--backend", backend, "--strict")
    assert (result["agrees"], result["workloads"], result["fault"]) == (True, 2, None)


def test_verify_passes_on_trained_models(cli, models):
    for case in json.loads((models / "cases.json").read_text()):
        inputs = models / "cases" / f"{Path(case['model']).stem}.input.npz"
        assert cli.json("verify", models / case["model"], "--input", inputs)["agrees"]


def test_profile_counts_work_and_writes_a_trace(cli, model):
    workloads = cli.json("profile", model, "--trace", "trace.json")["workloads"]
    assert [(workload["node"], workload["multiply_adds"]) for workload in workloads] == [(HOSTILE, 30), ("last", 0)]
    first, second = json.loads((cli.folder / "trace.json").read_text())["traceEvents"]
    assert (first["ts"], second["ts"]) == (0, pytest.approx(1000 * workloads[0]["ms"]))


def test_a_thread_estimate_names_the_steps_that_stay_on_one_thread(cli, model):
    estimate = cli.json("profile", model, "--estimate-threads", 16, "--runs", 2)
    assert {(step["node"], step["tasks"]) for step in estimate["limiting_steps"]} == {(HOSTILE, 1), ("last", 1)}
    for step in estimate["limiting_steps"]:
        assert step["lost_ms"] == pytest.approx(step["ms"] * 15 / 16)
    assert estimate["efficiency"] == pytest.approx(estimate["one_thread_ms"] / estimate["ms"] / 16)


def test_names_stay_text_in_the_report(cli, model):
    cli("profile", model, "--html", "report.html")
    assert not re.search(r"<script|https?:", (cli.folder / "report.html").read_text())


@pytest.mark.skipif(not shutil.which("chromium"), reason="scripts/test --full installs Chromium")
def test_a_browser_builds_the_reports_three_figures_and_its_table(cli, model):
    cli("profile", model, "--html", "report.html")
    browser = [
        "chromium",
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        f"--user-data-dir={cli.folder}/browser",
        "--dump-dom",
    ]
    page = subprocess.check_output([*browser, (cli.folder / "report.html").as_uri()], text=True, timeout=120)
    assert (page.count("<svg"), page.count("</tr>")) == (3, 3)
    assert "<title>model.onnx</title>" in page
    assert '&lt;script&gt;document.title="taken"&lt;/script&gt;&amp;lt;' in page


def test_dot_draws_the_graph_before_and_after_the_mutators(cli, model):
    dot = cli("inspect", model, "--dot").stdout
    assert re.findall(r'(before|after)\d+ \[label="(\w+)', dot) == [
        *(("before", op) for op in ("MatMul", "Unary", "Softmax")),
        *(("after", op) for op in ("MatMul", "Softmax")),
    ]
    assert "after0 -> after1;" in dot
    assert "script" not in re.sub(r'"(\\.|[^"\\])*"', "", dot)


def test_execute_network_reads_and_writes_text_tensors(cli, model):
    np.savetxt("in.txt", noise(2, 3), newline="\r\n")
    flags = ["-m", model, "-c", "CpuAcc", "-c", "CpuRef", "--number-of-threads", 1, "--enable-fast-math"]
    result = cli("execute-network", *flags, "-d", "in.txt", "-w", "out.txt", "-I", 3)
    name, *values = (cli.folder / "out.txt").read_text().split()
    powers = np.exp(np.maximum(noise(2, 3) @ noise(3, 5), 0))
    np.testing.assert_allclose(np.float32(values), (powers / powers.sum(1, keepdims=True)).ravel(), rtol=1e-5)
    assert (name, result.stdout.count("Inference time")) == ("y:", 3)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_execute_network_keeps_every_digit_of_a_wide_integer(cli, dtype):
    Path("model.onnx").write_bytes(small_models.identity(dtype, [3]))
    limits = np.iinfo(dtype)
    numbers = f"{limits.min} {2**53 + 1} {limits.max}"
    Path("in.txt").write_text(numbers)
    assert cli("execute-network", "-m", "model.onnx", "-d", "in.txt").stdout.startswith(f"y: {numbers}\n")
    for misfit in (limits.max + 1, 0.5):
        Path("in.txt").write_text(f"1 2 {misfit}")
        cli.refuses("execute-network", "-m", "model.onnx", "-d", "in.txt", saying=["cannot hold", str(misfit)])


@pytest.mark.parametrize(("text", "message"), [("1 2 3", "3 numbers"), ("1 2 x 4 5 6", "value 3 is 'x'")])
def test_execute_network_refuses_a_wrong_tensor_file(cli, model, text, message):
    (cli.folder / "in.txt").write_text(text)
    cli.refuses("execute-network", "-m", model, "-d", "in.txt", saying=["in.txt", message])


@pytest.mark.parametrize(
    "command", ["run", "prepare", "bench", "profile", "verify", "inspect", "devices", "execute-network"]
)
def test_help_has_an_example_and_json(cli, command):
    usage = cli(command, "--help").stdout
    assert f"Example: tercel {command} " in usage
    assert "--json" in usage
