"""The adapter's side of the protocol. It needs only the standard library until the hello."""

import contextlib
import faulthandler
import importlib
import json
import os
import signal
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any

NO_GPU_SEEN = (
    "this machine has an NVIDIA driver, and PyTorch sees no GPU; give it the GPU, or set "
    "CUDA_VISIBLE_DEVICES to nothing to probe on the CPU"
)


class Replies:
    """Takes stdout for itself. Engines log there, from C too, and that now goes to stderr."""

    def __init__(self) -> None:
        self.stream = os.fdopen(os.dup(1), "wb")
        self.lock = threading.RLock()
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    def send(self, request_id: int, fields: dict[str, Any], payload: bytes = b"") -> None:
        line = json.dumps({**fields, "id": request_id, "bytes": len(payload)})
        with self.lock:
            self.stream.write(line.encode() + b"\n" + payload)
            self.stream.flush()


def is_compiling() -> bool:
    """FlashInfer builds a kernel through ninja at its first call, which can take half an hour."""
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            name, _, rest = path.read_bytes().rpartition(b") ")
            if name.endswith(b"(ninja") and int(rest.split()[1]) == os.getpid():
                return True
    return False


class Watchdog:
    """Shows where a hang is, and then ends it: killing `docker exec` leaves its process running."""

    def __init__(self, replies: Replies, timeout: int) -> None:
        self.replies = replies
        self.timeout = timeout
        self.request_id: int | None = None
        threading.Thread(target=self.excuse_compiling, daemon=True).start()

    def watch(self, request_id: int | None) -> None:
        with self.replies.lock:
            self.request_id = request_id
            faulthandler.cancel_dump_traceback_later()
            signal.alarm(0 if request_id is None else self.timeout + 5)
            if request_id is not None:
                faulthandler.dump_traceback_later(0.9 * self.timeout)

    def excuse_compiling(self) -> None:
        while True:
            time.sleep(self.timeout / 4)
            with self.replies.lock:
                if self.request_id is not None and is_compiling():
                    self.replies.send(self.request_id, {"working": True})
                    self.watch(self.request_id)


def cannot_start(name: str, error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        return (
            f"{sys.executable} has no module {error.name}; install it, or give --python the "
            f"interpreter of an environment that has {name}"
        )
    return (
        f"the {name} adapter cannot start: {type(error).__name__}: {error}; "
        "docs/limits.md names the versions that it has met"
    )


def serve(name: str) -> None:
    replies = Replies()
    faulthandler.enable()
    hello = json.loads(sys.stdin.buffer.readline())
    try:
        module = importlib.import_module("quantgate_adapters.adapter")
        if module.misses_the_gpu(name):
            replies.send(hello["id"], {"cannot_run": NO_GPU_SEEN})
            return
        adapter = module.Adapter(name)
    except Exception as error:
        traceback.print_exc()
        replies.send(hello["id"], {"cannot_run": cannot_start(name, error)})
        return
    replies.send(hello["id"], {"protocol": 1, "name": name, **adapter.declaration()})
    watchdog = Watchdog(replies, hello["timeout"])
    for line in sys.stdin.buffer:
        request = json.loads(line)
        payload = sys.stdin.buffer.read(request["bytes"])
        watchdog.watch(request["id"])
        reply = adapter.answer(request, payload)
        watchdog.watch(None)
        replies.send(request["id"], *reply)
    os._exit(0)  # tearing an engine down takes seconds
