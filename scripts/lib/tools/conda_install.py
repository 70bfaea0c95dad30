"""Installs conda-forge packages: conda_install.py PREFIX SPEC...

Apart from scripts/tools because it needs py-rattler, which that script installs first.
"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve
from rattler.exceptions import SolverError


async def main(prefix: Path, specs: list[str]) -> int:
    # Next to the prefix, so that files are hard-linked into it and not copied.
    with tempfile.TemporaryDirectory(dir=prefix.parent) as downloads:
        try:
            records = await solve(
                ["conda-forge"],
                specs,
                gateway=Gateway(cache_dir=Path(downloads, "index")),
                virtual_packages=VirtualPackage.detect(),
            )
        except SolverError as error:
            print(f"conda-forge has no build for this platform: {error}", file=sys.stderr)
            return os.EX_UNAVAILABLE
        await install(records, prefix, cache_dir=Path(downloads, "packages"), show_progress=False)
    return os.EX_OK


if __name__ == "__main__":
    sys.exit(asyncio.run(main(Path(sys.argv[1]), sys.argv[2:])))
