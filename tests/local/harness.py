"""Runs `elastic-cluster local`, and watches it as a user would: its output and its API."""

import json
import os
import re
import signal
import subprocess
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

from harness.processes import BINARY, ROOT
from waiting import PATIENCE, wait_for, wait_to_match

EXAMPLES = ROOT / "examples"

# Each line of the journal is one append, so their order is the order in which things happened.
PRELUDE = """
note() { echo "$* pid=$$ worker=$EC_WORKER epoch=$EC_EPOCH shard=$EC_SHARD rank=$RANK" >>journal; }
idle() { while :; do sleep 1 & wait; done; }
await() { until [ -e "$1" ]; do sleep 0.05; done; }
"""

# Notes an `overlap` if anything of the shard's last run is alive, and ignores SIGTERM.
EXCLUSIVE = """
for pid in $(cat "pids-$EC_SHARD" 2>/dev/null); do [ ! -e "/proc/$pid" ] || note overlap; done
trap '' TERM
setsid sleep 600 &
echo $$ $! >"pids-$EC_SHARD"
trap 'note term' TERM
note start "agent=$(cut -d' ' -f4 /proc/$PPID/stat)"
idle
"""

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def call(method, url, body=None, headers=None):
    """Returns the status and the body, which is parsed if it is JSON."""
    request = urllib.request.Request(url, body, headers or {}, method=method)
    try:
        response = DIRECT.open(request, timeout=PATIENCE)
    except urllib.error.HTTPError as refusal:
        response = refusal
    with response:
        is_json = "json" in response.headers.get("Content-Type", "")
        return response.status, json.load(response) if is_json else response.read()


def is_alive(pid):
    """A zombie counts, as it has not been reaped."""
    return Path("/proc", str(pid)).exists()


def manifest(command=("sh", "work.sh"), replicas=1, **spec):
    """A cluster that starts when all its workers are there, and then resizes without a wait."""
    container = {"name": "work", "image": "unused", "command": list(command)}
    sizes = {"minWorkers": replicas, "maxWorkers": 4, "replicas": replicas}
    template = {"spec": {"containers": [container]}}
    return {
        "apiVersion": "elasticcluster.dev/v1",
        "kind": "ElasticCluster",
        "metadata": {"name": "demo"},
        "spec": sizes | {"stability": {"windowSeconds": 0}, "template": template} | spec,
    }


def per_shard(count=1, grace=PATIENCE * 2, **spec):
    process = {"mode": "PerShard", "stopGraceSeconds": grace}
    return manifest(process=process, shards={"count": count}, **spec)


def with_shards(replicas=1, **shards):
    """As `per_shard`, with all of `spec.shards` given."""
    cluster = per_shard(replicas=replicas)
    cluster["spec"]["shards"] = shards
    return cluster


def run_to_end(*arguments, directory=None):
    command = [BINARY, "local", *map(str, arguments)]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=PATIENCE)


class Run:
    """One `elastic-cluster local`. Runs in the same directory share their state and journal."""

    def __init__(self, directory, cluster, script=""):
        self.directory = directory
        self.file = directory / "cluster.yaml"
        self.save(cluster if isinstance(cluster, str) else json.dumps(cluster))
        (directory / "work.sh").write_text(PRELUDE + script)
        (directory / "journal").touch()
        with (directory / "output").open("w") as output:
            self.process = subprocess.Popen(
                [BINARY, "local", self.file.name],
                cwd=directory,
                env={"PATH": os.environ["PATH"], "TMPDIR": str(directory)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def save(self, text):
        draft = self.directory / "draft"
        draft.write_text(text)
        draft.replace(self.file)

    def edit(self, **spec):
        cluster = json.loads(self.file.read_text())
        cluster["spec"] |= spec
        self.save(json.dumps(cluster))

    def edit_shards(self, **shards):
        self.edit(shards=json.loads(self.file.read_text())["spec"]["shards"] | shards)

    def touch(self, name):
        (self.directory / name).touch()

    def output(self):
        return (self.directory / "output").read_text()

    def wait_for_output(self, pattern):
        return wait_for(lambda: re.search(pattern, self.output()))

    def notes(self, event=None):
        """What the processes wrote with `note EVENT NAME=VALUE...`, oldest first."""
        notes = []
        for line in (self.directory / "journal").read_text().split("\n")[:-1]:
            name, *fields = line.split()
            notes.append(SimpleNamespace(event=name, **dict(it.split("=", 1) for it in fields)))
        return [note for note in notes if event in (None, note.event)]

    def wait_for_notes(self, event, count=1):
        wait_for(lambda: len(self.notes(event)) >= count)
        return self.notes(event)

    def events(self):
        return [note.event for note in self.notes()]

    def get(self, path):
        """Reads the coordination API with the command that `local` prints."""
        token, url = self.wait_for_output(r'\$\(cat (.+)\)" (\S+)/cluster-state\n').groups()
        headers = {"Authorization": f"Bearer {Path(token).read_text()}"}
        return call("GET", f"{url}/{path}", headers=headers)

    def state(self, condition=lambda state: True):
        """Waits for a `cluster-state` that meets the condition."""

        def met():
            status, state = self.get("cluster-state")
            return status == 200 and condition(state) and state

        return wait_for(met)

    def wait_for_shards(self, **counts):
        """Waits until so many shards are in each of these states."""
        __tracebackhide__ = True
        return wait_to_match(self.state, {"shards": counts})

    def settled(self, workers):
        def is_settled(state):
            shards = state.get("shards", {})
            sizes = {state["worldSize"], len(state["workers"])}
            running = shards.get("active") == shards.get("count")
            return state["phase"] == "Running" and sizes == {workers} and running

        return self.state(is_settled)

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def exit_code(self):
        return self.process.wait(PATIENCE)

    def stop(self):
        self.press_ctrl_c()
        return self.exit_code()

    def survivors(self):
        """The live processes that inherited this run's TMPDIR, whoever their parent is by now."""
        mark, found = os.fsencode(f"TMPDIR={self.directory}"), []
        for environment in Path("/proc").glob("[0-9]*/environ"):
            try:
                if mark in environment.read_bytes().split(b"\0"):
                    found.append(int(environment.parent.name))
            except OSError:
                continue
        return found

    def agent_of(self, pod):
        """The id of its process."""
        for pid in self.survivors():
            with suppress(OSError):
                words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
                variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
                if words[1:2] == [b"agent"] and f"HOSTNAME={pod}".encode() in variables:
                    return pid
        raise AssertionError(f"{pod} has no agent")

    def close(self):
        self.process.kill()
        self.process.wait()
        # Pytest shows this when a test has failed.
        print(self.output()[-8000:], (self.directory / "journal").read_text()[-4000:], sep="\n")
        wait_for(lambda: not self.survivors())
