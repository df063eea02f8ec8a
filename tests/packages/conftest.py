import os
import socket
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# These are read on import, here and in every process that a test starts.
os.environ |= {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this keeps Ray on loopback.
    "RAY_USAGE_STATS_ENABLED": "0",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_OFFLINE": "true",
}


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def offline():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.fail("this test needs a network that has only loopback; run scripts/test-python-packages")
