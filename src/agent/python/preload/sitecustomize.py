"""The stub, which every Python process under a rank runs as it starts.

It offers the process to the fork servers of its place. If one takes it, a fork of that server runs
the program, and this process stays as the fork's stand-in. Otherwise the start goes on as usual.

Every start pays for this file, so it imports only what an interpreter has loaded by now, and
`_socket`. Any version of Python 3 may run it.
"""

# ruff: noqa: SIM105

import _imp
import _signal  # type: ignore[import-not-found]
import _thread
import marshal
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from io import BufferedReader
    from typing import Any, NoReturn

    Facts = dict[str, Any]

DIRECTORY = os.path.dirname(__file__)
SERVER = os.path.join(DIRECTORY, "_ec_server.py")
PLACE = os.environ.get("EC_PRELOAD", "")

# The beginnings of variables that are read where no server can see it: by the interpreter, by
# native code as it is loaded, or in a search through all the variables.
READ_UNSEEN = tuple(
    b"""PYTHON LD_ GLIBC_ MALLOC_ LANG LC_ TZ OPENSSL_ OMP_ GOMP_ KMP_ MKL_ OPENBLAS_ GOTO_ BLIS_
    DNNL_ ONEDNN_ NPY_ TORCH_ PYTORCH_ ATEN_ C10_ GLOG_ TF_ XLA_ ARROW_ TQDM_""".split()
)
# A fork gets the effect of these from the process that it stands for.
CARRIED_OVER = (b"PYTHONPATH", b"PYTHONUNBUFFERED")
# The variables that the agent or a launcher sets anew for each epoch or rank.
PER_RUN = tuple(
    b"""RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE LOCAL_SIZE GROUP_RANK GROUP_WORLD_SIZE NODE_RANK
    ROLE_RANK ROLE_WORLD_SIZE ROLE_NAME CROSS_RANK CROSS_SIZE MASTER_ADDR MASTER_PORT EC_EPOCH
    JAX_PROCESS_ID JAX_NUM_PROCESSES JAX_COORDINATOR_ADDRESS""".split()
)
PER_RUN_FAMILIES = (b"TORCHELASTIC_", b"PET_", b"OMPI_COMM_WORLD_", b"PMI_")
# The most that one message can carry.
MAX_DESCRIPTORS = 253
# Added to the number of a signal that came from the guard.
FROM_GUARD = 128


class Cold(Exception):
    """Why a server will not do, and whether one made for this process would."""

    def __init__(self, why: str, wants_server: bool = True) -> None:
        self.why, self.wants_server = why, wants_server


def read(path: str, size: int = -1) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(size)
    except OSError:
        return b""


def is_per_run(name: bytes) -> bool:
    return name in PER_RUN or name.startswith(PER_RUN_FAMILIES)


def confinement() -> "list[object]":
    """What a fork could not take on, and so would escape from."""
    lines = read("/proc/self/status").split(b"\n")
    kept = (b"Uid", b"Gid", b"Groups", b"Cap", b"NoNewPrivs", b"Seccomp", b"TracerPid")
    spaces = ["/proc/self/ns/" + it for it in ("mnt", "net", "pid", "user", "ipc", "uts")]
    return [
        [line for line in lines if line.startswith(kept)],
        [os.stat(it).st_ino for it in ["/", *spaces] if os.path.exists(it)],
        read("/proc/self/cgroup"),
        read("/proc/self/numa_maps", 64).split()[1:2],
    ]


def deciding_cpus() -> object:
    """Thread pools are sized, and may be bound to CPUs, as their libraries load."""
    cpus = sorted(os.sched_getaffinity(0))
    if "OMP_PROC_BIND" in os.environ or "OMP_PLACES" in os.environ:
        return cpus
    return None if "OMP_NUM_THREADS" in os.environ else len(cpus)


def describe() -> "Facts":
    """What decides how this process would import."""
    # A Python that finds no locale turns utf8_mode on, and gives its children a locale instead.
    flags = [it for it in repr(sys.flags).split() if not it.startswith("utf8_mode")]
    return {
        "confinement": confinement(),
        "interpreter": (os.readlink("/proc/self/exe"), sys.prefix, sys.version),
        "options": (flags, sys.warnoptions[:], dict(sys._xoptions), sys.getfilesystemencoding()),
        "cpus": deciding_cpus(),
        "variables": dict(os.environb),
    }


