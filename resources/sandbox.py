"""Confines model-written Python and runs a task's tests against it. See docs/sandbox.md.

    sandbox.py confined|open CPU_SECONDS   runs run_tests.py in the current folder
    sandbox.py lint                        reads a JSON list of tests, prints each one's fault or null

The harness sends a token on standard input. Standard output carries "ready" once the confinement
holds, then the token if the tests ran to their end. Whatever the code prints goes to standard error.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import struct
import sys
import types

TESTS = "run_tests.py"
SOLUTION = "solution.py"
MEMORY_BYTES = 2 << 30
FILE_BYTES = 64 << 20

LANDLOCK_CREATE_RULESET, LANDLOCK_ADD_RULE, LANDLOCK_RESTRICT_SELF = 444, 445, 446
LANDLOCK_ASK_VERSION = LANDLOCK_RULE_PATH_BENEATH = 1
LANDLOCK_RIGHTS_BY_VERSION = {1: 13, 2: 14, 3: 15, 4: 15}  # Later versions know 16.
LANDLOCK_SCOPE_SOCKETS_AND_SIGNALS = 3
EXECUTE, WRITE_FILE, READ_FILE, READ_FOLDER = 1, 2, 4, 8

PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 1, 22, 38
SIGKILL, SECCOMP_MODE_FILTER, CAPABILITY_VERSION_3 = 9, 2, 0x20080522

BPF_LOAD, BPF_AND, BPF_IF_EQUAL, BPF_IF_AT_LEAST, BPF_RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
CALL_NUMBER, ARCHITECTURE, FIRST_ARGUMENT, SECOND_ARGUMENT = 0, 4, 16, 24  # Offsets in seccomp_data.
ALLOW, DENY, PRETEND_SUCCESS = 0x7FFF0000, 0x50001, 0x50000
X32_CALLS, SOCKET_TYPE_MASK, SOCK_STREAM = 1 << 30, 15, 1

MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # Column below, audit architecture.
SYSTEM_CALLS: dict[str, tuple[int, int | None]] = {
    "socket": (41, 198),
    "socketpair": (53, 199),
    "io_uring_setup": (425, 425),
    "keyctl": (250, 219),
    "prlimit": (302, 261),
    "truncate": (76, 45),
    "kill": (62, 129),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "pidfd_send_signal": (424, 424),
    "setsid": (112, 157),
    "setpgid": (109, 154),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "fchownat": (260, 54),
}
SIGNAL_CALLS = ["kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_send_signal"]
# Faked rather than denied, so that shutil.copy works and no child can leave the process group.
FAKED_CALLS = ["setsid", "setpgid", *(name for name in SYSTEM_CALLS if "chmod" in name or "chown" in name)]


def readable_paths() -> list[str]:
    prefixes = {"/", "/usr", "/usr/local", sys.prefix, sys.base_prefix}
    paths = [os.path.join(top, part) for top in prefixes for part in ("lib", "lib64", "bin", "pyvenv.cfg")]
    paths += ["/usr/share/zoneinfo", "/etc/ld.so.cache", "/etc/localtime", "/etc/mime.types"]
    return [path for path in [*paths, "/dev/urandom", "/nix/store"] if os.path.exists(path)]


def libc(name: str, *arguments: int | bytes) -> int:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    result: int = function(*[ctypes.c_long(each) if isinstance(each, int) else each for each in arguments])
    if result < 0:
        raise OSError(f"this kernel refused {name} {arguments[0]!r}: {os.strerror(ctypes.get_errno())}")
    return result


def restrict_files(version: int) -> None:
    every_right = (1 << LANDLOCK_RIGHTS_BY_VERSION.get(version, 16)) - 1
    scopes = LANDLOCK_SCOPE_SOCKETS_AND_SIGNALS if version >= 6 else 0
    attributes = struct.pack("QQQ", every_right, 0, scopes)
    ruleset = libc("syscall", LANDLOCK_CREATE_RULESET, attributes, len(attributes), 0)
    rights = {
        path: EXECUTE | READ_FILE | (READ_FOLDER if os.path.isdir(path) else 0) for path in readable_paths()
    }
    for path, access in {**rights, "/dev/null": READ_FILE | WRITE_FILE, ".": every_right}.items():
        handle = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", access, handle)
        libc("syscall", LANDLOCK_ADD_RULE, ruleset, LANDLOCK_RULE_PATH_BENEATH, rule, 0)
        os.close(handle)
    libc("syscall", LANDLOCK_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def restrict_system_calls(landlock_version: int) -> None:
    """Closes what Landlock leaves open, which depends on its version."""
    column, architecture = MACHINES[os.uname().machine]

    def step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
        return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)

    def when_called(name: str, *steps: bytes) -> list[bytes]:
        number = SYSTEM_CALLS[name][column]
        return [] if number is None else [step(BPF_IF_EQUAL, number, 0, len(steps)), *steps]

    allow, deny = step(BPF_RETURN, ALLOW), step(BPF_RETURN, DENY)
    denied = ["socket", "io_uring_setup", "keyctl"]
    denied += ["truncate"] if landlock_version < 3 else []
    denied += SIGNAL_CALLS if landlock_version < 6 else []

    program = [step(BPF_LOAD, ARCHITECTURE), step(BPF_IF_EQUAL, architecture, 1, 0), deny]
    program += [step(BPF_LOAD, CALL_NUMBER), step(BPF_IF_AT_LEAST, X32_CALLS, 0, 1), deny]
    for name in denied:
        program += when_called(name, deny)
    for name in FAKED_CALLS:
        program += when_called(name, step(BPF_RETURN, PRETEND_SUCCESS))
    is_own_process = [step(BPF_LOAD, FIRST_ARGUMENT), step(BPF_IF_EQUAL, 0, 0, 1)]
    program += when_called("prlimit", *is_own_process, allow, deny)
    # asyncio needs a stream pair; a datagram pair could be pointed at another socket.
    socket_type = [step(BPF_LOAD, SECOND_ARGUMENT), step(BPF_AND, SOCKET_TYPE_MASK)]
    program += when_called("socketpair", *socket_type, step(BPF_IF_EQUAL, SOCK_STREAM, 0, 1), allow, deny)
    program.append(allow)

    code = ctypes.create_string_buffer(b"".join(program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    libc("prctl", PR_SET_SECCOMP, SECCOMP_MODE_FILTER, header, 0, 0)


def confine_on_linux() -> None:
    version = libc("syscall", LANDLOCK_CREATE_RULESET, 0, 0, LANDLOCK_ASK_VERSION)
    libc("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    libc("prctl", PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0)
    restrict_files(version)
    libc("capset", struct.pack("Ii", CAPABILITY_VERSION_3, 0), bytes(24))  # Root keeps no privilege.
    restrict_system_calls(version)


def restart_confined_on_macos(cpu_seconds: int) -> None:
    import json

    def beneath(*paths: str) -> str:
        quoted = [json.dumps(os.path.realpath(path), ensure_ascii=False) for path in paths]
        return " ".join(f"(subpath {path})" for path in quoted)

    system = ["/System/Library", "/System/Volumes/Preboot", "/private/var/db", "/opt/homebrew/Cellar"]
    profile = f"""(version 1) (deny default)
        (allow process-exec process-fork sysctl-read file-read-metadata)
        (allow signal (target same-sandbox))
        (allow file-read* (literal "/") {beneath(__file__, sys.base_prefix, *system, *readable_paths())})
        (allow file-read* file-write* {beneath(".", "/dev/null")})"""
    python = [sys.executable, "-I", "-B", "-X", "utf8", __file__, "open", str(cpu_seconds)]
    os.execv("/usr/bin/sandbox-exec", ["sandbox-exec", "-p", profile, *python])


def limit_resources(cpu_seconds: int) -> None:
    if sys.platform == "win32":
        return
    import resource

    os.nice(10)  # The harness is timing answers meanwhile, and must get a core first.
    for kind, limit in [
        (resource.RLIMIT_AS, MEMORY_BYTES),
        (resource.RLIMIT_FSIZE, FILE_BYTES),
        (resource.RLIMIT_CPU, cpu_seconds),
        (resource.RLIMIT_CORE, 0),
    ]:
        with contextlib.suppress(ValueError, OSError):  # Lower already, or memory on macOS.
            resource.setrlimit(kind, (limit, limit))


def find_failure() -> str | None:
    """Runs the tests, and says what went wrong in one line."""
    sys.path.insert(0, os.getcwd())
    sys.argv = [TESTS]
    tests = sys.modules["__main__"] = types.ModuleType("__main__")  # unittest.main() looks here.
    tests.__file__ = os.path.abspath(TESTS)
    with open(TESTS, encoding="utf-8") as file:
        source = file.read()
    try:
        exec(compile(source, TESTS, "exec"), vars(tests))
    except BaseException as error:
        import traceback

        frames = traceback.extract_tb(error.__traceback__)
        if not isinstance(error, SystemExit):
            lines = [frame.line for frame in frames if frame.filename == TESTS]
            return f"{type(error).__name__}: {error}" + (f" (at: {lines[-1]})" if lines else "")
        if any(os.path.basename(frame.filename) in (SOLUTION, "<string>") for frame in frames):
            return "the answer exited before the tests finished"
        if error.code not in (0, None):
            return f"the tests exited with {error.code}"
    return None


def run_tests(confined: bool, cpu_seconds: int) -> None:
    if confined and sys.platform == "darwin":
        restart_confined_on_macos(cpu_seconds)
    token = sys.stdin.readline().strip()
    harness = os.dup(1)
    os.dup2(2, 1)
    limit_resources(cpu_seconds)
    if confined:
        if sys.platform != "linux":
            sys.exit(f"there is no sandbox for {sys.platform}")
        confine_on_linux()
    os.write(harness, b"ready\n")
    failure = find_failure()
    with contextlib.suppress(Exception):  # The answer may have closed or replaced it.
        sys.stdout.flush()
    os.write(harness, (token if failure is None else failure[:2000]).encode(errors="replace"))
    os._exit(0 if failure is None else 1)  # A thread that the answer left running must not hold us up.


def lint(source: str) -> str | None:
    """Finds tests that would fail, or pass, whatever the answer."""
    import ast
    import re
    from importlib.util import find_spec

    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError) as error:
        return f"is not valid Python: {error}"
    modules = [alias.name for node in tree.body if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "" for node in tree.body if isinstance(node, ast.ImportFrom)]
    for package in (module.split(".")[0] for module in modules):
        if package not in ("", "solution", *sys.modules) and not find_spec(package):
            return f"imports {package}, which is not installed. The answer is the module solution"
    calls = (ast.unparse(node) for node in tree.body if isinstance(node, (ast.Expr, ast.If)))
    if any(re.search(r"^ *unittest\.main\(.*exit=False[^()]*\)$", call, re.MULTILINE) for call in calls):
        return "would pass any answer, since unittest.main(exit=False) hides failures. Remove exit=False"
    used = {getattr(node, "id", None) or getattr(node, "attr", None) for node in ast.walk(tree)}
    if used & {"main", "globals", "locals", "vars", "TestLoader", "defaultTestLoader"}:
        return None
    for node in tree.body:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            bases = [ast.unparse(base) for base in getattr(node, "bases", [])]
            is_test = node.name.lower().startswith("test") or any("TestCase" in base for base in bases)
            if is_test and node.name not in used:
                return f"defines {node.name} but never runs it. Call it, or end with unittest.main()"
    return None


def main() -> None:
    if sys.argv[1] == "lint":
        import json

        json.dump([lint(source) for source in json.load(sys.stdin)], sys.stdout)
    else:
        run_tests(sys.argv[1] == "confined", int(sys.argv[2]))


if __name__ == "__main__":
    main()
