"""Loads original.py and then fixed.py, makes the calls in calls.json, and writes results.json.

The right results never enter the sandbox.
"""

import json
from pathlib import Path
from typing import Any


def result_of(names: dict[str, Any], call: dict[str, Any]) -> Any:
    try:
        value = names[call["function"]](*call["arguments"])
        return json.loads(json.dumps(value, allow_nan=False))
    except Exception as error:
        return {"raised": f"{type(error).__name__}: {error}"[:200]}


def main() -> None:
    calls = json.loads(Path("calls.json").read_text())
    results = Path("results.json").absolute()
    names: dict[str, Any] = {"__name__": "module"}
    for file in ("original.py", "fixed.py"):
        exec(compile(Path(file).read_bytes(), file, "exec"), names)
    results.write_text(json.dumps([result_of(names, call) for call in calls]))


if __name__ == "__main__":
    main()
