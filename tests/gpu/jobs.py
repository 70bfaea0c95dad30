"""Manifests for this directory's scripts."""

import os
from pathlib import Path

from harness.processes import ROOT
from local.harness import manifest
from training.history import PYTHONPATH

# With `cpu`, the scripts themselves can be tried on a machine that has no GPU.
DEVICE = os.environ.get("EC_TEST_DEVICE", "cuda")
# A rank that waited out its grace would take longer than this.
PATIENCE = 90


def job(python, script, *arguments, replicas=2, min_workers=None, variables=(), **process):
    path = f"{PYTHONPATH}:{ROOT}/tests/training:."
    variables = {"PYTHONPATH": path, "OMP_NUM_THREADS": "1", **dict(variables)}
    variables |= {"DEVICE": DEVICE, "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")}
    process = {"mode": "PerRank", "preload": ["torch"], "stopGraceSeconds": 2 * PATIENCE} | process
    cluster = manifest(
        map(str, [python, Path(__file__).with_name(script), *arguments]),
        replicas,
        minWorkers=min_workers or replicas,
        process=process,
        tolerance={"maxConsecutiveFailures": 20},
    )
    (container,) = cluster["spec"]["template"]["spec"]["containers"]
    container["env"] = [{"name": name, "value": value} for name, value in variables.items()]
    return cluster
