"""Runs in a new sandbox, and exits with what is wrong with it, if anything."""

import os
import resource
import shutil
import signal
import sys

PROGRAMS = ("bash", "awk", "sed", "grep", "find", "sort", "xargs")
LEAST_PROCESSES = 12


def processes_allowed(most: int) -> int:
    for started in range(most):
        try:
            if os.fork() == 0:
                signal.pause()
        except OSError:
            return started
    return most


def main() -> None:
    if missing := [name for name in PROGRAMS if shutil.which(name) is None]:
        sys.exit("/usr/bin has no " + ", ".join(missing))
    limit = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    allowed = processes_allowed(limit + 1)
    if allowed > limit:
        sys.exit("its limit on processes is not enforced")
    if allowed < LEAST_PROCESSES:
        sys.exit("the user's other processes count against its limit, as before Linux 5.14")


if __name__ == "__main__":
    main()
