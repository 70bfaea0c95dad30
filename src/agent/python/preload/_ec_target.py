"""What a fork of a server does to become the process that a stub has offered.

The first fork is a monitor, and its own fork runs the program. So the stub hears how that ended
even if the server is gone. Run as a script, this file is a monitor that has shed the modules.
"""

import _signal  # type: ignore[import-not-found]
import atexit
import contextlib
import fcntl
import gc
import marshal
import os
import resource
import select
import stat
import sys
import time

# Absent in a monitor, which starts sooner without these, and in a Python that was built without it.
ctypes: "Any" = None
if __name__ != "__main__":
    import random
    import socket
    import warnings
    import weakref
    from importlib.machinery import SourceFileLoader, SourcelessFileLoader

    with contextlib.suppress(ImportError):
        ctypes = __import__("ctypes")

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType
    from typing import Any, NoReturn

    from sitecustomize import Facts

LIMITS = sorted({it for name, it in vars(resource).items() if name.startswith("RLIMIT_")})
SIGNALS = _signal.valid_signals() - {_signal.SIGKILL, _signal.SIGSTOP}
ENDING_SIGNALS = {_signal.SIGHUP, _signal.SIGINT, _signal.SIGQUIT, _signal.SIGKILL, _signal.SIGTERM}
# Added by the stub to the number of a signal that came from the guard.
FROM_GUARD = 128
# The number of that system call.
PIDFD_OPEN = 434
MADV_COLLAPSE = 25
# Seconds for which a monitor leaves the CPU to the program's start.
YOUTH = 0.5
# Seconds for which a client of PyTorch's store looks for it before it dials as usual.
STORE_PATIENCE = 2


class Template:
    """What the imports have done to the server, which they would have done to each process."""

    def __init__(self) -> None:
        self.variables = dict(os.environb)
        self.handlers = {it: _signal.getsignal(it) for it in SIGNALS}
        self.limits = {it: resource.getrlimit(it) for it in LIMITS}
        self.cpus = os.sched_getaffinity(0)
        self.paths = [sys.path[:]]
        self.is_seeded = False
        self.seed, random.seed = random.seed, self.note_seed

    def note_seed(self, a: "Any" = None, version: int = 2) -> None:
        self.is_seeded = a is not None
        self.seed(a, version)

    def note_path(self) -> None:
        """For after sitecustomize, and again before the listed modules."""
        self.paths.append(sys.path[:])

    def settle(self, kept: "list[object]") -> None:
        """For after the imports. What is `kept`, no fork spends time on freeing."""
        self.note_path()
        before, after = self.variables, dict(os.environb)
        names = before.keys() | after.keys()
        self.variables_set = {it: after.get(it) for it in names if after.get(it) != before.get(it)}
        self.handlers_set = {it: _signal.getsignal(it) for it in SIGNALS}
        self.limits = {it: was for it, was in self.limits.items() if resource.getrlimit(it) == was}
        self.descriptors = [it for it in map(int, os.listdir("/proc/self/fd")) if is_open(it)]
        random.seed = self.seed
        self.random_state = random.getstate() if self.is_seeded else None
        # Each fork's exit would run them, and remove a temporary directory that the others share.
        for finalizer in list(vars(weakref.finalize)["_registry"]):
            finalizer.atexit = False
        await_stores()
        for stream in sys.stdout, sys.stderr:
            stream.flush()
        # A cycle, which nothing frees once it is frozen.
        kept += [kept, self]
        # Spares the collector all these objects, at the first steps and again at the exit.
        gc.collect()
        gc.freeze()
        thaw(vars(sys.modules["__main__"]))
        use_huge_pages()


class QuickExit:
    """Ends a fork once the program's own objects are finalized.

    To take the preloaded modules and their libraries apart, it would first have to copy most of
    their memory, which takes many times as long as its start.
    """

    def __init__(self) -> None:
        self.code: int | None = None
        self.modules: dict[str, object] = {}
        self.exit: Any = None
        # The first to be registered is the last to run.
        atexit.register(self.begin)

    def settle(self, modules_at_start: "set[str]") -> None:
        """For after the imports."""
        with contextlib.suppress(AttributeError):  # Only glibc has on_exit.
            libc = ctypes.CDLL(None)
            # These run in reverse: after what a fork registers, and before what the imports did.
            libc.on_exit(libc._exit, None)
            libc["__cxa_atexit"](libc.fflush, None, None)
            self.exit = libc.exit
        own = modules_at_start | {"__mp_main__"}
        self.modules = {name: it for name, it in sys.modules.items() if name not in own}
        del sys.modules[__name__]

    def begin(self) -> None:
        if sys._getframe().f_back:
            return  # The program runs the exit's functions itself, and may go on.
        gc.collect()
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        except Exception:
            return  # The interpreter has a message and a code for that.
        for name, module in self.modules.items():
            if sys.modules.get(name) is module:
                del sys.modules[name]
        if self.exit and self.code is not None:
            # The variables of sys are cleared after those of every other module, in order.
            vars(sys)["last_of_all"] = Finally(self.exit, self.code)


