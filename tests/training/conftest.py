import os

import pytest
from local.conftest import pytest_runtest_setup, start

__all__ = ["pytest_runtest_setup", "start"]


@pytest.fixture(scope="session")
def python():
    """An interpreter that has PyTorch and scikit-learn."""
    if "EC_TORCH_PYTHON" not in os.environ:
        pytest.fail("set EC_TORCH_PYTHON to $(scripts/tools torch)/python, as scripts/test does")
    return os.environ["EC_TORCH_PYTHON"]


@pytest.fixture(scope="session")
def trainer_python():
    """An interpreter that has transformers and accelerate too."""
    if "EC_TRAINER_PYTHON" not in os.environ:
        pytest.fail("set EC_TRAINER_PYTHON to $(scripts/tools trainer)/python")
    return os.environ["EC_TRAINER_PYTHON"]
