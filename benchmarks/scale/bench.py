"""What every scenario is given."""

import argparse
import sys
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from harness.processes import BINARY

T = TypeVar("T")


@dataclass
class Bench:
    options: argparse.Namespace
    logs: Path
    # The operator.
    binary: Path = Path(BINARY)
    # Figures that go into the JSON beside the rows, for a plot.
    series: dict[str, Any] = field(default_factory=dict)

    def pick(self, full: T, small: T, given: T | None = None) -> T:
        """A size or a duration, unless an option has `given` one."""
        return (small if self.options.small else full) if given is None else given

    def baseline(self) -> "Bench | None":
        """The same, with the build that `--baseline` names."""
        binary = self.options.baseline
        return replace(self, binary=binary.resolve(), series={}) if binary else None

    def directory(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.logs))


def example(name: str, binary: Path = Path(BINARY)) -> Path:
    """Cargo puts the examples beside the binary."""
    return binary.parent / "examples" / name


def say(progress: str) -> None:
    print(time.strftime("%H:%M:%S"), progress, file=sys.stderr, flush=True)
