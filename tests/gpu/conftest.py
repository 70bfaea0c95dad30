"""These tests need a GPU, and are in no tier. docs/gpus.md says how to run them."""

import os
import subprocess

import pytest
from gpu.jobs import DEVICE
from local.conftest import pytest_runtest_setup, start

__all__ = ["pytest_runtest_setup", "start"]


@pytest.fixture(scope="session")
def python():
    python = os.environ.get("EC_TORCH_PYTHON")
    probe = [python, "-c", f"import torch; torch.ones(1, device={DEVICE!r})"]
    if not python or subprocess.run(probe).returncode:
        pytest.skip("EC_TORCH_PYTHON names no interpreter whose PyTorch can use a GPU")
    return python
