"""The pages in docs/reference are what scripts/generate would write."""

import subprocess
import sys
from pathlib import Path

from harness.processes import BINARY

ROOT = Path(__file__).parents[2]


def pages(directory):
    return {it.name: it.read_text(encoding="utf-8") for it in directory.iterdir()}


def test_the_generated_pages_are_not_stale(tmp_path):
    generator = ROOT / "scripts" / "lib" / "reference.py"

    subprocess.run([sys.executable, generator, BINARY, tmp_path], check=True)

    assert pages(ROOT / "docs" / "reference") == pages(tmp_path), "run scripts/generate"
