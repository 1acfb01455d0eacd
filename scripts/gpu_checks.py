"""Runs the checks that need a GPU, in steps that each have a time limit.

Each step leaves STEP.txt and STEP.tar.gz in $OUT (default: build/gpu-checks), however it ends.
Exits 1 if a run did not end as it should, 4 if there is no GPU, and 3 if a run was stopped or not
run, or a step ran nothing.
"""

import argparse
import contextlib
import hashlib
import importlib.util
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn

from gpu_steps import CUDA, STEPS, Run, Step

ROOT = Path(__file__).resolve().parents[1]
GRACE = 10  # seconds for quantgate to save its record, before it is killed
ARCHIVE_BYTES = 15 << 20
OK, WRONG, SKIPPED, STOPPED, NOT_RUN = "ok", "WRONG", "skipped", "stopped", "not run"

Outcome = tuple[str, str]
interrupted = threading.Event()


def say(text: str) -> None:
    print(f"==> {text}", file=sys.stderr, flush=True)


def die(text: str) -> NoReturn:
    print(f"error: {text}", file=sys.stderr)
    sys.exit(4)


@dataclass
class Setup:
    quantgate: Path
    python: str | None
    host: bool
    packed: bool
    environment: dict[str, str]

    def command(self, run: Run, record: Path) -> list[str]:
        if run.script:
            program, *arguments = run.script.split()
            return [str(ROOT / program), *arguments]
        flags = shlex.split(run.flags.replace(CUDA, "cuda-host" if self.host else "cuda"))
        flags += [word for glob in run.only.split() for word in ("--only", glob)]
        if run.needs_python and self.python:
            flags += ["--python", self.python]
        if run.cause or run.cause_on_sm90:
            flags += ["--shrink", "0"]  # it is a known fault
        return [str(self.quantgate), "probe", *flags, "--out", str(record)]

    def obstacle(self, run: Run) -> str | None:
        if run.needs_python and not self.python:
            return "it needs PYTHON or --pack"
        return run.unpacked if self.packed else None


def unpack(archive: Path) -> Path:
    """Into the cache, once for each content, so that a later step reuses compiled kernels."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "quantgate"
    parent = Path(os.environ.get("QUANTGATE_CACHE") or cache).resolve() / "gpu-unpacked"
    kind = archive.name.split(".")[0]
    try:
        folder = parent / f"{kind}-{hashlib.sha256(archive.read_bytes()).hexdigest()[:12]}"
        if not folder.exists():
            for old in parent.glob(f"{kind}-*"):
                shutil.rmtree(old)
            with tarfile.open(archive, "r|xz") as tar:
                tar.extraction_filter = getattr(tarfile, "data_filter", None)
                tar.extractall(f"{folder}.part")
            Path(f"{folder}.part").rename(folder)
    except (OSError, EOFError, tarfile.TarError) as error:
        die(f"cannot unpack {archive}: {error}; scripts/gpu-pack makes it")
    return folder


def link_cublas(into: Path) -> None:
    """The toolkit's, or else PyTorch's. With neither, the loader's own search is left."""
    nvcc = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve()
    folders = [nvcc.parents[1] / name for name in ("lib64", "lib")]
    if spec := importlib.util.find_spec("nvidia"):
        folders += [Path(one) / "cu13/lib" for one in spec.submodule_search_locations or []]
    names = ["libcublas.so.13", "libcublasLt.so.13"]
    found = next((one for one in folders if all((one / name).exists() for name in names)), None)
    for name in names:
        (into / name).unlink(missing_ok=True)
        if found:
            (into / name).symlink_to(found / name)


def set_up(options: argparse.Namespace, steps: list[Step]) -> Setup:
    environment = dict(os.environ)
    if options.host:
        environment["CUDA_VISIBLE_DEVICES"] = ""
    python = options.python
    if options.pack:
        programs = unpack(options.pack / "programs.tar.xz")
        link_cublas(programs / "lib")
        quantgate = programs / "bin/quantgate"
        python = python or sys.executable
        if any(run.needs_python for step in steps for run in step.runs):
            environment["PYTHONPATH"] = str(unpack(options.pack / "python.tar.xz"))
            # FlashInfer runs ninja, which may be beside a Python that is not on PATH.
            environment["PATH"] = f"{os.environ.get('PATH', os.defpath)}:{sys.prefix}/bin"
    elif given := os.environ.get("QUANTGATE"):
        quantgate = Path(given)
    else:
        quantgate = ROOT / "build" / (os.environ.get("PRESET") or "release") / "quantgate"
        for target in ("quantgate", "quantgate-cuda"):
            if subprocess.run([ROOT / "scripts/build", target]).returncode != 0:
                die(f"{target} was not built; on a machine that cannot build it, give --pack")
    if not shutil.which(quantgate):
        die(f"there is no program {quantgate}")
    return Setup(quantgate, python, options.host, bool(options.pack), environment)


