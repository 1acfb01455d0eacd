"""Holds what quantgate believes of an engine to that engine's source, version by version.

Run scripts/fetch-engine-sources, then this with $QUANTGATE_CACHE/engine-sources/venv/bin/python.
It exits with 0 if all holds, 1 on a violation, and 2 if nothing could be checked.
CLAIMS is a JSON object with any of these keys:

  requests    [{route, body}]  every version accepts each, and has a place for each field
  may_ignore  [field]          but for these, which some version must know (also in one request)
  refused     [{route, body}]  some version refuses each
  metrics     [name]           every version exposes each
  labels      {metric: [name]} some version has each
  fields      [name or a.b.c]  some version has each in /server_info
  log_rules   [{setting, pattern}]  some version logs each, and every version each setting
  may_lack    [setting]        but for these
  log_marks   [text]           some version logs each
  kv_dtypes   [name]           it holds every cache type of every version

validators.py and log_patterns.py say what their checks do not prove.
"""

import argparse
import gc
import json
import multiprocessing
import os
import sys
from pathlib import Path

from release import SERVER_FOLDER, Release, listed_versions
from survey import survey
from verdicts import Verdicts

LISTS = ["requests", "refused", "metrics", "fields", "log_rules", "log_marks", "kv_dtypes"]
KEYS = {*LISTS, "labels", "may_ignore", "may_lack"}


def stop(why):
    print(f"error: {why}", file=sys.stderr)
    sys.exit(2)


def hold(engine, versions, claims):
    for version in versions:
        if not Release(engine, version).server.is_dir():
            stop(f"{engine} {version} is not fetched; run scripts/fetch-engine-sources [--all]")
    gc.disable()  # it doubles the time of parsing, and each process is brief
    if claims.get("requests") or claims.get("refused"):
        import openai.types.chat  # slow, so once for all the versions
        import openai.types.responses  # noqa: F401
    workers = min(len(versions), len(os.sched_getaffinity(0)))
    with multiprocessing.get_context("fork").Pool(workers, maxtasksperchild=1) as pool:
        surveys = pool.starmap(survey, [(engine, v, claims) for v in versions], chunksize=1)
    return Verdicts(claims, surveys)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("engine", choices=[*SERVER_FOLDER, "tensorrt-llm"])
    parser.add_argument("claims", type=Path)
    parser.add_argument("--all", action="store_true", help="not only the versions marked ci")
    parser.add_argument("--verbose", action="store_true", help="also say what only some lack")
    options = parser.parse_args()
    try:
        claims = json.loads(options.claims.read_text())
    except (OSError, ValueError) as error:
        stop(f"cannot read {options.claims}: {error}")
    if not isinstance(claims, dict) or claims.keys() - KEYS:
        stop(f"the claims must be an object, with no keys but {', '.join(sorted(KEYS))}")
    count = sum(len(claims.get(key, [])) for key in LISTS)
    count += sum(map(len, claims.get("labels", {}).values()))
    versions = listed_versions(options.engine, options.all)
    if not versions or options.engine not in SERVER_FOLDER:
        stop(f"there is no source of {options.engine}; see scripts/engine-versions.txt")
    if not count:
        stop("the claims are empty")

    verdicts = hold(options.engine, versions, claims)
    for text, where in verdicts.notes.items() if options.verbose else ():
        print(f"note: {options.engine} {', '.join(where)}: {text}")
    for text, where in verdicts.violations.items():
        print(f"{options.engine} {', '.join(where)}: {text}")
    wrong = len(verdicts.violations)
    print(f"{options.engine}: {count} claims, {len(versions)} versions, {wrong} violations")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
