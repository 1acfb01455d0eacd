"""The adapter's side of the protocol. It needs only the standard library until the hello."""

import faulthandler
import importlib
import json
import os
import signal
import sys
import traceback
from typing import IO, Any


def private_stdout() -> IO[bytes]:
    """Engines log to stdout, from C too. From here on that goes to stderr."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return replies


def watch(seconds: int) -> None:
    """Shows where a hang is, and then ends it: killing `docker exec` leaves its process running."""
    faulthandler.cancel_dump_traceback_later()
    signal.alarm(seconds + 5 if seconds else 0)
    if seconds:
        faulthandler.dump_traceback_later(0.9 * seconds)


def cannot_start(name: str, error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        return (
            f"{sys.executable} has no module {error.name}; install it, or give --python the "
            f"interpreter of an environment that has {name}"
        )
    return (
        f"the {name} adapter cannot start: {type(error).__name__}: {error}; "
        "docs/backends.md names the versions that it has met"
    )


def serve(name: str) -> None:
    replies = private_stdout()
    faulthandler.enable()

    def send(request: dict[str, Any], fields: dict[str, Any], payload: bytes = b"") -> None:
        line = json.dumps({**fields, "id": request["id"], "bytes": len(payload)})
        replies.write(line.encode() + b"\n" + payload)
        replies.flush()

    hello = json.loads(sys.stdin.buffer.readline())
    try:
        adapter = importlib.import_module("quantgate_adapters.adapter").Adapter(name)
    except Exception as error:
        traceback.print_exc()
        send(hello, {"error": cannot_start(name, error)})
        return
    send(hello, {"protocol": 1, "name": name, **adapter.declaration()})
    for line in sys.stdin.buffer:
        request = json.loads(line)
        payload = sys.stdin.buffer.read(request["bytes"])
        watch(hello["timeout"])
        send(request, *adapter.answer(request, payload))
        watch(0)
    os._exit(0)  # tearing an engine down takes seconds
