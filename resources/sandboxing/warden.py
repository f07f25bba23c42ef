"""Starts a check's process, holds it to its limits and cleans up, whether or not the harness is alive."""

from __future__ import annotations

import _socket
import contextlib
import json
import math
import os
import re
import signal
import stat
import struct
import sys
import threading
import time
from collections.abc import Callable

from . import confine, runner, usage
from .broker import Broker

MOMENT_S = 0.025
TICK_S = MOMENT_S if sys.platform == "linux" else 0.2  # Elsewhere, to measure is to start `ps`.
LONGEST_TICK_S = TICK_S + 0.25  # A longer one is a pause, which is not the answer's time.
OUTPUT_BYTES = 16 << 20
KEPT_BYTES = 16 << 10

# How Python and Node report a denial. A file in the code's own folder has a relative name by then.
DENIAL = (
    r"\[Errno 1\] Operation not permitted.*|\[Errno 13\] Permission denied(?!: b?'(?!/|\.\.)).*"
    r"|gaierror: .*|getpwuid\(\): uid not found"
    r"|EACCES: permission denied, \w+ '(?:/|\.\.).*|\bEPERM\b.*|getaddrinfo E\w+.*"
)


def start_thread(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


class Pipe:
    """Keeps the start and the end of what a process writes."""

    def __init__(self) -> None:
        self.reading, self.writing = os.pipe()
        self.start, self.end, self.size = b"", b"", 0

    def drain(self) -> None:
        os.close(self.writing)
        while chunk := os.read(self.reading, 1 << 16):
            self.start += chunk[: KEPT_BYTES - len(self.start)]
            self.end = (self.end + chunk)[-KEPT_BYTES:]
            self.size += len(chunk)
        os.close(self.reading)


class Check:
    """One run of the tests, in `folder`/work and in a process group of its own."""

    def __init__(self, folder: str, confined: bool, program: str) -> None:
        self.program = program
        self.folder, self.work, self.confined = folder, os.path.join(folder, "work"), confined
        self.report, self.output = Pipe(), Pipe()
        self.broker: Broker | None = None
        self.pid = 0
        self.exit_code: int | None = None

    def start(self, job: dict[str, object]) -> None:
        os.mkdir(self.work)
        with open(os.path.join(self.work, runner.JOB), "w", encoding="utf-8") as file:
            json.dump(job, file)
        os.environ.update(HOME=self.work, TMPDIR=self.work, USER="sandbox", LOGNAME="sandbox")
        reading, writing = os.pipe()
        wait = self.fork(reading) if sys.platform == "linux" else self.spawn(reading)
        print(self.pid, flush=True)
        self.token = os.urandom(runner.TOKEN_BYTES // 2).hex()  # Made after the fork, which copies memory.
        os.write(writing, self.token.encode())
        os.close(writing)
        os.close(reading)
        self.readers = [start_thread(pipe.drain) for pipe in (self.report, self.output)]
        self.waiter = start_thread(lambda: setattr(self, "exit_code", wait()))

    def fork(self, token_pipe: int) -> Callable[[], int]:
        """Saves a second start of Python, which would be most of a check's time."""
        ours, theirs = _socket.socketpair()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                for number, handle in enumerate([token_pipe, self.report.writing, self.output.writing]):
                    os.dup2(handle, number)
                self.enter(theirs)
                for end in (ours, theirs):
                    end.close()
                os.closerange(3, 1024)
                runner.run_job()
            except BaseException as error:
                os.write(2, str(error).encode())
            finally:
                os._exit(1)
        theirs.close()
        for _, _, listener in ours.recvmsg(1, _socket.CMSG_LEN(4))[1]:
            self.broker = Broker(struct.unpack("i", listener)[0], self.folder, self.pid)
            start_thread(self.broker.serve)
        ours.close()
        return lambda: os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])

    def enter(self, to_warden: _socket.socket) -> None:
        os.setpgid(0, 0)
        os.chdir(self.work)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        listener = confine.confine_on_linux(self.program) if self.confined else None
        if listener is not None:
            to_warden.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])
            os.close(listener)

    def spawn(self, token_pipe: int) -> Callable[[], int]:
        import subprocess

        command = [sys.executable, "-I", "-B", "-X", "utf8", confine.SCRIPT, "inside"]
        if self.confined:
            if sys.platform != "darwin":
                sys.exit(f"there is no sandbox for {sys.platform}")
            command = [confine.SANDBOX_EXEC, "-p", confine.macos_profile(self.work, self.program), *command]
        process = subprocess.Popen(
            command,
            cwd=self.work,
            stdin=token_pipe,
            stdout=self.report.writing,
            stderr=self.output.writing,
            start_new_session=True,
        )
        self.pid = process.pid
        return process.wait

    def watch(self, timeout_s: float) -> str | None:
        """Waits for the tests to end. Returns the limit that they passed, if any."""
        harness, elapsed, last = os.getppid(), 0.0, time.monotonic()
        while True:
            self.waiter.join(TICK_S)
            has_ended = self.exit_code is not None
            excess = usage.find_excess(self.pid, self.folder)
            if self.output.size + self.report.size > OUTPUT_BYTES:
                return "printed too much"
            if excess or has_ended:
                return excess
            if os.getppid() != harness:
                sys.exit("the harness is gone")
            now = time.monotonic()
            elapsed, last = elapsed + min(now - last, LONGEST_TICK_S), now
            if elapsed >= timeout_s:
                return f"timed out after {timeout_s} s"

    def kill(self) -> None:
        with contextlib.suppress(OSError):  # They have all ended.
            if sys.platform != "win32" and self.pid:
                os.killpg(self.pid, signal.SIGKILL)
            elif self.pid and self.exit_code is None:
                os.kill(self.pid, signal.SIGTERM)

    def finish_reading(self) -> None:
        """Not for ever: outside the sandbox, a process that left the group could hold a pipe open."""
        for thread in [self.waiter, *self.readers] * 20:
            thread.join(MOMENT_S)

    def without_paths(self, text: str) -> str:
        """Tracebacks and import errors name files by their place on this machine."""
        text = text.replace(self.work, ".").replace(self.folder, "..")
        return re.sub(r"""(?<=["'(])/[^"'()\n]*/(?=[\w.-]+\.(?:py|so)\b)""", "", text)

    def find_denial(self, text: str) -> str | None:
        """What the sandbox kept the code from doing, as far as can be told."""
        if self.broker and self.broker.saw_network:
            return "it opened a network socket"
        found = re.search(DENIAL, text.replace(self.work, "."), re.MULTILINE)
        return self.without_paths(found[0])[:200] if found else None

    def conclude(self, excess: str | None, tests: str) -> dict[str, str]:
        printed = self.output.end.decode(errors="replace")
        output = self.without_paths(printed).strip()[-600:]
        ready, source, report = [*self.report.start.decode(errors="replace").split("\n", 2), "", ""][:3]
        if ready != "ready":
            language = "Python" if self.program == sys.executable else "Node"
            cause = output.splitlines()[-1] if output else excess or self.exit_code
            return {"status": "error", "detail": f"{language} did not start: {cause}"}
        read = f" (read {source})" if source else ""
        if not excess and self.exit_code == 0 and self.report.end.endswith(self.token.encode()):
            return {"status": "pass", "detail": f"the tests passed{read}"}
        report = report.replace(self.token, "")
        # Tests that name the error may have staged it.
        may_be_denied = self.confined and not re.search("PermissionError|EACCES|EPERM", tests)
        if may_be_denied and (denial := self.find_denial(f"{report}\n{printed}")):
            detail = f"the code needs what the sandbox cannot allow, so it has no verdict: {denial}{read}"
            return {"status": "error", "detail": f"{detail}. --no-sandbox runs it unconfined"}
        reason = excess or self.without_paths(report)[:2000] or describe_exit(self.exit_code)
        shown = f"; output: {output}" if output and not excess else ""
        return {"status": "fail", "detail": reason + read + shown}


