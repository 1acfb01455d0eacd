"""The reference model's side of the talk. It needs only the standard library until it is asked."""

import contextlib
import ctypes
import fcntl
import importlib
import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any

from .server import Replies


def keep_freed_memory() -> None:
    """glibc hands each large block back to the kernel, and faulting it in again costs more than
    the arithmetic on it."""
    trim_threshold, mmap_threshold = -1, -3
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


def release_freed_memory() -> None:
    """Else the slices of a large head fragment the heap, by twice the head's size."""
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def explain(error: Exception) -> str:
    if type(error).__name__ == "CannotScore":
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return (
            f"{sys.executable} has no module {error.name}; give --python the interpreter of an "
            "environment with PyTorch and transformers, such as the engine's"
        )
    where = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"the reference model raised {type(error).__name__} at "
        f"{Path(where.filename).name}:{where.lineno}: {error}; "
        "docs/limits.md names the architectures and versions that it has met"
    )


def serve() -> None:
    replies = Replies()
    keep_freed_memory()
    with contextlib.suppress(OSError):
        fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, 1 << 20)

    def ask(request: dict[str, Any]) -> tuple[dict[str, Any], bytearray]:
        replies.send(0, {"need": request})
        release_freed_memory()
        fields = json.loads(sys.stdin.buffer.readline())
        payload = bytearray(fields["bytes"])
        sys.stdin.buffer.readinto(payload)  # type: ignore[union-attr]
        return fields, payload

    session = None
    while line := sys.stdin.buffer.readline():
        request = json.loads(line)
        if request.get("device") == "cpu":
            # Even an import may take GPU memory, which the server may have none of to spare.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        try:
            session = session or importlib.import_module(f"{__package__}.scorer_session").Session(
                ask, lambda share: replies.send(0, {"progress": share})
            )
            replies.send(0, {"result": getattr(session, request["operation"])(request)})
        except Exception as error:
            replies.send(0, {"cannot_run": explain(error)})
    os._exit(0)
