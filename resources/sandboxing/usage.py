"""The processes, memory and disk that a check takes. They are measured, since no limit of the system binds
root or covers a group of processes."""

from __future__ import annotations

import contextlib
import os
import stat
import sys

from .confine import FILE_BYTES, MEMORY_BYTES

PROCESSES = 100 + (os.cpu_count() or 1)  # A pool starts one for each core.
THREADS = 2000
GROUP_MEMORY_BYTES = 8 << 30
DISK_BYTES = 256 << 20
SMALLEST_FILE_BYTES = 8 << 10  # So that the number of files has a limit too.


class Process:
    def __init__(self, pid: int, threads: int, memory: int) -> None:
        self.pid, self.threads, self.memory = pid, threads, memory


def list_group(group: int) -> list[Process]:
    found = []
    if sys.platform == "linux":
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with contextlib.suppress(OSError, IndexError):  # It has ended.
                if os.getpgid(pid) == group:
                    with open(f"/proc/{pid}/stat", "rb") as file:
                        fields = file.read().rpartition(b")")[2].split()
                    found.append(Process(pid, int(fields[17]), int(fields[21]) * os.sysconf("SC_PAGESIZE")))
    elif sys.platform != "win32":
        import subprocess

        os.killpg(group, 0)  # Raises if they have all ended, which spares most checks the rest.
        table = subprocess.run(["ps", "-A", "-o", "pgid=", "-o", "pid=", "-o", "rss="], capture_output=True)
        for row in map(bytes.split, table.stdout.splitlines()):
            if len(row) == 3 and row[0] == b"%d" % group:
                found.append(Process(int(row[1]), 1, int(row[2]) << 10))
    return found


def measure_folder(top: str) -> int:
    """Stops counting once it is past the limit."""
    total, folders = 0, [top]
    while folders and total <= DISK_BYTES:
        folder = folders.pop()
        try:
            for entry in list(os.scandir(folder)):
                with contextlib.suppress(FileNotFoundError):
                    total += max(entry.stat(follow_symlinks=False).st_size, SMALLEST_FILE_BYTES)
                    folders += [entry.path] if entry.is_dir(follow_symlinks=False) else []
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:  # What cannot be measured must not be able to grow.
            is_locked = isinstance(error, PermissionError) and not os.access(folder, os.W_OK | os.X_OK)
            total += FILE_BYTES // 4 if is_locked else DISK_BYTES
    return total


def measure_unnamed_files(processes: list[Process]) -> int:
    """Files that are open but in no folder, as tempfile.TemporaryFile makes them."""
    sizes = {}
    for process in processes:
        with contextlib.suppress(OSError):  # It has ended, or there is no /proc.
            for entry in list(os.scandir(f"/proc/{process.pid}/fd")):
                with contextlib.suppress(OSError):
                    file = entry.stat()
                    if stat.S_ISREG(file.st_mode) and file.st_nlink == 0:
                        sizes[file.st_dev, file.st_ino] = file.st_size
    return sum(sizes.values())


def find_excess(group: int, folder: str) -> str | None:
    processes: list[Process] = []
    with contextlib.suppress(OSError):  # None is left, or the system does not list them.
        processes = list_group(group)
    if len(processes) > PROCESSES or sum(each.threads for each in processes) > THREADS:
        return "started too many processes or threads"
    memory = [each.memory for each in processes]
    if max(memory, default=0) > MEMORY_BYTES or sum(memory) > GROUP_MEMORY_BYTES:
        return "used too much memory"
    if measure_folder(folder) + measure_unnamed_files(processes) > DISK_BYTES:
        return f"wrote more than {DISK_BYTES >> 20} MB of files"
    return None
