"""A fork server: _ec_server.py [--recipe FILE | FIRST_ON_PATH] MARKER

It imports the listed modules, and notes what the imports depended on. Then it forks for each stub
whose own imports would have gone the same way.
"""

# ruff: noqa: E402

# As the interpreter made it, before this file has added anything.
PRISTINE = {**globals(), "__doc__": None}

import marshal
import os
import sys

if sys.argv[1] == "--recipe":
    with open(sys.argv[2], "rb") as file:
        recipe = marshal.load(file)
    os.chdir(recipe["directory"])
    os.sched_setaffinity(0, recipe["cpus"])
    # Of those that a recipe leaves out, the agent gives some to every server.
    lasting = [b"LOCAL_RANK", b"LOCAL_WORLD_SIZE"]
    given = {name: os.environb[name] for name in lasting if name in os.environb}
    command = [*recipe["command"], sys.argv[3]]
    os.execve(command[0], command, {**given, **recipe["variables"]})

if sys.platform != "linux" or sys.version_info < (3, 8):
    sys.exit("process.preload: a warm start needs Linux and Python 3.8 or later")
if sys.flags.ignore_environment or sys.flags.no_site:
    sys.exit("process.preload: Python cannot start warm with -E, -I or -S")

# What the agent itself has inherited, each stub has too, and passes on under the same numbers.
os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)

import sitecustomize as stub

if not getattr(sys.flags, "safe_path", False):
    del sys.path[0]
AT_START = set(sys.modules)
sys.path.append(stub.DIRECTORY)

import _ec_target as target

sys.path.pop()
sys.path_importer_cache.pop(stub.DIRECTORY, None)

import contextlib
import importlib
import py_compile
import resource
import runpy  # noqa: F401 (for the forks)
import signal
import socket
import time
import types
from importlib.machinery import BuiltinImporter, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any, NoReturn

    from sitecustomize import Facts

# What a package imports only when it is first used, which would be after the restart.
LATE_IMPORTS = {
    "torch": [
        "torch._dynamo",
        "torch.distributed.checkpoint",
        "torch.distributed.run",
        "torch.profiler._cupti_monitor",
        "torch.utils.serialization",
        "elastic_cluster._state.replicated",
        "elastic_cluster._state.sharded",
        "encodings.latin_1",
        "multiprocessing.popen_fork",
        "multiprocessing.popen_spawn_posix",
        "multiprocessing.queues",
        "multiprocessing.resource_sharer",
        "multiprocessing.synchronize",
    ],
    "accelerate": ["accelerate.commands.accelerate_cli"],
}
# With this, asking whether there is a GPU does not start the driver.
NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"
# The imports get descriptors from here on, which leaves the lower ones to what a process inherits.
FIRST_DESCRIPTOR = 512
# Threads whose library does without them in a fork.
HARMLESS_THREADS = {b"jemalloc_bg_thd\n"}
# Seconds for a stub to send its offer.
OFFER_PATIENCE = 5


def stamp(path: "str | bytes") -> int:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return 0


def listing(directory: str) -> "list[str]":
    try:
        return os.listdir(directory)
    except OSError:
        return []


def locate(name: str, path: "Sequence[str] | None") -> "tuple[str, ...]":
    """A module's file, or the directories of a namespace package."""
    spec = PathFinder.find_spec(name, path)
    if not spec:
        return ()
    return (spec.origin,) if spec.origin else tuple(spec.submodule_search_locations or ())


def startup_files(directory: str) -> "list[bytes]":
    names = sorted(it for it in listing(directory) if it.endswith(".pth"))
    return [stub.read(os.path.join(directory, it)) for it in names]


