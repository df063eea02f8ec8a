"""The example that serves a model over HTTP."""

import json
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx.parser
import pytest

pytestmark = pytest.mark.usefixtures("offline")

PORT = 8123
MODEL = """<ir_version: 8, opset_import: ["" : 17]>
g (float[rows,?] x, int32[rows] key) => (float[rows,?] y, float[rows] found) <float[3] table = {10, 20, 30}> {
    y = Sqrt(x)
    found = Gather(table, key)
}"""


@pytest.fixture(scope="module", autouse=True)
def server(root, offline, tmp_path_factory):
    path = tmp_path_factory.mktemp("serve") / "model.onnx"
    path.write_bytes(onnx.parser.parse_model(MODEL).SerializeToString())
    command = [
        sys.executable,
        root / "examples/ray/serve_model.py",
        path,
        "--port",
        str(PORT),
        "--batch-wait-ms",
        "300",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("Serving on") for line in process.stdout)
            yield
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=120)


def post(body):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        reply = opener.open(f"http://127.0.0.1:{PORT}", content, timeout=60)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return reply.status, json.load(reply), int(reply.headers.get("batch-size", 0))


def post_together(bodies):
    with ThreadPoolExecutor(len(bodies)) as pool:
        return list(pool.map(post, bodies))


def test_it_listens_on_loopback_alone():
    rows = [line.split() for name in ("tcp", "tcp6") for line in Path("/proc/net", name).read_text().splitlines()]
    assert {row[1] for row in rows if row[1].endswith(f":{PORT:04X}")} == {f"0100007F:{PORT:04X}"}


def test_requests_share_a_batch_and_each_gets_its_own_row():
    replies = post_together([{"x": [n * n, -1], "key": n % 3} for n in range(8)])
    assert [reply[:2] for reply in replies] == [(200, {"y": [n, None], "found": 10 + n % 3 * 10}) for n in range(8)]
    assert max(size for _, _, size in replies) > 1


def test_a_row_that_the_model_refuses_fails_alone():
    good, bad = post_together([{"x": [4], "key": 0}, {"x": [4], "key": 3}])
    assert (good[:2], bad[0]) == ((200, {"y": [2], "found": 10}), 400)
    assert "key" in bad[1]["error"]


def test_rows_of_different_lengths_are_all_answered():
    assert [body["y"] for _, body, _ in post_together([{"x": [9] * n, "key": 0} for n in (1, 2)])] == [[3], [3, 3]]


@pytest.mark.parametrize(
    ("body", "saying"),
    [
        ({"x": [[1]], "key": 0}, "input 'x': its shape is [1, 1]"),
        ({"x": [1, [2]], "key": 0}, "input 'x'"),
        ({"x": ["1"], "key": 0}, "input 'x': its elements must be float32"),
        ({"x": None, "key": 0}, "input 'x'"),
        ({"x": [1], "key": 0.5}, "input 'key': its elements must be int32"),
        ({"x": [1], "key": 2**40}, "input 'key'"),
        ({"x": [1]}, "must be ['x', 'key'], not ['x']"),
        ([1], "must be ['x', 'key']"),
        (b"\xff{", "must be JSON with the inputs ['x', 'key']"),
    ],
)
def test_a_malformed_request_gets_a_400_that_names_the_input(body, saying):
    status, reply, _ = post(body)
    assert status == 400
    assert saying in reply["error"]