class Finally:
    def __init__(self, end: "Any", code: int) -> None:
        self.collect, self.end, self.code = gc.collect, end, code

    def __del__(self) -> None:
        self.collect()
        self.end(self.code)


def is_open(descriptor: int) -> bool:
    return descriptor > 2 and os.path.exists(f"/proc/self/fd/{descriptor}")


def thaw(variables: "dict[str, object]") -> None:
    """Frozen, the script's variables would not be finalized at the exit, nor its files flushed.

    They cannot be made after the freeze, as multiprocessing and others keep hold of `__main__`.
    """
    if not ctypes:
        gc.unfreeze()
    else:
        for name in ["PyObject_GC_UnTrack", "PyObject_GC_Track"]:
            ctypes.PYFUNCTYPE(None, ctypes.py_object)((name, ctypes.pythonapi))(variables)


def use_huge_pages() -> None:
    """Halves the time of a fork and of its exit, on Linux 6.1 and later."""
    start = size = 0
    for words in map(bytes.split, read_proc(os.getpid(), "smaps").splitlines()):
        if not words[0].endswith(b":"):
            start, end = (int(it, 16) for it in words[0].split(b"-"))
            size = end - start
        # Only where few pages are missing, as those would be filled in.
        elif ctypes and words[0] == b"Anonymous:" and int(words[1]) * 1024 > 0.9 * size:
            ctypes.pythonapi.madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), MADV_COLLAPSE)


def await_stores() -> None:
    """PyTorch sleeps for 0.3 s or more if it dials a store a moment before that listens."""
    store = getattr(sys.modules.get("torch.distributed"), "TCPStore", None)
    if not store:
        return
    dial = store.__init__

    def when_it_listens(self: object, *values: "Any", **named: "Any") -> None:
        names = ["host_name", "port", "world_size", "is_master"]
        given = {**dict(zip(names, values)), **named}  # noqa: B905
        deadline = time.monotonic() + STORE_PATIENCE
        while not given.get("is_master") and (left := deadline - time.monotonic()) > 0:
            try:
                socket.create_connection((given["host_name"], given["port"]), left).close()
            except ConnectionRefusedError:
                time.sleep(0.002)
                continue
            except Exception:
                pass  # It is for PyTorch to say what is wrong.
            break
        dial(self, *values, **named)

    store.__init__ = when_it_listens


def fork() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of threads, which the server has looked at.
        return os.fork()


def fork_monitor() -> int:
    """Without the modules' hooks for a fork, which it is enough to run at the second."""
    pid = int(ctypes.pythonapi.fork()) if ctypes else -1
    return pid if pid >= 0 else fork()


def become(
    template: Template, offer: "Facts", received: "list[int]", link: int, verdict: int, guard: int
) -> None:
    """Returns in the process that is to run the program."""
    try:
        _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
        if child := fork():
            for number in [*received, verdict]:
                os.close(number)
            monitor(link, child, offer["pid"], open_process(offer["parent"]), is_young=True)
        take_attributes(template, offer)
        link, verdict = take_descriptors(template, offer, received, [link, verdict])
        take_interpreter_state(template, offer)
        part_from_server(template)
        take_signal_handlers(template, offer)
        if not os.read(verdict, 1):
            os._exit(1)
        os.write(link, b"started %d %d\n" % (os.getpid(), guard))
    except BaseException as error:
        with contextlib.suppress(OSError):
            why = f"a fork could not take the process's place: {type(error).__name__}"
            os.write(link, f"refused {why}\n".encode())
        os._exit(1)
    os.close(link)
    os.close(verdict)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, offer["blocked"])


def read_proc(pid: int, name: str) -> bytes:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.read()
    return b""


def status_field(pid: int, name: bytes) -> bytes:
    return read_proc(pid, "status").partition(b"\n" + name + b":")[2].partition(b"\n")[0] or b"0"


def take_attributes(template: Template, offer: "Facts") -> None:
    """Those that the kernel keeps."""
    stub, own = offer["pid"], os.getpid()
    if os.getsid(stub) == stub:
        os.setsid()
    else:
        os.setpgid(0, 0)
    os.chdir(offer["directory"])
    os.umask(offer["umask"])
    for limit, ours in template.limits.items():
        if (theirs := resource.prlimit(stub, limit)) != ours:
            resource.setrlimit(limit, theirs)
    if offer["cpus"] != template.cpus:
        os.sched_setaffinity(0, offer["cpus"])
    os.setpriority(os.PRIO_PROCESS, 0, os.getpriority(os.PRIO_PROCESS, stub))
    with contextlib.suppress(OSError), open("/proc/self/comm", "wb", buffering=0) as name:
        name.write(read_proc(stub, "comm").rstrip(b"\n"))
    real = os.getppid

    def getppid() -> int:
        """Workers end themselves when this is not, or no longer, the process that started them."""
        return int(status_field(stub, b"PPid")) if os.getpid() == own else real()

    os.getppid = getppid


