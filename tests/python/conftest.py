import os
import signal
from pathlib import Path

import pytest

# Before pyarrow, which would load the system's C++ runtime; conda's PyTorch needs its own.
import torch  # noqa: F401

from cluster import imitation, mount, mount_program  # noqa: F401

ROOT = Path(__file__).resolve().parents[2]

# For the processes that tests start.
os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT / "python"), str(ROOT / "tests/python")])

# A shell starts a background job with SIGINT ignored, and every process here would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """No test sees the user's cache, or that of another test."""
    monkeypatch.setenv("MDSIO_CACHE", str(tmp_path_factory.mktemp("cache")))