def deciding(variables: "dict[bytes, bytes]", were_read: "set[bytes]") -> "set[bytes]":
    names = (it for it in variables if it.startswith(READ_UNSEEN) or it in were_read)
    return {it for it in names if it not in CARRIED_OVER and not is_per_run(it)}


def check_fit(own: "Facts", server: "Facts") -> None:
    if own["confinement"] != server["confinement"]:
        raise Cold("the process is traced or confined, or runs as another user", False)
    for fact, why in [
        ("interpreter", "the modules were preloaded in another interpreter"),
        ("options", "the modules were preloaded with other options of the interpreter"),
        ("cpus", "the modules were preloaded for other CPUs"),
    ]:
        if own[fact] != server[fact]:
            raise Cold(why)
    ours, theirs, were_read = own["variables"], server["variables"], server["read"]
    for name in sorted(filter(is_per_run, were_read)):
        if ours.get(name) != theirs.get(name):
            raise Cold(f"a preloaded module reads {name.decode()} as it is imported", False)
    for name in sorted(deciding(ours, were_read) | deciding(theirs, were_read)):
        # What the imports set, a process inherits from a parent that has imported.
        if ours.get(name) not in (theirs.get(name), server["set"].get(name, theirs.get(name))):
            raise Cold("the modules were preloaded with another " + os.fsdecode(name)[:100])


def read_marker(name: str) -> "Facts | None":
    """A server appends one record as it starts, and one when it is warm."""
    facts: Facts = {"name": name, "read": set(), "set": {}}
    try:
        with open(os.path.join(PLACE, name), "rb") as marker:
            for _ in range(2):
                facts.update(marshal.loads(marshal.load(marker)))
    except EOFError:
        pass
    except FileNotFoundError:
        return None
    return facts


def parse(words: "list[str]") -> "tuple[list[str], str, str]":
    """The interpreter's options, and the kind and name of the program: -c, -m or a script (--)."""
    options: list[str] = []
    rest = iter(words[1:])
    for word in rest:
        if word == "--" or word == "-" or not word.startswith("-"):
            return options, "--", next(rest, "-") if word == "--" else word
        if word.startswith("--"):
            options += [word, next(rest)]
            continue
        for at, letter in enumerate(word[1:], 2):
            if letter in "cm":
                return options, "-" + letter, word[at:] or next(rest)
            options.append("-" + letter)
            if letter in "WX":
                options.append(word[at:] or next(rest))
                break
    return options, "--", "-"


def is_importable(path: str) -> bool:
    """Whether a script is a directory or a zip file."""
    for hook in sys.path_hooks:
        try:
            return bool(hook(path))
        except ImportError:
            continue
    return False


def absolute(script: str) -> str:
    return os.path.join(os.getcwd(), script) if sys.version_info >= (3, 9) else script


def path_head(kind: str, name: str) -> "list[str]":
    """What the interpreter is about to put first on sys.path."""
    if kind == "--" and is_importable(name):
        return [absolute(name)]
    if getattr(sys.flags, "safe_path", False):
        return []
    if kind == "--":
        return [os.path.dirname(os.path.realpath(name))]
    return [os.getcwd() if kind == "-m" else ""]


def inherited_descriptors() -> "list[int]":
    found = []
    for number in sorted(map(int, os.listdir("/proc/self/fd"))):
        try:
            found += [number] if os.get_inheritable(number) else []
        except OSError:
            continue  # That of the listing.
    return found


def make_offer(words: "list[str]") -> "Facts":
    options, kind, name = parse(words)
    descriptors = inherited_descriptors()
    if (kind, name) == ("--", "-") or sys.flags.inspect or "-x" in options:
        raise Cold("Python reads its program from standard input, or has -i or -x", False)
    if descriptors[:3] != [0, 1, 2] or len(descriptors) > MAX_DESCRIPTORS:
        raise Cold("the process lacks a standard stream, or has too many descriptors", False)
    head, umask = path_head(kind, name), os.umask(0o077)
    os.umask(umask)
    streams: list[Any] = [sys.stdin, sys.stdout, sys.stderr]
    return {
        "pid": os.getpid(),
        "parent": os.getppid(),
        "words": words,
        "options": options,
        "kind": kind,
        "name": absolute(name) if kind == "--" else name,
        "is_importable": kind == "--" and is_importable(name),
        "argv": sys.argv,
        "executable": sys.executable,
        "head": head,
        "absolute_head": [os.path.join(os.getcwd(), it) if it else os.getcwd() for it in head],
        "path": sys.path[:],
        "directory": os.getcwd(),
        "variables": dict(os.environb),
        "umask": umask,
        "cpus": os.sched_getaffinity(0),
        "descriptors": descriptors,
        "streams": [
            (s.encoding, s.errors, "\n", s.line_buffering, s.write_through) for s in streams
        ],
        "ignored": [
            it for it in _signal.valid_signals() if _signal.getsignal(it) == _signal.SIG_IGN
        ],
        "blocked": list(_signal.pthread_sigmask(_signal.SIG_BLOCK, [])),
    }


