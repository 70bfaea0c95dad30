"""`process.preload`: when a fork server takes a process, and when that starts cold instead."""

import functools
import os
import signal
import subprocess
import sys

import pytest
from commands import Shell, facts
from local.harness import is_alive, manifest
from local.preloading import NOTE, TRAIN, preload
from waiting import stays, wait_for

__all__ = ["preload"]


def wait_until_warm(run, servers):
    """Returns the note of the last server. Only a server imports with no epoch."""

    def imports():
        notes = [it for it in run.notes("import") if it.epoch == "None"]
        return notes if len(notes) >= servers else None

    notes = wait_for(imports)
    run.state(lambda state: all(worker["ready"] for worker in state["workers"]))
    return notes[-1]


def restart(run):
    starts = run.notes("start")
    os.kill(int(starts[-1].pid), signal.SIGKILL)
    return run.wait_for_notes("start", len(starts) + 1)[-1]


def why_cold(run):
    return facts(Shell(run.directory, ("--local",))("status demo")).get("Cold start", "")


def test_each_local_rank_is_a_fork_of_its_own_server_in_every_epoch(preload):
    run = preload(perWorker=2)
    run.wait_for_notes("start", 2)

    for starts in 4, 6:
        restart(run)
        run.wait_for_notes("start", starts)

    servers = run.notes("import")
    assert [(it.rank, it.epoch, it.threads) for it in servers] == [("None", "None", "1")] * 2
    expected = {(it.local, it.pid, epoch) for it in servers for epoch in "123"}
    assert {(it.rank, it.importer, it.epoch) for it in run.notes("start")} == expected
    assert run.stop() == 0
    assert run.survivors() == []


def test_a_resize_waits_until_the_new_worker_is_warm(preload):
    run = preload()
    (first,) = run.wait_for_notes("start")
    run.touch("hold")
    run.edit(replicas=2)
    wait_for(lambda: "demo-1" in [note.worker for note in run.notes("import")])

    assert stays(lambda: is_alive(first.pid), True, seconds=1)
    (run.directory / "hold").unlink()

    assert {(it.epoch, it.warm) for it in run.wait_for_notes("start", 3)[1:]} == {("2", "True")}


def test_a_server_that_is_killed_is_replaced_and_its_rank_goes_on(preload):
    run = preload(script="signal.signal(signal.SIGUSR1, lambda *_: sys.exit(42))" + TRAIN)
    (first,) = run.wait_for_notes("start")

    os.kill(int(first.importer), signal.SIGKILL)

    replacement = wait_until_warm(run, servers=2)
    assert (run.state()["failures"]["total"], is_alive(first.pid)) == (0, True)
    os.kill(int(first.pid), signal.SIGUSR1)
    run.wait_for_output("exited with code 42")
    assert run.wait_for_notes("start", 2)[1].importer == replacement.pid


def test_a_changed_list_of_modules_is_taken_up_without_a_restart(preload):
    run = preload(preload=["colorsys"])
    (first,) = run.wait_for_notes("start")

    run.edit(process={"mode": "PerRank", "preload": ["heavy"]})

    wait_until_warm(run, servers=1)
    assert (first.warm, is_alive(first.pid)) == ("False", True)
    assert restart(run).warm == "True"


# No GPU is needed to see what happens when PyTorch says that it has one in use.
USES_CUDA = "sys.modules['torch.cuda'] = type('cuda', (), {'is_initialized': lambda: True})"
STEP = """curl -s --noproxy '*' -d '{"step": 1}' "$EC_AGENT_URL/progress" """
THREAD = "import threading; threading.Thread(target=time.sleep, args=[600]).start()"


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"preload": ["heavy", "absent"]}, "preloading absent raised ModuleNotFoundError"),
        ({"module": "os.environ['RANK']"}, "preloading heavy raised KeyError"),
        ({"module": "arguments = sys.argv[1:]"}, "preloading heavy reads the command's arguments"),
        ({"module": USES_CUDA}, "initialises CUDA"),
        ({"module": THREAD}, "starts a thread"),
        ({"shell": "$python - <train.py"}, "standard input"),
        ({"shell": "setpriv --no-new-privs $python train.py"}, "confined"),
        ({"shell": f"{STEP}; PYTHONPATH=/code $python train.py"}, "is PYTHONPATH replaced"),
    ],
    ids=["missing", "failing", "arguments", "CUDA", "a thread", "no script", "confinement", "path"],
)
def test_ranks_start_cold_and_status_says_why(preload, options, why):
    run = preload(**options)

    assert run.wait_for_notes("start")[0].warm == "False"
    wait_for(lambda: why in why_cold(run))
    state = run.state(lambda state: state["workers"][0]["ready"])
    assert (state["epoch"], state["failures"]["total"]) == (1, 0)


@pytest.mark.parametrize(
    "shell",
    [
        "$python train.py; exit 1",
        "export UNREAD=1 PYTHONPATH=$PYTHONPATH:/nowhere; exec $python -u -m train",
        "./tool",
        "$python -c 'import os, sys; os.system(sys.executable + \" train.py\")'",
    ],
    ids=["a shell", "variables of no consequence", "a console script", "a launcher"],
)
def test_the_first_server_serves_however_the_script_is_launched(preload, tmp_path, shell):
    (tmp_path / "tool").write_text(f"#!{sys.executable}\n{NOTE}{TRAIN}")
    (tmp_path / "tool").chmod(0o755)

    run = preload(shell=shell)

    assert run.wait_for_notes("start")[0].importer == run.notes("import")[0].pid
    assert len(run.notes("import")) == 1