def describe_exit(code: int | None) -> str:
    names = {-each.value: each.name for each in signal.Signals}
    return f"the answer ended the process ({names.get(code or 0, code)}) mid-test"


def remove_folder(top: str) -> None:
    """Moves each folder up before it is emptied, so that neither its depth nor its mode can keep it."""
    emptied = [top]
    for folder in emptied:
        for entry in list(os.scandir(folder)):
            if entry.is_dir(follow_symlinks=False):
                if not os.access(entry.path, os.R_OK | os.W_OK | os.X_OK):
                    os.chmod(entry.path, stat.S_IRWXU)
                emptied.append(os.path.join(top, os.urandom(8).hex()))
                os.rename(entry.path, emptied[-1])
            else:
                os.unlink(entry.path)
    for folder in reversed(emptied):
        os.rmdir(folder)


def run_check(job: dict[str, object], folder: str, confined: bool) -> dict[str, str]:
    """The status is "pass", "fail", or "error" when nothing can be said about the answer."""
    timeout_s = job["timeout_s"]
    assert isinstance(timeout_s, (int, float))
    # Only for when this process is killed. Threads can use every core.
    cpu_seconds = math.ceil(timeout_s + 1) * (os.cpu_count() or 1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("ended by SIGTERM"))
    command = job.get("command")
    check = Check(
        os.path.realpath(folder), confined, command[0] if isinstance(command, list) else sys.executable
    )
    os.mkdir(folder, stat.S_IRWXU)
    try:
        check.start({**job, "cpu_seconds": cpu_seconds})
        excess = check.watch(timeout_s)
        check.kill()
        check.finish_reading()
        return check.conclude(excess, str(job["tests"]))
    finally:
        check.kill()
        for _ in range(20):
            with contextlib.suppress(OSError):  # A process that is being killed can still add a file.
                remove_folder(folder)
                break
            time.sleep(MOMENT_S)