def at_socket(name: str, action: "Any") -> None:
    """Binds or connects. The place's path may be longer than a socket's address can be."""
    place = os.open(PLACE, os.O_RDONLY)
    try:
        action(f"/proc/self/fd/{place}/{name}.socket")
    finally:
        os.close(place)


def hand_over(offer: "Facts", server: str) -> "NoReturn":
    import _socket

    message = marshal.dumps(offer)
    rights = b"".join(it.to_bytes(4, sys.byteorder) for it in offer["descriptors"])
    link = _socket.socket(_socket.AF_UNIX)
    _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
    try:
        at_socket(server, link.connect)
        header = len(message).to_bytes(8, "big")
        link.sendmsg([header], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
        link.sendall(message)
        with open(link.fileno(), "rb", closefd=False) as answers:
            answer, _, rest = answers.readline().decode().strip().partition(" ")
            if answer == "started":
                try:
                    stand_in(offer, answers, *map(int, rest.split()))
                finally:
                    os._exit(1)  # Whatever went wrong, the program must not run twice.
        if answer in ("unfit", "refused"):
            raise Cold(rest, answer == "unfit")
    except OSError:
        pass
    finally:
        link.close()
        _signal.pthread_sigmask(_signal.SIG_SETMASK, offer["blocked"])
    raise Cold("the fork server had ended", False)


def stand_in(offer: "Facts", answers: "BufferedReader", child: int, guard: int) -> None:
    """Passes signals on to the child's monitor, and ends as the child does."""

    def forward() -> None:
        while True:
            it = _signal.sigwaitinfo(_signal.valid_signals() - {_signal.SIGCHLD})
            from_guard = (it.si_signo, it.si_pid) == (_signal.SIGTERM, guard)
            try:
                os.write(answers.fileno(), bytes([it.si_signo + FROM_GUARD * from_guard]))
            except OSError:
                return

    for number in offer["descriptors"]:
        os.close(number)
    _thread.start_new_thread(forward, ())
    try:
        tell_agent({"forked": PLACE})
    except OSError:
        pass
    status = _signal.SIGKILL
    try:
        status = int(answers.readline().split()[1])
    except (OSError, IndexError):
        try:
            os.kill(child, _signal.SIGKILL)  # Its monitor was killed.
        except OSError:
            pass
    if os.WIFEXITED(status):
        os._exit(os.WEXITSTATUS(status))
    number = os.WTERMSIG(status)
    if number != _signal.SIGKILL:
        _signal.signal(number, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [number])
    _signal.raise_signal(number)


def find_server(own: "Facts", offer: "Facts", were_read: "set[bytes]") -> "NoReturn":
    """Waits for servers that are still importing, as long as one of them may fit."""
    refusals: dict[str, Cold] = {}
    while True:
        names = [it for it in os.listdir(PLACE) if it.isdigit() and it not in refusals]
        servers = [it for it in map(read_marker, sorted(names, key=int, reverse=True)) if it]
        if not servers:
            break
        for server in servers:
            were_read |= server["read"]
            try:
                if "interpreter" in server:
                    check_fit(own, server)
                if "warm" in server:
                    hand_over(offer, server["name"])
            except Cold as refusal:
                refusals[server["name"]] = refusal
        if any(it["name"] not in refusals for it in servers):
            time.sleep(0.005)
    if refusals:
        # A server that would do but for a passing cause needs no other beside it.
        raise min(refusals.values(), key=lambda it: it.wants_server)
    failure = read(os.path.join(PLACE, "failure")).decode()
    # The agent starts a server again that has been warm.
    if not failure and any(it.endswith(".socket") for it in os.listdir(PLACE)):
        raise Cold("the fork server had ended", False)
    raise Cold(failure or "no fork server was running")


def write_recipe(own: "Facts", offer: "Facts", were_read: "set[bytes]") -> "list[str]":
    """Returns the command of a server that would fit. Processes that are alike get the same."""
    variables = {name: it for name, it in own["variables"].items() if not is_per_run(name)}
    head = offer["absolute_head"]
    decisive = [(name, variables[name]) for name in sorted(deciding(variables, were_read))]
    identity = [own["interpreter"], own["options"], own["cpus"], decisive, head, offer["path"]]
    digest = _imp.source_hash(0, ascii(identity).encode()).hex()
    path = os.path.join(PLACE, digest + ".recipe")
    recipe = {
        "command": [offer["executable"], *offer["options"], SERVER, *head],
        "variables": variables,
        "directory": offer["directory"],
        "cpus": offer["cpus"],
    }
    draft = f"{path}.{os.getpid()}"
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        marshal.dump(recipe, file)
    os.replace(draft, path)
    return [own["interpreter"][0], "-S", SERVER, "--recipe", path]


def to_json(value: "Any") -> str:
    """The module json may be the very one that is being imported."""
    if isinstance(value, dict):
        return "{" + ",".join(to_json(key) + ":" + to_json(value[key]) for key in value) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(to_json, value)) + "]"
    return '"' + "".join(f"\\u{ord(c):04x}" if c < " " or c in '"\\' else c for c in value) + '"'


