"""docs/tutorials/training.md, as it is printed there."""

import os
import re
from pathlib import Path

from harness.processes import ROOT
from local.walkthrough import Reader
from training.history import PATIENCE


def test_the_training_tutorial_shows_what_its_reader_sees(python, tmp_path):
    path = f"{Path(python).parent}:{os.environ['PATH']}"
    reader = Reader(tmp_path, PATIENCE, PATH=path, PYTHONPATH=ROOT / "sdk/python/src")

    reader.follow((ROOT / "docs/tutorials/training.md").read_text())

    starts = re.findall(r"rank 0 of \d starts at step (\d+)", reader.log.read_text())
    first, *later = map(int, starts)
    assert len(later) >= 3
    assert first == 0 < later[0]
    assert later == sorted(later)