def judge(run: Run, record: dict[str, Any], host: bool) -> Outcome:
    summary, checks = record["summary"], record["checks"]
    # A run is inconclusive if all that one of its globs asks for is skipped, as on an older GPU.
    verdicts = {
        "skipped" if "and it was skipped" in check["summary"] else check["verdict"]
        for check in checks
    }
    if record["error"] and not record["observations"]:
        return NOT_RUN, record["error"]
    if verdicts == {"skipped"}:
        reasons = dict.fromkeys(check["summary"] for check in checks)
        return SKIPPED, "; ".join(list(reasons)[:3])
    # A Python whose PyTorch sees no GPU falls back on the CPU, and passes there.
    settings = [str(setting.get("value")) for setting in record["target"].values()]
    if not host and any(value.startswith("none, so no GPU") for value in settings):
        return NOT_RUN, "it saw no GPU, and ran on the CPU"
    causes = {check["evidence"].get("cause") for check in checks if check["verdict"] == "fail"}
    is_hopper = any(value.endswith(", SM90") for value in settings)
    if cause := (is_hopper and run.cause_on_sm90) or run.cause:
        as_wanted = cause in causes and "error" not in verdicts and not record["partial"]
        return (OK if as_wanted else WRONG), f"{summary} (it must fail with {cause})"
    if "pass" in verdicts and verdicts <= {"pass", "measured", "skipped"} and not record["error"]:
        return OK, summary
    return WRONG, "; ".join([summary, *sorted(filter(None, [*causes, record["error"]]))])


def wait(process: "subprocess.Popen[bytes]", deadline: float) -> bool:
    """Whether it ended by itself."""
    while time.monotonic() < deadline and not interrupted.is_set():
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.2)
            return True
    process.terminate()
    try:
        process.wait(GRACE)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    return False


def end_marked(mark: str) -> None:
    """Adapters and compilers have process groups of their own, and outlive a killed quantgate."""
    for path in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if f"QUANTGATE_GPU_RUN={mark}".encode() in path.read_bytes().split(b"\0"):
                os.kill(int(path.parent.name), signal.SIGKILL)


def probe(run: Run, setup: Setup, folder: Path, deadline: float) -> Outcome:
    if obstacle := setup.obstacle(run):
        return NOT_RUN, obstacle
    if interrupted.is_set() or time.monotonic() >= deadline:
        return NOT_RUN, "the step was stopped before it"
    path, log = folder / f"{run.name}.json", folder / f"{run.name}.log"
    with (folder / f"{run.name}.txt").open("wb") as out, log.open("wb") as err:
        process = subprocess.Popen(
            setup.command(run, path),
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            env={**setup.environment, "QUANTGATE_GPU_RUN": str(path)},
            start_new_session=True,
        )
    finished = wait(process, deadline)
    end_marked(str(path))
    if run.script:
        said = (folder / f"{run.name}.txt").read_text(errors="replace") or f"see {log.name}"
        return (STOPPED if not finished else OK if process.returncode == 0 else WRONG), said
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        last_words = log.read_text(errors="replace").strip().rpartition("\n")[2]
        return (WRONG if finished else STOPPED), f"it left no record: {last_words}"
    if finished or not record["partial"]:
        return judge(run, record, setup.host)
    if not (run.cause or run.cause_on_sm90) and record["verdict"] == "fail":
        return WRONG, f"{record['summary']}; then it was stopped"
    return STOPPED, record["summary"]


def packed_size(path: Path) -> int:
    compressor, size = zlib.compressobj(6), 1024  # with its header
    with path.open("rb") as file:
        while size <= ARCHIVE_BYTES and (block := file.read(1 << 20)):
            size += len(compressor.compress(block))
    return size + len(compressor.flush())


