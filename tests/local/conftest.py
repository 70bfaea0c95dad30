import sys
from contextlib import ExitStack

import pytest
from commands import Shell
from local.harness import Run


def pytest_runtest_setup():
    if sys.platform != "linux":
        pytest.skip("these tests follow processes through /proc")


@pytest.fixture
def ec(tmp_path):
    """Runs commands against what `start` has started."""
    return Shell(tmp_path, ("--local",))


@pytest.fixture
def start(tmp_path):
    """Starts a manifest, whose workers run a shell script after the harness's prelude."""
    with ExitStack() as stack:

        def start(cluster, script=""):
            run = Run(tmp_path, cluster, script)
            stack.callback(run.close)
            return run

        yield start
