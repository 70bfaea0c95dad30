"""Copies a state directory between two agents, beside a plain TLS stream on the same link."""

import argparse
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, redirect_stdout
from pathlib import Path
from statistics import median

from harness.keys import make_certificate
from local.harness import Run, call, manifest

from benchmarks.scale.daemons import listening

MIB = 1 << 20
RANK = """
note start "directory=$EC_STATE_DIR" "url=$EC_AGENT_URL" "agent=$(cut -d' ' -f4 /proc/$PPID/stat)"
idle
"""
NGINX = """
daemon off; master_process off; user root root; pid nginx.pid;
events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .;
  fastcgi_temp_path .; scgi_temp_path .; uwsgi_temp_path .;
  output_buffers 1 256k;
  server {{
    listen 127.0.0.1:{port} ssl; ssl_protocols TLSv1.3;
    ssl_certificate tls/tls.crt; ssl_certificate_key tls/tls.key;
    root {root};
  }}
}}
"""


def timed(action: Callable[[], object]) -> float:
    """What earlier runs have written is first flushed, so that it slows none of them."""
    os.sync()
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def peak_mib(pid: str) -> tuple[float, float]:
    """The most that was resident, and how much of what is resident now is the binary's pages."""
    status = Path("/proc", pid, "status").read_text()
    peak, files = (int(re.findall(rf"{it}:\s*(\d+)", status)[0]) for it in ("VmHWM", "RssFile"))
    return peak / 1024, files / 1024


def measure(directory: Path, size: int, runs: int) -> list[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    cluster = manifest(replicas=2, process={"mode": "PerRank"})
    with closing(Run(directory, cluster, RANK)) as run:
        sender, receiver = run.wait_for_notes("start", 2)
        tls, fetched = make_certificate(directory / "tls"), directory / "fetched"
        (directory / "nginx.conf").write_text(NGINX.format(port=port, root=sender.directory))
        nginx = ["nginx", "-e", "stderr", "-p", directory, "-c", "nginx.conf"]

        def commit(query: str) -> None:
            status, answer = call("POST", f"{sender.url}/state-directory/commit{query}")
            if status != 200 or answer["copied"] != bool(query):
                raise RuntimeError(f"the commit has failed: {answer}")

        def fetch(name: str, to: Path) -> None:
            url, trust = f"https://127.0.0.1:{port}/{name}", ["--cacert", str(tls / "ca.crt")]
            subprocess.run(["curl", "-fsS", "--noproxy", "*", *trust, "-o", to, url], check=True)

        def one_run(file: Path) -> dict[str, float]:
            with file.open("wb") as content:
                content.writelines(os.urandom(MIB) for _ in range(size))
            file.chmod(0o444)
            seconds = {
                "curl from nginx, into nothing": timed(lambda: fetch(file.name, Path(os.devnull))),
                "curl from nginx, into a file": timed(lambda: fetch(file.name, fetched)),
            }
            fetched.unlink()
            os.sync()
            began = time.perf_counter()
            commit("")
            made = time.perf_counter()
            # The directory is unchanged, so this only waits for the copy.
            commit("?wait=true")
            seconds["The copy between agents"] = time.perf_counter() - made
            seconds["Making the version, and the copy"] = time.perf_counter() - began
            file.unlink()
            return seconds

        with listening(port, directory, *nginx):
            results = [one_run(Path(sender.directory, f"data-{it}")) for it in range(runs)]
        peaks = [peak_mib(it.agent) for it in (sender, receiver)]
        run.stop()

    lines = ["| | MiB a second: median (range) |", "|---|---|"]
    for name in results[0]:
        speeds = [size / it[name] for it in results]
        lines.append(
            f"| {name} | {median(speeds):,.0f} ({min(speeds):,.0f} to {max(speeds):,.0f}) |"
        )
    for role, (peak, files) in zip(("sender", "receiver"), peaks, strict=True):
        lines.append(f"\nThe {role} peaked at {peak:.0f} MiB, {files:.0f} of them its binary.")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark copies", description=__doc__)
    parser.add_argument("--mib", type=int, default=2048, help="the state's size (default: 2048)")
    parser.add_argument("--runs", type=int, default=5, help="default: 5")
    options = parser.parse_args()
    if min(options.mib, options.runs) < 1:
        parser.error("--mib and --runs must be at least 1")
    with tempfile.TemporaryDirectory() as directory, redirect_stdout(sys.stderr):
        lines = measure(Path(directory), options.mib, options.runs)
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
