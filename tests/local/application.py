"""Lets a test stand in for a PerWorker process, by calling that process's local API."""

from local.harness import call
from waiting import wait_for

SCRIPT = """
trap 'note term; await go; exit' TERM
note start "url=$EC_AGENT_URL"
idle
"""


class Application:
    def __init__(self, note):
        self.worker, self.pid, self.url = note.worker, int(note.pid), note.url

    def call(self, method, path, body=None):
        return call(method, f"{self.url}/{path}", body)

    def refusal(self, method, path, body=None):
        status, problem = self.call(method, path, body)
        assert status >= 400, problem
        return status, problem["code"]

    def assignment(self):
        status, assignment = self.call("GET", "assignment")
        assert status == 200, assignment
        return assignment

    def grants(self):
        """By shard. The coordinator's role is under None."""
        return {grant.get("shard"): grant for grant in self.assignment()["grants"]}

    def wait_for_grant(self, shard):
        return wait_for(lambda: self.grants().get(shard))
