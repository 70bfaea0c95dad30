"""A shard that changes a little of its state ten times a second, and notes when it runs.

Its argument is the number of files that share the 50 MB. With `commit`, it commits each change.
"""

import os
import random
import signal
import sys
import threading
import time
from pathlib import Path

import elastic_cluster as ec

SIZE, WRITE, WRITES = 50_000_000, 4096, 3
FILES, COMMITS = int(sys.argv[1]), "commit" in sys.argv


def note(event: str, **fields: object) -> None:
    fields |= {"time": time.time(), "worker": os.environ["EC_WORKER"]}
    with open("journal", "a") as journal:
        journal.write(" ".join([event, *(f"{k}={v}" for k, v in fields.items())]) + "\n")


def change(directory: Path, step: int) -> None:
    for _ in range(WRITES):
        with (directory / str(random.randrange(FILES))).open("r+b") as file:
            file.seek(random.randrange(SIZE // FILES - WRITE))
            file.write(os.urandom(WRITE))
    (directory / "step").write_text(str(step))


def work(shard: ec.Shard, running: threading.Event) -> None:
    directory = shard.state_directory
    assert directory
    step = int((directory / "step").read_text()) if (directory / "step").exists() else 0
    if not step:
        for number in range(FILES):
            (directory / str(number)).write_bytes(os.urandom(SIZE // FILES))
    note("start", step=step)
    running.set()
    while FILES and not shard.stopping.is_set():
        step += 1
        change(directory, step)
        if COMMITS and shard.commit(wait=True).copied:
            note("copied", step=step)
        shard.stopping.wait(0.1)
    shard.stopping.wait()
    note("stop", step=step)


def main() -> None:
    threads: list[threading.Thread] = []

    def start(shard: ec.Shard) -> None:
        running = threading.Event()
        threads.append(threading.Thread(target=work, args=[shard, running]))
        threads[-1].start()
        running.wait()

    if shard := ec.current_shard():
        signal.signal(signal.SIGTERM, lambda *_: shard.stopping.set())
        start(shard)
        ec.report_ready()
        threads.pop().join()
    else:
        ec.report_ready()
        ec.Worker(start=start, stop=lambda _: threads.pop().join()).run()


if __name__ == "__main__":
    main()
