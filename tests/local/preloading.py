"""What the tests of `process.preload` share: a module to preload, and a script."""

import sys

import pytest
from local.harness import manifest

NOTE = """
import os, signal, sys, time

def note(event, **fields):
    names = {"worker": "EC_WORKER", "rank": "RANK", "local": "LOCAL_RANK", "epoch": "EC_EPOCH"}
    # A server does not notice what is read from a copy.
    variables = dict(os.environ)
    fields.update({field: variables.get(name) for field, name in names.items()}, pid=os.getpid())
    with open("journal", "a") as journal:
        journal.write(" ".join([event, *(f"{k}={v}" for k, v in fields.items())]) + "\\n")
"""

HEAVY = """
note("import", threads=os.environ.get("OMP_NUM_THREADS"))
importer, flavour = os.getpid(), os.environ.get("FLAVOUR")
while os.path.exists("hold"):
    time.sleep(0.02)
"""

TRAIN = """
warm = "heavy" in sys.modules
import heavy
note("start", warm=warm, importer=heavy.importer, flavour=heavy.flavour)
time.sleep(600)
"""


@pytest.fixture
def preload(start, tmp_path):
    """With `shell`, the command is that script, in which `$python` is an interpreter."""

    def preload(module="", script=TRAIN, shell=None, command=None, **process):
        (tmp_path / "heavy.py").write_text(NOTE + HEAVY + module)
        (tmp_path / "train.py").write_text(NOTE + script)
        command = command or (["sh", "work.sh"] if shell else [sys.executable, "train.py"])
        cluster = manifest(
            command,
            process={"mode": "PerRank", "preload": ["heavy"]} | process,
            stability={"windowSeconds": 0, "maxWaitSeconds": 600},
        )
        (container,) = cluster["spec"]["template"]["spec"]["containers"]
        # So that the agent's guess, which is python3, is this interpreter.
        container["env"] = [{"name": "PATH", "value": f"{sys.prefix}/bin:/usr/bin:/bin"}]
        return start(cluster, f"python={sys.executable}\n{shell}")

    return preload