@dataclass
class Results:
    """A step's two files. They are rewritten after each run, since SIGKILL may come at any time."""

    step: Step
    folder: Path
    out: Path
    heading: str
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def line(self, run: Run) -> str:
        outcome, text = self.outcomes.get(run.name, (STOPPED, "it had not finished"))
        return f"{outcome:8} {run.name:24} {' '.join(text.split())}"

    def status(self) -> int:
        seen = {self.outcomes.get(run.name, (STOPPED,))[0] for run in self.step.runs}
        return 1 if WRONG in seen else 0 if seen - {SKIPPED} == {OK} else 3

    def conclusion(self) -> str:
        words = {0: "ok", 1: "WRONG", 3: "incomplete"}[self.status()]
        if all(self.outcomes.get(run.name, "?")[0] in (SKIPPED, NOT_RUN) for run in self.step.runs):
            words = "nothing ran"
        return f"Step {self.step.name}: {words}"

    def add(self, run: Run, outcome: Outcome) -> None:
        with self.lock:
            self.outcomes[run.name] = outcome
            print(self.line(run), flush=True)
            self.save()

    def save(self) -> None:
        def name(path: Path) -> Path:
            return path.relative_to(self.folder)

        files = [
            path
            for path in self.folder.rglob("*")
            if name(path).parts[0].split(".")[0] in self.outcomes and path.is_file()
        ]
        lines = [self.heading, *map(self.line, self.step.runs), self.conclusion()]
        room = ARCHIVE_BYTES
        part = self.out / f"{self.step.name}.part"
        with tarfile.open(part, "w:gz", compresslevel=6) as tar:
            # Saved cases come last, since the seed makes them again.
            for path in sorted(files, key=lambda one: (len(name(one).parts), one.stat().st_size)):
                if (size := packed_size(path)) <= room:
                    room -= size
                    tar.add(path, self.step.name / name(path))
                else:
                    lines.append(f"Too large for the archive: {name(path)}")
        part.replace(self.out / f"{self.step.name}.tar.gz")
        part.write_text("\n".join(lines) + "\n")
        part.replace(self.out / f"{self.step.name}.txt")


def run_step(step: Step, setup: Setup, out: Path, deadline: float, jobs: int) -> Results:
    with tempfile.TemporaryDirectory(prefix="gpu-checks-") as temporary:
        place = "a rehearsal with no GPU" if setup.host else "for the GPU"
        now = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime())
        results = Results(step, Path(temporary), out, f"{step.name}, {place}, {now}: {step.about}")
        results.save()

        def attempt(run: Run) -> None:
            start = time.monotonic()
            outcome, text = probe(run, setup, results.folder, deadline)
            results.add(run, (outcome, f"{text} [{time.monotonic() - start:.0f} s]"))

        with ThreadPoolExecutor(jobs) as pool:
            list(pool.map(attempt, step.runs))
    say(results.conclusion())
    return results


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/gpu-checks", description=__doc__)
    add = parser.add_argument
    add("python", nargs="?", metavar="PYTHON", help="as for --python; adds the Python backends")
    add("--host", action="store_true", help="rehearse on the CPU")
    add(
        "--pack",
        type=Path,
        metavar="FOLDER",
        help="use what scripts/gpu-pack made, and not a build",
    )
    add("--list", action="store_true", help="list the steps and their runs")
    for flag, names in [
        ("--step", [step.name for step in STEPS]),
        ("--run", [run.name for step in STEPS for run in step.runs]),
    ]:
        about = f"only this {flag[2:]}; repeatable"
        add(flag, action="append", default=[], choices=names, metavar="NAME", help=about)
    add("--limit", type=positive, default=540, metavar="SECONDS", help="for a step (default: 540)")
    jobs = max(1, len(os.sched_getaffinity(0)) // 3)
    add("--jobs", type=positive, default=jobs, help="runs at once (default: a third of the cores)")
    return parser.parse_args()


def choose(options: argparse.Namespace) -> list[Step]:
    chosen = []
    for step in STEPS:
        runs = [run for run in step.runs if step.name in options.step or run.name in options.run]
        if options.step or options.run:
            chosen += [replace(step, runs=runs)] if runs else []
        elif step.runs[0].needs_python and not (options.python or options.pack):
            say(f"Step {step.name}: not run, since it needs PYTHON or --pack")
        elif options.host and not step.on_host:
            say(f"Step {step.name}: not run, since all of it needs a GPU")
        elif options.pack and all(run.unpacked for run in step.runs):
            say(f"Step {step.name}: not run, since a pack cannot hold it")
        else:
            chosen.append(step)
    return chosen


def main() -> int:
    options = parse()
    if options.list:
        for step in STEPS:
            print(f"{step.name:18}{step.about}\n{'':20}{' '.join(run.name for run in step.runs)}")
        return 0
    steps = choose(options)
    start = time.monotonic()
    setup = set_up(options, steps)
    if not options.pack:
        start = time.monotonic()  # unpacking counts towards the first step, and a build does not
    out = Path(os.environ.get("OUT") or ROOT / "build/gpu-checks")
    out.mkdir(parents=True, exist_ok=True)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: interrupted.set())

    statuses = set()
    for step in steps:
        if interrupted.is_set():
            say(f"Step {step.name}: not run, since the script was stopped")
            statuses.add(3)
            continue
        results = run_step(step, setup, out, start + options.limit, options.jobs)
        statuses.add(results.status())
        start = time.monotonic()
        for _, text in results.outcomes.values():
            if "found no usable GPU" in text:
                die(text.rpartition(" [")[0])
    say(f"The summaries and archives are in {out}")
    return 1 if 1 in statuses else max(statuses)


if __name__ == "__main__":
    sys.exit(main())
