"""A session's profile, in the trace format that ONNX Runtime writes and that Chrome and Perfetto show."""

import json
import os
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_MOST_EVENTS = 1_000_000  # As in ONNX Runtime: a profile that is never ended must not fill the memory.


class Profile:
    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        moment = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(self.start_ns // 10**9))
        self._path = f"{prefix}_{moment}_{self.start_ns // 10**6 % 1000:03}.json"
        self._events: list[dict[str, Any]] = []

    def add(self, category: str, name: str, start_ns: int, end_ns: int, **details: Any) -> None:
        if len(self._events) < _MOST_EVENTS:
            place = {"pid": os.getpid(), "tid": threading.get_native_id()}
            times = {"ts": (start_ns - self.start_ns) // 1000, "dur": (end_ns - start_ns) // 1000}
            self._events.append({"cat": category, "name": name, "ph": "X", "args": details} | place | times)

    def add_run(self, start_ns: int, workloads: Sequence[Mapping[str, Any]], provider: str) -> None:
        """Only each workload's duration is measured, so they are laid end to end from the run's start."""
        now = start_ns
        for workload in workloads:
            end = now + int(1e9 * workload["seconds"])
            self.add("Node", f"{workload['node']}_kernel_time", now, end, op_name=workload["op"], provider=provider)
            now = end
        self.add("Session", "model_run", start_ns, time.time_ns())

    def write(self) -> str:
        Path(self._path).write_text(json.dumps(self._events), "utf-8")
        return self._path
