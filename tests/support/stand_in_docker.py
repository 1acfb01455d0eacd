#!/usr/bin/env python3
"""A `docker` with one running container, which $DOCKER_FOLDER/container.json describes.

`run` parses its flags as Docker does, writes them to $DOCKER_FOLDER/runs, and serves the toy model.
"""

import argparse
import json
import os
import sys
from pathlib import Path

folder = Path(os.environ["DOCKER_FOLDER"])
verb, words = sys.argv[1], sys.argv[2:]


def run():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--rm", action="store_true")
    for flag in ("name", "gpus", "ipc", "shm-size", "publish", "network", "entrypoint"):
        parser.add_argument(f"--{flag}")
    for flag in ("env", "volume", "ulimit"):
        parser.add_argument(f"--{flag}", action="append")
    parser.add_argument("image")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    given = parser.parse_args(words)
    with (folder / "runs").open("a") as runs:
        print(json.dumps(vars(given)), file=runs)
    command = " ".join(given.command).split()
    port = given.publish.split(":")[1] if given.publish else command[command.index("--port") + 1]
    dtype = command[command.index("--kv-cache-dtype") + 1]
    toy = os.environ["TOY"]
    os.execv(toy, [toy, port, {"bfloat16": "bf16"}.get(dtype, dtype)])


if verb == "run":
    run()
elif verb == "ps":
    print("c0ffee")
elif verb == "inspect" and words == ["c0ffee"]:
    print((folder / "container.json").read_text())
elif verb == "image":
    print(json.dumps([{"Config": {"Env": ["PATH=/bin", "CUDA_VERSION=13"]}}]))
elif verb == "logs":
    print((folder / "log").read_text())
elif verb == "rm":
    with (folder / "removed").open("a") as removed:
        print(words[-1], file=removed)
else:
    sys.exit(f"docker: unknown command {verb}")
