"""The first process of a sandbox: lays out files, runs one script, and tells what changed.

It reads a job as one line of JSON and answers with another. As process 1 it takes no signal from
the script, and its end is the end of every process in the sandbox.
"""

import contextlib
import ctypes
import json
import os
import resource
import signal
import stat
import subprocess
import sys
from pathlib import Path
from typing import Any

PR_SET_DUMPABLE = 4
MOST_FILES = 1000
MOST_TEXT = 1 << 20

Entry = dict[str, Any]


def lay_out(files: dict[str, Entry]) -> None:
    for name, entry in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(entry["text"].encode())
        path.chmod(0o755 if entry["executable"] else 0o644)


def read(path: Path, limit: int) -> str:
    with path.open("rb") as file:
        return file.read(limit).decode(errors="replace")


def describe(path: Path, limit: int) -> Entry:
    try:
        mode = path.lstat().st_mode
        if stat.S_ISREG(mode):
            return {"text": read(path, limit), "executable": bool(mode & stat.S_IXUSR)}
    except OSError:
        return {"other": "unreadable"}
    return {"other": "not a plain file"}


def changes_since(files: dict[str, Entry], limit: int) -> dict[str, Entry | None]:
    """Null stands for a file that is gone. Folders do not count."""
    changes: dict[str, Entry | None] = dict.fromkeys(files)
    kept = 0
    for folder, _, names in os.walk("."):
        for path in (Path(folder, name) for name in names):
            name = os.fsencode(path).decode(errors="replace")
            entry = describe(path, limit)
            if entry == files.get(name):
                del changes[name]
                continue
            changes[name] = entry
            kept += len(entry.get("text", ""))
            if len(changes) > MOST_FILES or kept > MOST_TEXT:
                return {".": {"other": "too many changes"}}
    return changes


def confine(limits: dict[str, int]) -> None:
    for which, most in (
        (resource.RLIMIT_AS, limits["memory_bytes"]),
        (resource.RLIMIT_NPROC, limits["processes"]),
        (resource.RLIMIT_FSIZE, limits["file_bytes"]),
        (resource.RLIMIT_NOFILE, 64),
        (resource.RLIMIT_CORE, 0),
    ):
        resource.setrlimit(which, (most, most))


def run(job: dict[str, Any]) -> dict[str, Any]:
    limits = job["limits"]
    lay_out(job["files"])
    script = Path("/tmp/script")
    script.write_bytes(job["script"].encode())
    # These have no name, so the script cannot put something else in their place.
    streams = [os.open("/tmp", os.O_TMPFILE | os.O_RDWR | os.O_APPEND, 0o600) for _ in range(2)]
    child = subprocess.Popen(
        [*job["interpreter"], script],
        stdin=subprocess.DEVNULL,
        stdout=streams[0],
        stderr=streams[1],
        preexec_fn=lambda: confine(limits),
    )
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(limits["seconds"])
    exit_code = child.returncode
    with contextlib.suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
    most = limits["output_bytes"]
    errors_from = max(os.fstat(streams[1]).st_size - 1000, 0)
    return {
        "exit_code": exit_code,
        "stdout": os.pread(streams[0], most, 0).decode(errors="replace"),
        "stderr": os.pread(streams[1], 1000, errors_from).decode(errors="replace"),
        "changes": changes_since(job["files"], most),
    }


def main() -> None:
    if os.getpid() != 1:
        sys.exit("this runs only as the first process of a sandbox")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)  # hides our pipes in /proc/1
    print(json.dumps(run(json.loads(sys.stdin.buffer.readline()))), flush=True)
    os._exit(0)  # tearing down the interpreter takes a tenth of a short job


if __name__ == "__main__":
    main()
