"""The tapped engine's side of the talk. It needs only the standard library until the hello."""

import contextlib
import faulthandler
import importlib
import io
import json
import os
import shlex
import sys
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .server import Replies, Watchdog, cannot_start

LONGEST_START = 3600  # seconds; a first one compiles kernels


class Session:
    def __init__(self, name: str) -> None:
        self.module = importlib.import_module(f"{__package__}.layers_{name}")
        self.checkpoint = importlib.import_module(f"{__package__}.layers_checkpoint")
        self.taps = importlib.import_module(f"{__package__}.layers_taps")
        self.folder = self.checkpoint.Folder()
        self.engine: Any = None

    def answer(self, request: dict[str, Any], payload: bytes) -> Any:
        match request["operation"]:
            case "outline":
                sizes = request["layers"], request["vocabulary"]
                return self.taps.document(self.checkpoint.outline(request["config"], *sizes))
            case "write":
                return self.folder.add_shard(payload)
            case "start":
                self.folder.add_configs(request)
                flags = self.parse(request["arguments"])
                self.engine = self.module.Engine(flags, request["cache_bytes_per_token"])
                return self.taps.document(self.engine.describe())
            case "design":
                return self.engine.design(request["tap"], payload)
        return self.engine.run(request["requests"])

    def parse(self, arguments: str) -> Any:
        """With the engine's own parser, which says what is wrong and exits."""
        said = io.StringIO()
        try:
            words = shlex.split(os.path.expandvars(arguments.replace("\\\n", " ")))
            with contextlib.redirect_stderr(said):
                return self.module.parse(self.folder.path, words)
        except (SystemExit, ValueError) as error:
            why = said.getvalue().rpartition("error: ")[2] if type(error) is SystemExit else error
            raise self.checkpoint.CannotProbe(
                f"the engine refuses --engine-args: {str(why).strip()[:300]}; give the flags "
                "that follow the model's name in the command that serves it"
            ) from error


def explain(name: str, operation: str, error: BaseException) -> str:
    if type(error).__name__ == "CannotProbe":
        return str(error)
    if operation == "hello" and isinstance(error, Exception):
        return cannot_start(name, error)
    where = traceback.extract_tb(error.__traceback__)[-1]
    fix = (
        "free some of the GPU, which a running server takes nearly all of"
        if "memory" in str(error).lower()
        else "see whether it serves the real model with these flags; docs/limits.md names "
        "the versions that the taps have met"
    )
    return (
        f"at `{operation}`, {name} raised {type(error).__name__} in "
        f"{Path(where.filename).name}:{where.lineno}: {' '.join(str(error).split())[:300]}; {fix}"
    )


@contextlib.contextmanager
def working(replies: Replies, request_id: int, every: float) -> Iterator[None]:
    done = threading.Event()

    def say_so() -> None:
        for _ in range(int(LONGEST_START / every)):
            if done.wait(every):
                return
            replies.send(request_id, {"working": True})

    thread = threading.Thread(target=say_so, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def serve(name: str) -> None:
    replies = Replies()
    faulthandler.enable()
    session: Any = None
    for line in sys.stdin.buffer:
        request = json.loads(line)
        payload = sys.stdin.buffer.read(request["bytes"])
        operation = request["operation"]
        fields: dict[str, Any] = {}
        try:
            if operation == "hello":
                watchdog = Watchdog(replies, request["timeout"])
            if operation == "run":
                watchdog.watch(request["id"])
                payload = session.answer(request, payload)
            else:
                with working(replies, request["id"], watchdog.timeout / 4):
                    if session is None:
                        session = Session(name)
                        fields = {"protocol": 1, "name": name, "kernels": []}
                    else:
                        payload = session.answer(request, payload)
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            fields, payload = {"cannot_run": explain(name, operation, error)}, b""
        watchdog.watch(None)
        replies.send(request["id"], fields, payload or b"")
    os._exit(0)  # tearing an engine down takes seconds
