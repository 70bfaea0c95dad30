"""Follows a page of the manual as its reader would, with the commands and files that it prints.

Each `sh` block is run and must succeed. A `text` block is what the command before it prints: each
of its lines must be a whole line of the output, in any order and with any spacing, and `…` stands
for any text. A comment on the line before a block, which readers do not see, changes that:

    <!-- file: NAME -->           the reader saves the block under this name
    <!-- keeps running -->        it runs in the first terminal, and the page goes on in a second
    <!-- repeat -->               it only looks, so it is run until it prints what the page shows
    <!-- in first terminal -->    the text appears there, after what was shown before
    <!-- not run: WHY -->         it is skipped

Two comments stand alone: `<!-- ctrl-c -->` stops the first terminal's command, and `<!-- ends -->`
waits for its end. It must exit with 0.
"""

import os
import re
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from harness.processes import BINARY, ROOT, environment, free_port
from waiting import PATIENCE, PAUSE, wait_for

STEP = re.compile(
    r"^<!-- (?P<alone>ctrl-c|ends) -->$"
    r"|^(?:<!-- (?P<mark>[^\n]*) -->\n)?```(?P<language>\w*)\n(?P<text>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
# Another program may have the port that the pages use.
PORT = "8080"


@dataclass
class Step:
    mark: str
    language: str
    text: str
    shown: str = ""


def read_steps(page):
    steps = []
    for it in STEP.finditer(page):
        step = Step(it["alone"] or it["mark"] or "", it["language"] or "", it["text"] or "")
        if step.language == "text" and not step.mark:
            steps[-1].shown += step.text
        else:
            steps.append(step)
    return steps


def missing(shown, output):
    """The lines of the page that the output does not have."""
    printed = [" ".join(line.split()) for line in output.splitlines()]

    def is_printed(line):
        pattern = ".*".join(map(re.escape, " ".join(line.split()).split("…")))
        return any(re.fullmatch(pattern, it) for it in printed)

    return [line for line in shown.splitlines() if line.strip() and not is_printed(line)]


class Reader:
    """Starts in a directory that stands in for the checkout, with `home` as the home directory."""

    def __init__(self, home, patience=PATIENCE, **variables):
        self.patience = patience
        self.directory = home / "checkout"
        self.directory.mkdir()
        (self.directory / "examples").symlink_to(ROOT / "examples")
        (home / "bin").mkdir()
        (home / "bin/elastic-cluster").symlink_to(Path(BINARY).resolve())
        self.variables = environment(HOME=home, TMPDIR=home, **variables)
        self.variables["PATH"] = f"{home}/bin:{self.variables['PATH']}"
        self.log, self.place = home / "first-terminal", home / "place"
        self.first_terminal, self.seen = None, 0

    def follow(self, page):
        steps = read_steps(page.replace(PORT, str(free_port())))
        try:
            for step in steps:
                self.take(step)
        finally:
            if self.first_terminal:
                self.first_terminal.kill()
                self.first_terminal.wait()
                # Pytest shows this when a test has failed.
                print(self.log.read_text()[-8000:])

    def take(self, step):
        match step.mark.partition(": "), step.language:
            case ("not run", _, _), _:
                pass
            case ("file", _, name), _:
                (self.directory / name).write_text(step.text)
            case ("keeps running", _, _), "sh":
                self.start(step.text)
            case ("ctrl-c", _, _), _:
                os.killpg(self.first_terminal.pid, signal.SIGINT)
                assert self.first_terminal.wait(self.patience) == 0
            case ("ends", _, _), _:
                assert self.first_terminal.wait(self.patience) == 0
            case ("in first terminal", _, _), "text":
                self.watch(step.text)
            case ("" | "repeat" as mark, _, _), "sh":
                self.run(step, self.patience if mark else 0)
            case _:
                assert step.language not in ("sh", "text"), f"no such comment: {step.mark}"

    def start(self, command):
        assert not self.first_terminal or self.first_terminal.poll() is not None
        self.seen = 0
        with self.log.open("w") as log:
            self.first_terminal = subprocess.Popen(
                ["bash", "-c", f"exec {command}"],
                cwd=self.directory,
                env=self.variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def watch(self, shown):
        def lines():
            return self.log.read_text().splitlines(keepends=True)[self.seen :]

        def has_come():
            has_ended = self.first_terminal.poll() is not None
            return not missing(shown, "".join(lines())) or has_ended

        wait_for(has_come, self.patience)
        new = lines()
        assert missing(shown, "".join(new)) == []
        self.seen += min(n for n in range(len(new) + 1) if not missing(shown, "".join(new[:n])))

    def run(self, step, seconds):
        deadline = time.monotonic() + seconds
        while True:
            result = subprocess.run(
                ["bash", "-e", "-o", "pipefail", "-c", f"{step.text}pwd >'{self.place}'"],
                cwd=self.directory,
                env=self.variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=2 * self.patience,
            )
            lacking = missing(step.shown, result.stdout)
            if result.returncode == 0 and not lacking:
                break
            assert time.monotonic() < deadline, (
                f"{step.text}exited with {result.returncode}, lacks {lacking}:\n{result.stdout}"
            )
            time.sleep(4 * PAUSE)
        self.directory = Path(self.place.read_text().strip())
