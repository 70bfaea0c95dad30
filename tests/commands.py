"""Runs the commands for people, and reads what they print."""

import contextlib
import json
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from harness.processes import BINARY, environment
from waiting import PATIENCE, wait_for

ESCAPE = "\x1b"


@dataclass
class Shell:
    """Adds `options`, which say where the cluster is, to each command. Words have no spaces."""

    directory: Path
    options: tuple = ()
    variables: dict = field(default_factory=dict)
    program: tuple = (BINARY,)

    def start(self, line, **streams):
        return subprocess.Popen(
            [*self.program, *line.split(), *self.options],
            cwd=self.directory,
            env=environment(TERM="xterm") | self.variables,
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
        )

    def input(self, given):
        """A file with these bytes, for `stdin`."""
        file = tempfile.TemporaryFile()  # noqa: SIM115
        file.write(given)
        file.seek(0)
        return file

    def run(self, line, code=0, given=b""):
        """Returns standard output and standard error."""
        with self.input(given) as stdin, ended(self.start(line, stdin=stdin)) as process:
            output, errors = process.communicate(timeout=2 * PATIENCE)
        assert process.returncode == code, f"`{line}` gave {process.returncode}: {output}{errors}"
        return output, errors

    def __call__(self, line, given=b""):
        return self.run(line, given=given)[0]

    def json(self, line):
        return json.loads(self(f"{line} -o json"))

    def refusal(self, line, given=b""):
        """The last thing that a failing command says."""
        output, errors = self.run(line, 1, given)
        assert output == "", output
        return errors.splitlines()[-1].removeprefix("elastic-cluster: ")

    @contextlib.contextmanager
    def background(self, line, stdin=None):
        """Both streams go to one file."""
        log = self.directory / f"{line}.log".replace("/", " ")
        with log.open("w") as output:
            process = self.start(line, stdin=stdin, stdout=output, stderr=output)
        with ended(process):
            yield Job(process, log)


@dataclass
class Job:
    process: subprocess.Popen
    log: Path

    def wait_for(self, pattern):
        try:
            return wait_for(lambda: re.search(pattern, self.log.read_text()))
        except AssertionError:
            raise AssertionError(f"no {pattern!r} in:\n{self.log.read_text()}") from None

    def last_line(self, code=0):
        """Waits for its end."""
        assert self.process.wait(PATIENCE) == code, self.log.read_text()
        return self.log.read_text().splitlines()[-1]


@contextlib.contextmanager
def ended(process):
    with process:
        try:
            yield process
        finally:
            process.kill()


def table(output, first_head):
    """The rows of the table that begins with this head, cut where the heads begin."""
    (block,) = (it for it in output.split("\n\n") if it.startswith(first_head))
    heads, *lines = block.splitlines()
    starts = [it.start() for it in re.finditer(r"\S+( \S+)*", heads)]
    cuts = [slice(*ends) for ends in zip(starts, [*starts[1:], None], strict=True)]
    return [{heads[cut].strip(): line[cut].strip() for cut in cuts} for line in lines]


def column(output, first_head, head):
    return [row[head] for row in table(output, first_head)]


def facts(output):
    """The lines of `status` that have the form `Label:  fact`."""
    return dict(re.findall(r"^([A-Z][\w ]+):  +(.*)$", output, re.MULTILINE))
