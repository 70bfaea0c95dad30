"""Lets a test stand in for PerShard processes, by writing to their state directories."""

import os
import signal
from pathlib import Path

from commands import Shell
from local.harness import call, manifest
from waiting import PATIENCE, wait_for

# What the process finds at its start is noted then, since a copy that came later would be too late.
SCRIPT = """
found=$EC_SHARD_TOKEN-$EC_SHARD-$$
cp -R "$EC_STATE_DIR" "$found" && cp "$EC_CHECKPOINT_FILE" "$found.checkpoint"
note start "found=$found name=$EC_SHARD_NAME directory=$EC_STATE_DIR file=$EC_CHECKPOINT_FILE" \\
  "url=$EC_AGENT_URL agent=$(cut -d' ' -f4 /proc/$PPID/stat)"
idle
"""


class Holder:
    """One process of one shard."""

    def __init__(self, run, note):
        self.shard, self.name, self.worker = int(note.shard), note.name, note.worker
        self.directory, self.checkpoint_file = Path(note.directory), Path(note.file)
        self._note, self._found = note, run.directory / note.found

    @property
    def found(self):
        """The files that it started with."""
        return {it.name: it.read_bytes() for it in self._found.iterdir()}

    @property
    def checkpoint(self):
        """The one that it started with."""
        return self._found.with_suffix(".checkpoint").read_bytes()

    def write(self, **files):
        for name, content in files.items():
            (self.directory / name).write_bytes(content)

    def call(self, method, path, body=None):
        return call(method, f"{self._note.url}/shards/{self.name or self.shard}/{path}", body)

    def commit(self, checkpoint=None):
        """Returns whether a standby has the version."""
        status, answer = self.call("POST", "state-directory/commit?wait=true", checkpoint)
        assert status == 200, answer
        return answer["copied"]

    def crash(self):
        os.kill(int(self._note.pid), signal.SIGKILL)

    def kill_pod(self):
        os.kill(int(self._note.agent), signal.SIGKILL)


class Service:
    """A running cluster. `first` is the first process of its lowest shard."""

    def __init__(self, start, replicas=2, process=None, **shards):
        self.shards = shards if "names" in shards else {"count": 1} | shards
        process = {"mode": "PerShard", "stopGraceSeconds": 2 * PATIENCE} | (process or {})
        self.run = start(manifest(replicas=replicas, process=process, shards=self.shards), SCRIPT)
        self.ec = Shell(self.run.directory, ("--local",))
        self._seen = 0
        count = self.run.settled(replicas)["shards"]["count"]
        self.first = self.next_holders(count)[0]
        if shards.get("standbys") and replicas > 1:
            self.wait_for_row(lambda it: "standby" in it)

    def next_holders(self, count):
        """The processes that start next, by shard."""
        notes = self.run.wait_for_notes("start", self._seen + count)[self._seen :][:count]
        self._seen += count
        return sorted((Holder(self.run, it) for it in notes), key=lambda it: it.shard)

    def next_holder(self):
        return self.next_holders(1)[0]

    def move(self, holder):
        """To the other of two workers."""
        self.ec(f"move demo {holder.shard} {other(holder)}")
        return self.next_holder()

    def edit_shards(self, **shards):
        self.shards |= shards
        self.run.edit(shards=self.shards)

    def wait_for_row(self, condition):
        """Of the lowest shard, in the command `shards`."""
        return wait_for(lambda: condition(row := self.ec.json("shards demo")[0]) and row)

    def events(self, reason):
        return [it["message"] for it in self.ec.json("events demo") if it["reason"] == reason]

    def wait_for_event(self, reason):
        return wait_for(lambda: self.events(reason))[0]


def other(holder):
    return "demo-1" if holder.worker == "demo-0" else "demo-0"