def tell_agent(news: "Facts") -> None:
    fifo = os.open(os.path.join(DIRECTORY, "news"), os.O_WRONLY | os.O_NONBLOCK)
    try:
        os.write(fifo, (to_json(news) + "\n").encode(errors="replace"))
    finally:
        os.close(fifo)


def listed_modules() -> "list[str]":
    return read(os.path.join(DIRECTORY, "modules")).decode().replace(",", " ").split()


class ColdStartReporter:
    """Tells the agent when a listed module is imported. Until then, nothing is lost by the cold."""

    def __init__(self, cold: Cold, *for_recipe: "Any") -> None:
        self.cold, self.for_recipe, self.modules = cold, for_recipe, listed_modules()

    def find_spec(self, name: str, *_: object) -> None:
        if name not in self.modules:
            return
        # Some only ask whether the module is there.
        asker = sys._getframe(1).f_back
        if not asker or asker.f_code.co_name != "_find_and_load_unlocked":
            return
        # A new list, as the import is going through the old one.
        sys.meta_path = [it for it in sys.meta_path if it is not self]
        news: Facts = {"cold": self.cold.why, "place": PLACE}
        try:
            if self.cold.wants_server:
                news["server"] = write_recipe(*self.for_recipe)
            tell_agent(news)
        except OSError:
            pass  # The agent is gone, or the disk is full. The program can do without.


def start_warm() -> None:
    """Returns if the start is cold."""
    own: Facts = {}
    offer: Facts = {}
    were_read: set[bytes] = set()
    try:
        if sys.platform != "linux" or sys.version_info < (3, 8):
            raise Cold("a warm start needs Linux and Python 3.8 or later", False)
        if sys.flags.no_site or not os.path.samefile(sys.executable, "/proc/self/exe"):
            raise Cold("Python is embedded in another program, or has -S", False)
        words = [os.fsdecode(it) for it in read("/proc/self/cmdline").split(b"\0")[:-1]]
        if words[-1].startswith("from multiprocessing.resource_tracker import"):
            return  # It needs none of the modules, and would keep a copy of them.
        own, offer = describe(), make_offer(words)
        find_server(own, offer, were_read)
    except Cold as refusal:
        cold = refusal
    except Exception as error:
        cold = Cold("looking for a fork server raised " + type(error).__name__, False)
    sys.meta_path.insert(0, ColdStartReporter(cold, own, offer, were_read))


def chain() -> None:
    """Runs the sitecustomize that this one hides. With none, `site` expects the ImportError."""
    del sys.modules["sitecustomize"]
    __import__("sitecustomize")


sys.path[:] = [it for it in sys.path if it != DIRECTORY]
sys.path_importer_cache.pop(DIRECTORY, None)
# A server chains later, when it watches what is read.
if getattr(sys, "argv", [])[:1] != [SERVER]:
    if PLACE:
        start_warm()
    chain()
