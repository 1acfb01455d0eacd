"""The wheel's `quantgate` command. It tells the program which Python has the engine."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

# Nothing is imported, which would take seconds. A bare folder of that name has no origin.
SURVEY = """
from importlib.util import find_spec
for name in "vllm", "sglang", "transformers":
    if getattr(find_spec(name), "origin", None):
        print(name)
"""


def first_package_in(python: str) -> str:
    found = subprocess.run(
        [python, "-c", SURVEY], cwd="/", stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    return found.stdout.partition("\n")[0]


def find_the_engine() -> None:
    # uvx and pipx give quantgate a Python of its own, so the engine's is the next on PATH.
    own = Path(sys.executable).parent
    others = os.pathsep.join(folder for folder in os.get_exec_path() if Path(folder) != own)
    for python in filter(None, (sys.executable, shutil.which("python3", path=others))):
        path = str(Path(python).absolute())
        if package := first_package_in(path):
            os.environ["QUANTGATE_PYTHON"] = path
            if package != "transformers":
                os.environ.setdefault("QUANTGATE_BACKEND", package)
            return


def main() -> None:
    if not os.environ.get("QUANTGATE_PYTHON"):
        find_the_engine()
    # Python ignores these, and the program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("bin") / "quantgate", ["quantgate", *sys.argv[1:]])


if __name__ == "__main__":
    main()