class Sources:
    """Where the imports looked, and what they found. It watches them from sys.meta_path."""

    def __init__(self) -> None:
        self.began = time.time_ns()
        self.path = sys.path[:]
        self.entries = {it: stamp(it) for it in self.path}
        self.startup_files = {it: startup_files(it) for it in self.path}
        self.found: dict[str, tuple[str, ...]] = {}
        self.stamps: dict[str, int] = {}
        for name in set(sys.modules) - AT_START - {target.__name__}:
            if "." not in name:
                self.find_spec(name, None)

    def put_first(self, head: "list[str]") -> None:
        self.path[:0] = head
        sys.path[:0] = head

    def find_spec(self, name: str, path: "Sequence[str] | None", *_: object) -> None:
        if name in sys.builtin_module_names:
            return
        with contextlib.suppress(KeyError):  # A namespace package whose parent is not imported.
            found = locate(name, self.path if path is None else path)
            if path is None:
                self.found.setdefault(name, found)
            for file in found:
                self.stamps.setdefault(file, stamp(file))

    def settle(self, modules: "list[str]") -> None:
        loaded = [it for name, it in sys.modules.items() if name not in AT_START]
        # Not getattr, which makes a lazy module import.
        spaces = [object.__getattribute__(it, "__dict__") for it in loaded if is_module(it)]
        files = {it["__file__"] for it in spaces if isinstance(it.get("__file__"), str)}
        # An import that writes a module of its own puts that new directory on the path.
        added = set(sys.path) - set(self.path)
        own = tuple(f"{it}/" for it in added if stamp(it) >= self.began)
        files = {it for it in files if os.path.isabs(it) and not it.startswith(own)}
        self.files = [(os.fsencode(it), self.stamps.get(it) or stamp(it)) for it in sorted(files)]
        listed = {it.partition(".")[0] for it in modules}
        homes = [it for it in self.path if any(locate(name, [it]) for name in listed)]
        self.beside_listed = set().union(*map(self.names_in, homes))

    def names_in(self, entry: str) -> "set[str]":
        if os.path.isfile(entry):
            return set(self.found)
        return {it.partition(".")[0] for it in listing(entry)} & self.found.keys()

    def refusal(self, offer: "Facts") -> "tuple[str, bool] | None":
        """Why the process would find other modules, and whether this server now would too."""
        path = offer["absolute_head"] + offer["path"]
        same = [it for it in self.entries if it in path and stamp(it) == self.entries[it]]
        for entry in self.entries.keys() - set(same):
            if startup_files(entry) != self.startup_files[entry]:
                return "a .pth file had changed since the modules were preloaded", True
        if same != [it for it in offer["path"] if it in same]:
            same = []
        doubtful = {*path, *self.path}.difference(same).union(path[: len(offer["head"])])
        for name in sorted(set().union(*map(self.names_in, doubtful))):
            found = locate(name, path)
            # A launcher does not have the script's directory on its path, and needs nothing there.
            if found != self.found[name] and (found or name not in self.beside_listed):
                is_stale = locate(name, self.path) != self.found[name]
                return f"the process would find another {name} than the preload did", is_stale
        return None

    def have_changed(self) -> bool:
        return any(stamp(file) != before for file, before in self.files)


def is_module(it: object) -> bool:
    return issubclass(type(it), types.ModuleType)


@contextlib.contextmanager
def watching_variables() -> "Iterator[set[bytes]]":
    """Yields the variables that are asked for or set by name, and not in a pass over all."""
    names: set[bytes] = set()
    listed: dict[int, object] = {}

    def watch(variables: "Any") -> None:
        encode, decode = variables.encodekey, variables.decodekey

        def encodekey(key: object) -> object:
            if id(key) not in listed:
                names.add(encode(key))
            return encode(key)

        def decodekey(key: object) -> object:
            name = decode(key)
            listed[id(name)] = name
            return name

        variables.encodekey, variables.decodekey = encodekey, decodekey
        undo.callback(vars(variables).update, encodekey=encode, decodekey=decode)

    with contextlib.ExitStack() as undo:
        watch(os.environ)
        watch(os.environb)
        yield names


class NoArguments(list):  # type: ignore[type-arg]
    """sys.argv during the imports."""

    were_read = False

    def __getitem__(self, index: "Any") -> "Any":
        self.were_read |= index not in (0, -1)
        return super().__getitem__(index)


@contextlib.contextmanager
def conditions_for_importing() -> "Iterator[None]":
    with contextlib.ExitStack() as undo:
        first = min(FIRST_DESCRIPTOR, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)
        placeholder = 0
        while placeholder < first - 1:
            placeholder = os.dup(0)
            undo.callback(os.close, placeholder)
        if NVML_CHECK not in os.environ:
            os.environ[NVML_CHECK] = "1"
            undo.callback(os.environ.pop, NVML_CHECK, None)
        # A Python that an import starts would wait for this server.
        undo.callback(os.environ.update, EC_PRELOAD=os.environ.pop("EC_PRELOAD"))
        yield


def fail(why: str, error: "BaseException | None" = None) -> "NoReturn":
    """Leaves the reason for the stubs, which will find no server."""
    with open(os.path.join(stub.PLACE, "failure"), "w", encoding="utf-8") as file:
        file.write(why)
    if error:
        sys.__excepthook__(type(error), error, error.__traceback__)
    print("process.preload:", why, file=sys.stderr, flush=True)
    os._exit(1)  # A thread must not keep it.


def import_modules(modules: "list[str]") -> None:
    sys.argv = arguments = NoArguments([""])
    for module in modules:
        try:
            importlib.import_module(module)
        except BaseException as error:
            fail(f"preloading {module} raised {type(error).__name__}", error)
        if arguments.were_read:
            fail(f"preloading {module} reads the command's arguments")
    for late in [name for it, names in LATE_IMPORTS.items() if it in sys.modules for name in names]:
        with contextlib.suppress(Exception):  # This version lacks it, or something that it needs.
            # To look for an absent package would make this server unfit for a process that has it.
            package = late.partition(".")[0]
            if package in sys.modules or locate(package, None):
                importlib.import_module(late)
    sys.argv = [""]


