"""Answers the system calls that seccomp passes on, because Landlock cannot limit them to a folder.

A call is either made here, on a copy of its arguments, or let through to Landlock. So code that changes
an argument after it was read gains nothing.
"""

from __future__ import annotations

import contextlib
import errno
import os
import struct

from .confine import (
    ALLOW,
    BROKERED_CALLS,
    DENY,
    MACHINES,
    MODE_AND_TIME_CALLS,
    PRETEND_SUCCESS,
    SHARED_MEMORY_CALLS,
    SYSTEM_CALLS,
    libc,
)

RECEIVE, SEND, ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
REQUEST = struct.Struct("QIIiIQ6Q")
LET_THROUGH = None
AT_FDCWD, AT_SYMLINK_NOFOLLOW, AF_INET, PATH_BYTES = -100, 0x100, 2, 4096


def signed(argument: int) -> int:
    return (argument + (1 << 31)) % (1 << 32) - (1 << 31)


class UnreadableError(Exception):
    """The system does not let this process read the caller's memory."""


class Call:
    """A waiting system call. Its arguments are those of the `at` form, such as openat for open."""

    def __init__(self, request: bytes, names: dict[int | None, str]) -> None:
        self.id, self.pid, _, number, _, _, *given = REQUEST.unpack(request)
        self.name = names[number]
        first, second, third, *_ = given
        self.arguments: list[int] = {
            "chmod": [AT_FDCWD, first, second, 0],
            "fchmod": [first, 0, second, 0],
            "fchmodat": [first, second, third, 0],
            "open": [AT_FDCWD, first, second, third],
            "link": [AT_FDCWD, first, AT_FDCWD, second],
            "unlink": [AT_FDCWD, first],
        }.get(self.name, given)

    def read(self, argument: int, size: int) -> bytes:
        try:
            with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
                return os.pread(memory.fileno(), size, self.arguments[argument])
        except (OSError, OverflowError) as error:
            raise UnreadableError from error

    def path(self, argument: int) -> str:
        text = self.read(argument, PATH_BYTES) if self.arguments[argument] else b""
        return os.fsdecode(text.partition(b"\0")[0])

    def open_target(self) -> int:
        """A handle on the file that the call names, which stays that file whatever is renamed."""
        start, path, process = signed(self.arguments[0]), self.path(1), f"/proc/{self.pid}/"
        base = process + ("cwd" if start == AT_FDCWD else f"fd/{start}")
        if not path:
            return os.open(base, os.O_PATH)
        if path.startswith("/proc/self/"):  # How the C library names a descriptor.
            path = path.replace("/proc/self/", process, 1)
        no_follow = os.O_NOFOLLOW if self.arguments[3] & AT_SYMLINK_NOFOLLOW else 0
        return os.open(os.path.join(base, path), os.O_PATH | no_follow)


class Broker:
    def __init__(self, listener: int, folder: str, group: int) -> None:
        self.listener, self.folder, self.group = listener, folder, group
        self.shared_memory = os.path.join(folder, "shm")  # Beside the code's own folder, out of its reach.
        self.saw_network = False
        os.mkdir(self.shared_memory)

    def serve(self) -> None:
        import fcntl
        import select

        column, _ = MACHINES[os.uname().machine]
        names = {SYSTEM_CALLS[name][column]: name for name in BROKERED_CALLS}
        waiting = select.poll()
        waiting.register(self.listener, select.POLLIN)
        while not waiting.poll()[0][1] & select.POLLHUP:
            with contextlib.suppress(OSError):  # The caller was interrupted or killed meanwhile.
                call = Call(fcntl.ioctl(self.listener, RECEIVE, bytes(REQUEST.size)), names)
                result = self.answer(call)
                reply = (0, 0, 1) if result is LET_THROUGH else (max(result, 0), min(result, 0), 0)
                fcntl.ioctl(self.listener, SEND, struct.pack("QqiI", call.id, *reply))
        os.close(self.listener)

    def answer(self, call: Call) -> int | None:
        """The call's result, a negative error number, or LET_THROUGH."""
        try:
            if call.name in MODE_AND_TIME_CALLS:
                return self.change_file(call)
            if call.name in SHARED_MEMORY_CALLS:
                return self.use_shared_memory(call)
            if call.name == "socket":
                # Not the other kinds, which libraries try by themselves and can do without.
                self.saw_network |= call.arguments[0] == AF_INET
                return -errno.EPERM
            return self.send_signal(signed(call.arguments[0]))
        except UnreadableError:
            return {ALLOW: LET_THROUGH, PRETEND_SUCCESS: 0, DENY: -errno.EPERM}[SYSTEM_CALLS[call.name][2]]
        except OSError as error:
            return -(error.errno or errno.EPERM)

    def send_signal(self, target: int) -> int | None:
        is_own = os.getpgid(target) == self.group if target > 0 else target in (0, -self.group)
        return LET_THROUGH if is_own else -errno.EPERM

    def change_file(self, call: Call) -> int:
        handle = call.open_target()
        try:
            target = f"/proc/self/fd/{handle}"
            if not os.readlink(target).startswith(self.folder + os.sep):
                return -errno.EPERM
            if call.name == "utimensat":
                times = call.read(2, 32).ljust(32, b"\0") if call.arguments[2] else None
                return libc("utimensat", AT_FDCWD, target.encode(), times, 0)
            os.chmod(target, call.arguments[2] & 0o7777)
            return 0
        finally:
            os.close(handle)

    def use_shared_memory(self, call: Call) -> int | None:
        """Gives the code a /dev/shm of its own, which multiprocessing needs for its locks."""
        paths = [call.path(1), call.path(3)] if call.name.startswith("link") else [call.path(1)]
        if any(os.path.dirname(path) != "/dev/shm" for path in paths):
            return LET_THROUGH
        own = [os.path.join(self.shared_memory, os.path.basename(path)) for path in paths]
        if call.name.startswith("link"):
            os.link(own[0], own[1])
        elif call.name.startswith("unlink"):
            os.unlink(own[0])
        else:
            flags = call.arguments[2] & (os.O_CREAT | os.O_EXCL | os.O_TRUNC)
            handle = os.open(own[0], os.O_RDWR | flags, 0o600)
            try:
                addition = struct.pack("QIIII", call.id, 0, handle, 0, call.arguments[2] & os.O_CLOEXEC)
                return libc("ioctl", self.listener, ADD_DESCRIPTOR, addition)
            finally:
                os.close(handle)
        return 0
