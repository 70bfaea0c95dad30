"""The scale benchmark at its smallest, so that it cannot rot. Its timings mean nothing here."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from harness.processes import ROOT

# For each scenario, a few words from each kind of row.
ROWS = {
    "large": [
        "ledger writes",
        "at rest: API writes",
        "has the new epoch",
        "until it is replaced",
        "Every connection breaks",
        "peak memory of the standby",
        "The leader is killed",
        "Ten times the workers",
    ],
    "many": ["the others' latency", "Both replicas are replaced", "The leader is killed"],
    "stampede": ["join at one instant"],
    "cores": ["on one core", "on two cores"],
    "strangers": ["pods of no cluster"],
    "heartbeat": ["Server CPU for one heartbeat"],
    "pods": ["from apply to created"],
    "agent": ["An idle agent"],
    "routing": ["Routing"],
    "engine_rows": ["Placement", "The ledger"],
}
# These do not depend on the machine's speed.
MUST_BE_NONE = ("false failures", "leases lost", "at rest: API writes")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("scenario", ROWS)
def test_a_scenario_gives_its_rows_and_harms_no_worker(scenario, tmp_path):
    if scenario == "routing" and not all(map(shutil.which, ("nginx", "wrk"))):
        pytest.skip("needs nginx and wrk")
    path = os.pathsep.join(str(ROOT / it) for it in (".", "tests", "sdk/python/src"))
    figures = tmp_path / "figures.json"
    options = ["--small", f"--only={scenario}", f"--json={figures}", f"--logs={tmp_path}"]

    table = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.scale", *options],
        env=os.environ | {"PYTHONPATH": path},
        text=True,
    )

    rows = json.loads(figures.read_text())["rows"]
    assert [it for it in ROWS[scenario] if it not in table] == []
    assert len(table.splitlines()) == 2 + len(rows)
    counts = [row for row in rows if any(it in row["work"] for it in MUST_BE_NONE)]
    assert counts or scenario not in ("large", "many", "stampede")
    assert [row for row in counts if row["measured"]] == []