def take_descriptors(
    template: Template, offer: "Facts", received: "list[int]", own: "list[int]"
) -> "list[int]":
    """Returns the new numbers of `own`."""
    wanted = offer["descriptors"]
    if len(received) != len(wanted) or set(wanted) & set(template.descriptors):
        raise FileExistsError
    moved = [fcntl.fcntl(it, fcntl.F_DUPFD, wanted[-1] + 1) for it in received + own]
    for number in received + own:
        os.close(number)
    for number in wanted:
        os.dup2(moved[0], number)
        os.close(moved.pop(0))
    # Or all forks would share one position in a file that an import has left open.
    for number in template.descriptors:
        is_for_reading = fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
        if is_for_reading and stat.S_ISREG(os.fstat(number).st_mode):
            again = os.open(f"/proc/self/fd/{number}", os.O_RDONLY)
            os.lseek(again, os.lseek(number, 0, os.SEEK_CUR), os.SEEK_SET)
            os.dup2(again, number, os.get_inheritable(number))
            os.close(again)
    return moved


def rebase(path: "list[str]", before: "list[str]", after: "list[str]") -> "list[str]":
    """Adds to a path what was added to the server's, at the same end."""
    first = next((at for at, it in enumerate(after) if it in before), 0)
    return after[:first] + path + [it for it in after[first:] if it not in before]


def take_interpreter_state(template: Template, offer: "Facts") -> None:
    variables = {**offer["variables"], **template.variables_set}
    for name in os.environb.keys() - variables.keys():
        del os.environb[name]
    for name, value in variables.items() - vars(os.environb)["_data"].items():
        if name and value is not None:
            os.environb[name] = value
        elif name:
            os.environb.pop(name, None)
    sys.argv[:], sys.executable = offer["argv"], offer["executable"]
    if hasattr(sys, "orig_argv"):
        sys.orig_argv = offer["words"]
    at_start, customized, with_head, imported = template.paths
    path = offer["head"] + rebase(offer["path"], at_start, customized)
    sys.path[:] = rebase(path, with_head, imported)
    for entry in sys.path:
        if not sys.path_importer_cache.get(entry):
            sys.path_importer_cache.pop(entry, None)  # The directory may have been made since.
    streams: list[Any] = [sys.__stdin__, sys.__stdout__, sys.__stderr__]
    for number, stream in enumerate(streams):
        settings, name = offer["streams"][number], stream.name
        is_raw = number > 0 and settings[-1]
        file: Any = open(number, "wb" if number else "rb", 0 if is_raw else -1, closefd=False)  # noqa: SIM115
        (file if is_raw else file.raw).name = name
        # The same object, as the imports may have given it to a log handler.
        stream.__init__(file, *settings)
        stream.mode = "w" if number else "r"


def part_from_server(template: Template) -> None:
    """Renews what a cold start would have had to itself. Seeds that an import chose stay."""
    if template.random_state:
        random.setstate(template.random_state)  # Any fork reseeds it.
    numpy = sys.modules.get("numpy.random")
    if numpy and getattr(numpy.mtrand._rand._bit_generator, "_seed_seq", True) is not None:
        numpy.seed()
    torch = getattr(sys.modules.get("torch"), "default_generator", None)
    # A seed that PyTorch draws has 53 bits or more.
    if torch and torch.initial_seed() >= 2**32:
        torch.seed()
    if process := sys.modules.get("multiprocessing.process"):
        process.current_process().authkey = os.urandom(32)
        vars(process)["ORIGINAL_DIR"] = os.getcwd()
    if spawn := sys.modules.get("multiprocessing.spawn"):
        spawn.set_executable(sys.executable)


def take_signal_handlers(template: Template, offer: "Facts") -> None:
    for number, handler in template.handlers_set.items():
        if handler is None:
            continue  # Native code has set it.
        if handler == template.handlers[number]:
            default = _signal.default_int_handler if number == _signal.SIGINT else _signal.SIG_DFL
            handler = _signal.SIG_IGN if number in offer["ignored"] else default
        if handler != _signal.getsignal(number):
            _signal.signal(number, handler)


