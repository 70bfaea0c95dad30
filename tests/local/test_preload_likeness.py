"""A fork of a warm interpreter runs a command as `python` does: same output, same exit code."""

import os
import py_compile
import re
import shlex
import signal
import subprocess
import sys
import zipfile

import pytest
from local.harness import manifest
from waiting import PATIENCE

MARK = "import sys; open('warm' if 'colorsys' in sys.modules else 'cold', 'w').close()\n"

DESCRIBE = """
own = dict(globals())
import gc, os, re, signal, warnings, __main__

def say(*values):
    print(re.sub(" at 0x\\\\w+", "", repr(values)))

say(sys.argv, sys.orig_argv, sys.executable, sys.path, vars(__main__) is globals())
for name, value in own.items():
    say(name, vars(value) if name == "__loader__" and not isinstance(value, type) else value)
say(sys.flags, sys.warnoptions, sys._xoptions, warnings.filters, __debug__, gc.isenabled())
say(sys.stdout.write_through, sys.stdout.encoding, sys.excepthook is sys.__excepthook__)
say(sys.stdin.read(), os.readlink("/dev/fd/0"), os.listdir("/dev/fd"))
say([signal.getsignal(number) for number in range(1, 32)], signal.pthread_sigmask(0, []))
say({name for name in os.environ if name.startswith(("PYTHON", "PYTORCH"))} - {"PYTHONPATH"})
say(sys.meta_path, sys.modules.get("sitecustomize"))
say(sys.stdin, sys.stdout, sys.stderr, sys.stdout.buffer)
with open("/proc/self/comm") as name:
    say(name.read())
"""

SPAWN = """
import multiprocessing
def introduce():
    print(__name__, sys.argv)
if __name__ == "__main__":
    multiprocessing.get_context("spawn").Process(target=introduce).start()
"""

AT_THE_END = """
import atexit, os, threading, time
atexit.register(lambda: print("atexit", sys.modules["__main__"].unclosed.name))
threading.Thread(target=lambda: (time.sleep(0.1), print("thread"))).start()
unclosed = open(1, "w", closefd=False)
unclosed.write("flushed\\n")
class Last:
    def __del__(self):
        os.write(1, b"finalized\\n")
last = Last()
cycle = [Last()]
cycle.append(cycle)
import ctypes
libc = ctypes.CDLL(None)
libc.fdopen.restype = ctypes.c_void_p
libc.fputs(b"flushed by C\\n", ctypes.c_void_p(libc.fdopen(1, b"w")))
"""

RAISE = "def fail():\n    raise ValueError('bad') from KeyError(1)\nfail()"
KILL = "import os, signal, time\n{}\nos.kill(os.getpid(), signal.{})\ntime.sleep(600)"

CASES = {
    "a script": ("code/main.py -m 'two words' ''", DESCRIBE),
    "a link to a script": ("-- link.py", DESCRIBE),
    "a compiled script": ("main.pyc", DESCRIBE),
    "a module": ("-m code_package.main -c x", DESCRIBE),
    "a package": ("-Bmcode_package", DESCRIBE),
    "code": ("-c CODE x", DESCRIBE),
    "a directory": ("code_package x", DESCRIBE),
    "a zip file": ("main.zip", DESCRIBE),
    "options": ("-uOO -X utf8 -Xdev -W error code/main.py", DESCRIBE),
    "isolation": ("-I -S code/main.py", DESCRIBE),
    "a safe path": ("-P -c CODE", DESCRIBE),
    "an exit code": ("code/main.py", "sys.exit(42)"),
    "an exit code that is too large": ("code/main.py", "sys.exit(258)"),
    "output that cannot be flushed": (
        "code/main.py",
        "sys.stdout = open('/dev/full', 'w'); print()",
    ),
    "an excepthook that exits": ("code/main.py", "sys.excepthook = lambda *_: exit(9)\n1 / 0"),
    "an exit message": ("-m code_package", "sys.exit('no data')"),
    "an exception": ("code/main.py", RAISE),
    "an exception in a module": ("-m code_package", RAISE),
    "its own excepthook": (
        "code/main.py",
        "import traceback\nsys.excepthook = lambda *it: traceback.print_tb(it[2])\n" + RAISE,
    ),
    "a syntax error": ("code/main.py", "def f(:"),
    "SIGINT": ("code/main.py", KILL.format("", "SIGINT")),
    "SIGTERM": ("code/main.py", KILL.format("", "SIGTERM")),
    "SIGTERM handled": ("-c CODE", KILL.format("signal.signal(15, lambda *_: exit(7))", "SIGTERM")),
    "the end": ("code/main.py", AT_THE_END),
    "multiprocessing": ("code/main.py x", SPAWN),
    "multiprocessing in a module": ("-m code_package.main", SPAWN),
    "a BOM and CRLF": ("code/main.py", b"\xef\xbb\xbfMARK\r\nprint(ascii('''\xc3\xa9\r\n'''))\r\n"),
    "a coding line": ("code/main.py", b"# coding: latin-1\nMARK\nprint(ascii('\xe9'))"),
    "a missing script": ("missing.py", ""),
    "a missing module": ("-m missing", ""),
    "a directory with no main": ("code", ""),
}


def lay_out(directory, source, arguments):
    for name in ["code/main.py", "code_package/main.py", "code_package/__main__.py"]:
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(source)
    (directory / "code_package/__init__.py").write_text("import sys; print('init', sys.argv)")
    (directory / "link.py").symlink_to("code/main.py")
    if "main.pyc" in arguments:
        py_compile.compile(directory / "code/main.py", directory / "main.pyc")
    with zipfile.ZipFile(directory / "main.zip", "w") as archive:
        archive.writestr("__main__.py", source)


@pytest.mark.parametrize("case", CASES)
def test_a_warm_start_is_like_a_cold_one(start, tmp_path, case):
    arguments, source = CASES[case]
    if "-P" in arguments and sys.version_info < (3, 11):
        pytest.skip("this Python has no -P")
    is_bytes = isinstance(source, bytes)
    source = source.replace(b"MARK", MARK.encode()) if is_bytes else (MARK + source).encode()
    lay_out(tmp_path, source, arguments)
    words = [source.decode() if word == "CODE" else word for word in shlex.split(arguments)]
    command = [sys.executable, *words]
    cold = subprocess.run(
        command,
        cwd=tmp_path,
        env={"PATH": os.environ["PATH"], "PYTHONUNBUFFERED": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        # A shell has its background jobs ignore SIGINT, and Python would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )

    process = {"mode": "PerRank", "preload": ["colorsys"]}
    run = start(manifest(command, process=process, tolerance={"maxConsecutiveFailures": 1}))
    has_failed = run.exit_code()

    # The two streams arrive in no fixed order.
    lines = re.findall(r"(?m)^ *[\d.]+ demo-0-1 +\| ?(.*)$", run.output())
    lines = [it for it in lines if "cannot start warm" not in it and "starting cold" not in it]
    assert sorted(lines) == sorted((cold.stdout + cold.stderr).splitlines())
    code = int(re.search(r"exited with code (\d+)", run.output())[1]) if has_failed else 0
    assert code == (128 - cold.returncode if cold.returncode < 0 else cold.returncode)
    # With these options Python does not run the stub.
    can_be_warm = (tmp_path / "cold").exists() and case != "isolation"
    assert (tmp_path / "warm").exists() == can_be_warm
