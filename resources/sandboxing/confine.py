"""What confined code may do: Landlock and seccomp on Linux, a profile on macOS, and limits on both."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import json
import os
import struct
import sys

PARTS = os.path.dirname(os.path.abspath(__file__))
SCRIPT = os.path.join(os.path.dirname(PARTS), "sandbox.py")
SANDBOX_EXEC = "/usr/bin/sandbox-exec"
MEMORY_BYTES = 2 << 30
FILE_BYTES = 64 << 20

LANDLOCK_CREATE_RULESET, LANDLOCK_ADD_RULE, LANDLOCK_RESTRICT_SELF = 444, 445, 446
LANDLOCK_ASK_VERSION = LANDLOCK_RULE_PATH_BENEATH = 1
LANDLOCK_RIGHTS_BY_VERSION = {1: 13, 2: 14, 3: 15, 4: 15}  # Later versions know 16.
LANDLOCK_SCOPE_SOCKETS_AND_SIGNALS = 3
EXECUTE, WRITE_FILE, READ_FILE, READ_FOLDER = 1, 2, 4, 8

PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 1, 22, 38
SIGKILL, SECCOMP_MODE_FILTER, CAPABILITY_VERSION_3 = 9, 2, 0x20080522
SECCOMP_SET_MODE_FILTER, SECCOMP_NEW_LISTENER = 1, 8

BPF_LOAD, BPF_AND, BPF_IF_EQUAL, BPF_IF_AT_LEAST, BPF_RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
CALL_NUMBER, ARCHITECTURE, ARGUMENTS = 0, 4, 16  # Offsets in seccomp_data.
ALLOW, ASK_BROKER, PRETEND_SUCCESS = 0x7FFF0000, 0x7FC00000, 0x50000
DENY, UNSUPPORTED = PRETEND_SUCCESS | errno.EPERM, PRETEND_SUCCESS | errno.EOPNOTSUPP
X32_CALLS, SOCKET_TYPE_MASK, SOCK_STREAM, EVERY_BIT = 1 << 30, 15, 1, 0xFFFFFFFF

MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # Column below, audit architecture.

# Each call's numbers, and what happens to it unless the broker or an exception in build_filter decides.
SYSTEM_CALLS: dict[str, tuple[int, int | None, int]] = {
    "socket": (41, 198, DENY),
    "socketpair": (53, 199, DENY),
    "io_uring_setup": (425, 425, DENY),
    "seccomp": (317, 277, DENY),  # Or the code could become its own broker.
    "keyctl": (250, 219, DENY),
    "prlimit": (302, 261, DENY),
    "truncate": (76, 45, DENY),
    "kill": (62, 129, DENY),
    "tkill": (200, 130, DENY),
    "tgkill": (234, 131, DENY),
    "rt_sigqueueinfo": (129, 138, DENY),
    "rt_tgsigqueueinfo": (297, 240, DENY),
    "pidfd_send_signal": (424, 424, DENY),
    # These make things that would outlive the check.
    "shmget": (29, 194, DENY),
    "semget": (64, 190, DENY),
    "msgget": (68, 186, DENY),
    # The C library then writes the space, which is slow enough for the warden to see.
    "fallocate": (285, 47, UNSUPPORTED),
    # An access list is an attribute, and changes a file's mode.
    "setxattr": (188, 5, UNSUPPORTED),
    "lsetxattr": (189, 6, UNSUPPORTED),
    "fsetxattr": (190, 7, UNSUPPORTED),
    "setxattrat": (463, 463, UNSUPPORTED),
    "removexattr": (197, 14, UNSUPPORTED),
    "lremovexattr": (198, 15, UNSUPPORTED),
    "fremovexattr": (199, 16, UNSUPPORTED),
    "removexattrat": (466, 466, UNSUPPORTED),
    # Faked rather than denied, so that shutil.copy works and no child can leave the process group.
    "setsid": (112, 157, PRETEND_SUCCESS),
    "setpgid": (109, 154, PRETEND_SUCCESS),
    "chmod": (90, None, PRETEND_SUCCESS),
    "fchmod": (91, 52, PRETEND_SUCCESS),
    "fchmodat": (268, 53, PRETEND_SUCCESS),
    "fchmodat2": (452, 452, PRETEND_SUCCESS),
    "chown": (92, None, PRETEND_SUCCESS),
    "fchown": (93, 55, PRETEND_SUCCESS),
    "lchown": (94, None, PRETEND_SUCCESS),
    "fchownat": (260, 54, PRETEND_SUCCESS),
    "utime": (132, None, PRETEND_SUCCESS),
    "utimes": (235, None, PRETEND_SUCCESS),
    "futimesat": (261, None, PRETEND_SUCCESS),
    "utimensat": (280, 88, PRETEND_SUCCESS),
    # Landlock guards these. The broker only looks for /dev/shm in them.
    "open": (2, None, ALLOW),
    "openat": (257, 56, ALLOW),
    "link": (86, None, ALLOW),
    "linkat": (265, 37, ALLOW),
    "unlink": (87, None, ALLOW),
    "unlinkat": (263, 35, ALLOW),
}
SIGNAL_CALLS = ["kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_send_signal"]
MODE_AND_TIME_CALLS = ["chmod", "fchmod", "fchmodat", "fchmodat2", "utimensat"]
SHARED_MEMORY_CALLS = ["open", "openat", "link", "linkat", "unlink", "unlinkat"]
BROKERED_CALLS = ["socket", "kill", "tgkill", *MODE_AND_TIME_CALLS, *SHARED_MEMORY_CALLS]

MACOS_READABLE = [
    *["/System/Library", "/System/Volumes/Preboot", "/Library/Apple", "/usr/share/locale"],
    *["/private/var/db", "/private/var/select", "/private/etc/ssl/openssl.cnf"],
    "/private/etc/apache2/mime.types",  # mimetypes reads it if it exists, and lets a denial through.
    # Python and its libraries from Homebrew on Arm, Homebrew on Intel, and MacPorts. pyenv links to these.
    *[f"{top}/{part}" for top in ("/opt/homebrew", "/usr/local") for part in ("Cellar", "opt", "lib")],
    *[f"{top}/etc/openssl@3/openssl.cnf" for top in ("/opt/homebrew", "/usr/local")],
    *["/opt/local/lib", "/opt/local/libexec"],
]


def readable_paths(program: str) -> list[str]:
    prefixes = {"/", "/usr", "/usr/local", sys.prefix, sys.base_prefix}
    paths = [os.path.join(top, part) for top in prefixes for part in ("lib", "lib64", "bin", "pyvenv.cfg")]
    paths += [program, os.path.join(os.path.dirname(os.path.dirname(program)), "lib")]
    paths += [os.path.join(sys.base_prefix, "share/zoneinfo"), "/usr/share/zoneinfo", "/nix/store"]
    paths += ["/etc/ld.so.cache", "/etc/localtime", "/etc/mime.types"]
    return [path for path in [*paths, "/dev/urandom", "/dev/random", "/dev/zero"] if os.path.exists(path)]


def libc(name: str, *arguments: int | bytes | None) -> int:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    result: int = function(*[ctypes.c_long(each) if isinstance(each, int) else each for each in arguments])
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"this kernel refused {name} {arguments[0]!r}: {os.strerror(code)}")
    return result


def landlock_version() -> int:
    return libc("syscall", LANDLOCK_CREATE_RULESET, 0, 0, LANDLOCK_ASK_VERSION)


def restrict_files(version: int, program: str) -> None:
    every_right = (1 << LANDLOCK_RIGHTS_BY_VERSION.get(version, 16)) - 1
    scopes = LANDLOCK_SCOPE_SOCKETS_AND_SIGNALS if version >= 6 else 0
    attributes = struct.pack("QQQ", every_right, 0, scopes)
    ruleset = libc("syscall", LANDLOCK_CREATE_RULESET, attributes, len(attributes), 0)
    rights = {
        path: EXECUTE | READ_FILE | (READ_FOLDER if os.path.isdir(path) else 0)
        for path in readable_paths(program)
    }
    for path, access in {**rights, "/dev/null": READ_FILE | WRITE_FILE, ".": every_right}.items():
        handle = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", access, handle)
        libc("syscall", LANDLOCK_ADD_RULE, ruleset, LANDLOCK_RULE_PATH_BENEATH, rule, 0)
        os.close(handle)
    libc("syscall", LANDLOCK_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def build_filter(version: int, has_broker: bool) -> bytes:
    """Closes what Landlock leaves open, which depends on its version."""
    column, architecture = MACHINES[os.uname().machine]

    def step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
        return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)

    def allow_if(argument: int, mask: int, value: int) -> list[bytes]:
        load = [step(BPF_LOAD, ARGUMENTS + 8 * argument), step(BPF_AND, mask)]
        return [*load, step(BPF_IF_EQUAL, value, 0, 1), step(BPF_RETURN, ALLOW)]

    exceptions = {
        "prlimit": allow_if(0, EVERY_BIT, 0),  # Its own process.
        # asyncio needs a stream pair; a datagram pair could be pointed at another socket.
        "socketpair": allow_if(1, SOCKET_TYPE_MASK, SOCK_STREAM),
        # Shared memory is opened to read and write, so other opens need not wait for the broker.
        "open": allow_if(1, os.O_RDWR, 0),
        "openat": allow_if(2, os.O_RDWR, 0),
    }
    left_to_landlock = (["truncate"] if version >= 3 else []) + (SIGNAL_CALLS if version >= 6 else [])

    deny = step(BPF_RETURN, DENY)
    program = [step(BPF_LOAD, ARCHITECTURE), step(BPF_IF_EQUAL, architecture, 1, 0), deny]
    program += [step(BPF_LOAD, CALL_NUMBER), step(BPF_IF_AT_LEAST, X32_CALLS, 0, 1), deny]
    for name, (*numbers, action) in SYSTEM_CALLS.items():
        number = numbers[column]
        if number is not None and name not in left_to_landlock:
            is_brokered = has_broker and name in BROKERED_CALLS
            steps = [*exceptions.get(name, []), step(BPF_RETURN, ASK_BROKER if is_brokered else action)]
            program += [step(BPF_IF_EQUAL, number, 0, len(steps)), *steps]
    return b"".join([*program, step(BPF_RETURN, ALLOW)])


def restrict_system_calls(version: int, has_broker: bool) -> int:
    """With a broker, returns the descriptor on which it is asked."""
    program = build_filter(version, has_broker)
    code = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    if not has_broker:
        return libc("prctl", PR_SET_SECCOMP, SECCOMP_MODE_FILTER, header, 0, 0)
    column, _ = MACHINES[os.uname().machine]
    return libc(
        "syscall", SYSTEM_CALLS["seccomp"][column], SECCOMP_SET_MODE_FILTER, SECCOMP_NEW_LISTENER, header
    )


def confine_on_linux(program: str) -> int | None:
    """Confines this process to its current folder. Returns the broker's descriptor, if there can be one."""
    version = landlock_version()
    libc("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    libc("prctl", PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0)
    restrict_files(version, program)
    libc("capset", struct.pack("Ii", CAPABILITY_VERSION_3, 0), bytes(24))  # Root keeps no privilege.
    try:
        return restrict_system_calls(version, has_broker=True)
    except OSError:  # A process can have only one, and some container managers have taken it.
        restrict_system_calls(version, has_broker=False)
        return None


def macos_profile(folder: str, program: str) -> str:
    def paths(kind: str, *names: str) -> str:
        quoted = [json.dumps(os.path.realpath(name), ensure_ascii=False) for name in names]
        return " ".join(f"({kind} {name})" for name in quoted)

    # The whole base prefix, since a framework keeps its library and its real program beside lib and bin.
    readable = paths("subpath", SCRIPT, PARTS, sys.base_prefix, *MACOS_READABLE, *readable_paths(program))
    # Later rules win. kern.procargs would give the harness's environment.
    return f"""(version 1) (deny default)
        (allow process-exec process-fork sysctl-read file-read-metadata)
        (deny sysctl-read (sysctl-name-prefix "kern.procargs"))
        (deny process-info*)
        (allow process-info* (target self) (target same-sandbox))
        (allow signal (target same-sandbox))
        (allow system-sched (target self))
        (allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
        (allow ipc-posix-sem (ipc-posix-name-prefix "/mp-"))
        (allow ipc-posix-shm (ipc-posix-name-prefix "/psm_"))
        (allow file-read* {paths("literal", "/", os.path.dirname(SCRIPT))})
        (allow file-read* file-write-data (subpath "/dev/fd") (literal "/dev/null"))
        (allow file-read* file-map-executable {readable})
        (allow file-read* file-write* file-map-executable {paths("subpath", folder)})"""


def limit_resources(cpu_seconds: int, reserves_memory: bool = False) -> None:
    """Each is done if the system lets it be. The warden's own limits hold without them."""
    if sys.platform == "win32":
        return
    import resource

    with contextlib.suppress(OSError):
        os.nice(10)  # The harness is timing answers meanwhile, and must get a core first.
    for kind, limit in [
        # Node sets aside far more addresses than it ever fills.
        (resource.RLIMIT_DATA if reserves_memory else resource.RLIMIT_AS, MEMORY_BYTES),
        (resource.RLIMIT_FSIZE, FILE_BYTES),
        (resource.RLIMIT_CPU, cpu_seconds),
        (resource.RLIMIT_CORE, 0),
    ]:
        with contextlib.suppress(ValueError, OSError):  # Lower already, or memory on macOS.
            resource.setrlimit(kind, (limit, limit))