def execute(offer: "Facts") -> None:
    kind, name, main = offer["kind"], offer["name"], sys.modules["__main__"]
    if kind == "-c":
        if sys.version_info >= (3, 14):
            name = __import__("textwrap").dedent(name)
        exec(compile(name, "<string>", "exec"), vars(main))
    elif kind == "-m" or offer["is_importable"]:
        # What the interpreter itself calls.
        run_module = vars(sys.modules["runpy"])["_run_module_as_main"]
        run_module(name if kind == "-m" else "__main__", alter_argv=kind == "-m")
    else:
        try:
            with open(name, "rb") as script:
                source = script.read()
        except OSError as error:
            reason = f"[Errno {error.errno}] {error.strerror}"
            print(f"{offer['words'][0]}: can't open file {name!r}: {reason}", file=sys.stderr)
            sys.exit(2)
        is_compiled = name.endswith(".pyc")
        loader = (SourcelessFileLoader if is_compiled else SourceFileLoader)("__main__", name)
        vars(main).update(__file__=name, __cached__=None, __loader__=loader)
        code = marshal.loads(source[16:]) if is_compiled else compile(source, name, "exec")
        exec(code, vars(main))


def run(offer: "Facts", ending: QuickExit) -> None:
    """Leaves an exception to the interpreter, but without the server's frames."""
    try:
        execute(offer)
    except SystemExit as request:
        code = 0 if request.code is None else request.code
        ending.code = code & 0xFF if isinstance(code, int) else 1
        raise
    except BaseException:
        report, own = sys.excepthook, [globals(), sys._getframe(1).f_globals]

        def without_own_frames(
            kind: "type[BaseException]", error: BaseException, frames: "TracebackType | None"
        ) -> None:
            while frames and any(frames.tb_frame.f_globals is it for it in own):
                frames = frames.tb_next
            report(kind, error.with_traceback(frames), frames)
            # After that one, the interpreter ends by SIGINT.
            ending.code = None if issubclass(kind, KeyboardInterrupt) else 1

        sys.excepthook = without_own_frames
        raise
    ending.code = 0


def open_process(pid: int) -> int:
    """A descriptor that is readable once it has ended, or -1. Many builds lack os.pidfd_open."""
    return int(ctypes.pythonapi.syscall(PIDFD_OPEN, pid, 0)) if ctypes else -1


def pass_on(number: int, child: int, is_young: bool) -> None:
    # A stub cannot tell kill from killpg. Launchers make a session in order to end it as a whole.
    if number in ENDING_SIGNALS and os.getsid(child) == child:
        os.killpg(child, number)
    elif number < FROM_GUARD:
        os.kill(child, number)
    # The guard signals the child itself, unless it listed its processes before there was one.
    elif is_young and not int(status_field(child, b"SigCgt"), 16) >> (_signal.SIGTERM - 1) & 1:
        os.kill(child, _signal.SIGTERM)


def monitor(link: int, child: int, stub: int, parent: int, is_young: bool) -> "NoReturn":
    """Signals come from here, as PyTorch's loaders end quietly only on their parent's SIGTERM.

    `parent` is a descriptor for the process that started the stub.
    """
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    _signal.set_wakeup_fd(wake)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)
    _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [_signal.SIGCHLD])
    events = select.poll()
    events.register(link, select.POLLIN)
    events.register(woken, select.POLLIN)
    if parent >= 0:
        events.register(parent, select.POLLIN)
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        ready = events.poll(YOUTH * 1000 if is_young else None)
        if not ready:
            is_young = False
            # Freeing a copy of the server takes time, which is better spent now than at the end.
            for kept in {link, parent} - {-1}:
                os.set_inheritable(kept, True)
            numbers = map(str, [link, child, stub, parent])
            with contextlib.suppress(OSError):
                os.execv("/proc/self/exe", [sys.executable, "-S", __file__, *numbers])
        for descriptor, _ in ready:
            if descriptor == woken:
                os.read(woken, 64)
            elif descriptor == link:
                numbers_sent = b""
                with contextlib.suppress(OSError):
                    numbers_sent = os.read(link, 64)
                if not numbers_sent:
                    events.unregister(link)
                for number in numbers_sent or [_signal.SIGKILL]:
                    pass_on(number, child, is_young)
            else:
                events.unregister(descriptor)
                # The guard does this for the loaders that it can see are orphans.
                if read_proc(child, "comm") == b"pt_data_worker\n":
                    os.kill(child, _signal.SIGTERM)
    with contextlib.suppress(OSError):
        if os.WIFSIGNALED(ended[1]) and os.WCOREDUMP(ended[1]):
            resource.prlimit(stub, resource.RLIMIT_CORE, (0, 0))  # Or it would overwrite that core.
    with contextlib.suppress(OSError):
        os.write(link, b"ended %d\n" % ended[1])
    os._exit(0)


if __name__ == "__main__":
    link, child, stub, parent = map(int, sys.argv[1:])
    monitor(link, child, stub, parent, is_young=False)