@pytest.mark.parametrize(
    ("shell", "why"),
    [
        ("FLAVOUR=secret $python train.py", "another FLAVOUR"),
        ("MALLOC_ARENA_MAX=1 $python train.py", "another MALLOC_ARENA_MAX"),
        ("$python -O train.py", "other options"),
        ("venv/bin/python train.py", "another interpreter"),
        ("mkdir -p code; cp -n train.py heavy.py code; $python code/train.py", "another heavy"),
    ],
    ids=["a variable that is read", "a native one", "options", "interpreter", "search path"],
)
def test_a_process_that_would_import_otherwise_starts_cold_once(preload, tmp_path, shell, why):
    if "venv" in shell:
        subprocess.run(
            [sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True
        )
    run = preload(shell=shell)
    (first,) = run.wait_for_notes("start")

    learned = wait_until_warm(run, servers=2)

    wait_for(lambda: why in why_cold(run))
    second = restart(run)
    assert (first.warm, second.importer, second.flavour) == ("False", learned.pid, first.flavour)
    assert "secret" not in run.output()


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ("echo 'flavour = \"new\"' >>heavy.py", "changed on disk"),
        ("echo 'flavour = \"new\"' >extra.py", "another extra"),
    ],
    ids=["a module is edited", "an optional module is installed"],
)
def test_a_server_is_replaced_when_its_modules_change_on_disk(preload, change, why):
    module = "try:\n    from extra import flavour\nexcept ImportError:\n    pass\n"
    run = preload(module, shell=f"[ $EC_EPOCH != 2 ] || {change}; $python train.py")
    run.wait_for_notes("start")

    second = restart(run)

    assert (second.warm, second.flavour) == ("False", "new")
    wait_for(lambda: why in why_cold(run))
    wait_until_warm(run, servers=2)
    third = restart(run)
    assert (third.warm, third.flavour) == ("True", "new")


def test_a_program_that_imports_no_listed_module_is_not_reported(preload):
    probe = "import importlib.util; print(importlib.util.find_spec('heavy').name, 'is there')"
    run = preload(shell=f'$python -O -c "{probe}"; $python train.py')

    assert run.wait_for_notes("start")[0].warm == "True"
    run.wait_for_output("heavy is there")
    assert run.stop() == 0
    assert "a process is starting cold" not in run.output()


def test_an_import_may_run_python_itself(preload):
    run = preload("import subprocess; subprocess.run([sys.executable, '-c', ''], check=True)")

    assert run.wait_for_notes("start")[0].warm == "True"


@pytest.mark.parametrize(("name", "value"), [("RANK", "0"), ("LOCAL_RANK", "1")])
def test_a_module_that_reads_the_rank_gets_the_right_one_from_a_cold_start(preload, name, value):
    run = preload(f"flavour = os.environ.get('{name}')", shell="LOCAL_RANK=1 $python train.py")

    (rank,) = run.wait_for_notes("start")

    assert (rank.warm, rank.flavour) == ("False", value)
    wait_for(lambda: f"reads {name} as it is imported" in why_cold(run))


def test_a_descriptor_that_the_agent_has_inherited_keeps_no_start_cold(preload, monkeypatch):
    with open(os.devnull) as file:
        inheriting = functools.partial(subprocess.Popen, pass_fds=[file.fileno()])
        monkeypatch.setattr(subprocess, "Popen", inheriting)
        run = preload()

    assert run.wait_for_notes("start")[0].warm == "True"


def test_a_zombie_that_an_import_has_left_holds_up_no_restart(preload):
    module = "import subprocess; left = subprocess.Popen('true')\n"
    run = preload(module + "os.waitid(os.P_PID, left.pid, os.WEXITED | os.WNOWAIT)")
    run.wait_for_notes("start")

    assert restart(run).warm == "True"


def test_another_sitecustomize_runs_in_cold_and_warm_processes(preload, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import sys; sys.path.append('/added')")
    script = "note('site', file=sys.modules['sitecustomize'].__file__, last=sys.path[-1])" + TRAIN
    run = preload(script=script, shell="PYTHONPATH=$PYTHONPATH:$PWD/site $python train.py")
    run.wait_for_notes("start")
    wait_until_warm(run, servers=2)

    restart(run)

    assert [it.warm for it in run.notes("start")] == ["False", "True"]
    expected = (str(tmp_path / "site/sitecustomize.py"), "/added")
    assert [(it.file, it.last) for it in run.notes("site")] == [expected] * 2


@pytest.mark.parametrize("modules", [[], ["json"]])
def test_what_a_rank_prints_is_in_the_log_at_once_as_under_torchrun(start, modules):
    command = [sys.executable, "-c", "import time; print('step', 6 * 7); time.sleep(600)"]
    run = start(manifest(command, process={"mode": "PerRank", "preload": modules}))

    run.wait_for_output("step 42")