def check_forks_work() -> None:
    cuda = sys.modules.get("torch.cuda")
    is_spoilt = getattr(cuda, "_is_in_bad_fork", bool)
    trial = target.fork()
    if not trial:
        os._exit(is_spoilt())
    if os.waitpid(trial, 0)[1] or (cuda and cuda.is_initialized()):
        fail("one of the modules initialises CUDA when it is imported")
    # Libraries that are ready for a fork, as OpenBLAS is, have now told their threads to end.
    for _ in range(100):
        others = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
        if {stub.read(f"/proc/self/task/{it}/comm") for it in others} <= HARMLESS_THREADS:
            return
        time.sleep(0.01)
    fail("one of the modules starts a thread when it is imported, which a fork would lack")


def replace_main() -> None:
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(PRISTINE, __loader__=BuiltinImporter)
    del main.__file__
    vars(main).pop("__cached__", None)


def record(marker: str, facts: "Facts") -> None:
    with open(os.open(marker, os.O_WRONLY | os.O_APPEND), "wb") as file:
        # In a version of the format that every Python reads.
        marshal.dump(marshal.dumps(facts, 2), file, 2)


def warm_up(marker: str, head: "list[str]") -> "tuple[Sources, target.Template, set[bytes]]":
    facts, modules = stub.describe(), stub.listed_modules()
    record(marker, facts)
    # Or every start would compile the stub, where PYTHONDONTWRITEBYTECODE is set.
    with contextlib.suppress(OSError):
        py_compile.compile(stub.__file__)
    replace_main()
    template = target.Template()
    sources = Sources()
    sys.meta_path.insert(0, sources)
    with conditions_for_importing(), watching_variables() as were_read:
        try:
            stub.chain()
        except Exception as error:
            if getattr(error, "name", None) != "sitecustomize":
                fail(f"preloading sitecustomize raised {type(error).__name__}", error)
        template.note_path()
        if not head and not all(locate(it.partition(".")[0], None) for it in modules):
            head = [os.getcwd()]  # The agent's guess does not know where the script is.
        sources.put_first(head)
        template.note_path()
        import_modules(modules)
    sys.meta_path.remove(sources)
    sources.settle(modules)
    return sources, template, were_read


def listen(marker: str) -> socket.socket:
    names = os.listdir(stub.PLACE)
    ended = [it for it in names if it.endswith(".socket") and it.partition(".")[0] not in names]
    own = os.path.basename(marker)
    for name in [*ended, own + ".socket", "failure"]:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(os.path.join(stub.PLACE, name))
    listener = socket.socket(socket.AF_UNIX)
    listener.setblocking(True)
    stub.at_socket(own, listener.bind)
    listener.listen(socket.SOMAXCONN)
    return listener


def receive(link: socket.socket, descriptors: "list[int]") -> "Facts":
    link.settimeout(OFFER_PATIENCE)
    header, rights, _, _ = link.recvmsg(8, socket.CMSG_SPACE(4 * stub.MAX_DESCRIPTORS))
    for _, _, data in rights:
        descriptors += memoryview(data).cast("i")
    message, size = b"", int.from_bytes(header, "big")
    while len(message) < size and (more := link.recv(size - len(message))):
        message += more
    link.setblocking(True)
    offer: Facts = marshal.loads(message)
    return offer


def serve(listener: socket.socket, sources: Sources, template: "target.Template") -> "Facts":
    """Returns in each fork that is to run a program, with its offer."""
    guard = os.getppid()
    # The monitors need no reaping then. A run has not ended while one is a zombie.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # A fork must not act on a signal before it is ready. The server is only ever killed.
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    while True:
        link = listener.accept()[0]
        descriptors: list[int] = []
        is_stale = False
        try:
            offer = receive(link, descriptors)
            refusal = sources.refusal(offer)
            if not refusal:
                verdict, approve = os.pipe()
                if not target.fork_monitor():
                    listener.close()
                    os.close(approve)
                    target.become(template, offer, descriptors, link.detach(), verdict, guard)
                    return offer
                descriptors += [verdict, approve]
                # The slowest check, and so made while the fork gets ready.
                if sources.have_changed():
                    refusal = "a preloaded module had changed on disk", True
                else:
                    os.write(approve, b"!")
            if refusal:
                why, is_stale = refusal
                link.sendall(f"{'refused' if is_stale else 'unfit'} {why}\n".encode())
        except (OSError, EOFError):
            pass  # The stub has ended, or will go on cold when the link closes.
        if is_stale:
            os._exit(0)  # The agent starts another.
        link.close()
        for number in descriptors:
            os.close(number)


def main() -> None:
    *head, marker = sys.argv[1:]
    ending = target.QuickExit()
    sources, template, were_read = warm_up(marker, head)
    check_forks_work()
    ending.settle(AT_START)
    template.settle([sources, were_read, ending])
    listener = listen(marker)
    record(marker, {"warm": True, "read": were_read, "set": template.variables_set})
    stub.tell_agent({"warm": marker})
    target.run(serve(listener, sources, template), ending)


# This module's variables must outlive its place in sys.modules.
SELF = sys.modules[__name__]
main()
