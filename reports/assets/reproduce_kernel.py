#!/usr/bin/env python3
"""Makes the kernel call in case.json, and compares its result with the expected one.

    python3 reproduce.py path/to/libggml.so   # ggml
    python3 reproduce.py                      # a Python library: use the interpreter that has it
    python3 reproduce.py 'COMMAND'            # any other adapter

Exits 1 if the result is wrong, 0 if it is right, and 2 if the call could not be made.
The tensors, the expected result included, are in tensors.safetensors.
"""

import ctypes
import json
import math
import re
import struct
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
TIMEOUT = 1800  # FlashInfer may have to compile


class Tensor(NamedTuple):
    dtype: str
    shape: list[int]
    data: bytes

    def floats(self) -> list[float]:
        data, dtype = self.data, self.dtype
        if dtype == "BF16":
            data, dtype = b"".join(b"\0\0" + data[i : i + 2] for i in range(0, len(data), 2)), "F32"
        code = {"F16": "<e", "F32": "<f", "F64": "<d"}[dtype]
        return [value for (value,) in struct.iter_unpack(code, data)]


Tensors = dict[str, Tensor]


class CannotRun(Exception):
    pass


class NoResult(Exception):
    pass


def unpack(file: bytes) -> Tensors:
    start = 8 + int.from_bytes(file[:8], "little")
    header = json.loads(file[8:start])
    header.pop("__metadata__", None)
    data = file[start:]
    return {
        name: Tensor(entry["dtype"], entry["shape"], data[slice(*entry["data_offsets"])])
        for name, entry in header.items()
    }


def pack(tensors: Tensors) -> bytes:
    header, data = {}, b""
    # The widest types first, so that each is aligned.
    for name, (dtype, shape, own) in sorted(
        tensors.items(), key=lambda item: -int(re.findall(r"\d+", item[1].dtype)[0])
    ):
        offsets = [len(data), len(data) + len(own)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        data += own
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + data


class InitParams(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("memory", ctypes.c_void_p), ("no_alloc", ctypes.c_bool))


class Ggml:
    def __init__(self, path: Path, device_name: str, threads: int) -> None:
        self.library = ctypes.CDLL(str(path))
        if not self.call("backend_dev_count").value:
            self.call("backend_load_all_from_path", bytes(path.parent))
        device = self.call("backend_dev_by_name", device_name.encode())
        if not device:
            raise CannotRun(f"{path} has no device {device_name!r}")
        self.backend = self.call("backend_dev_init", device, None)
        registry = self.call("backend_dev_backend_reg", device)
        setter = self.call("backend_reg_get_proc_address", registry, b"ggml_backend_set_n_threads")
        if setter.value:  # threads share the keys of a long context, so they change the result
            ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int)(setter.value)(
                self.backend, threads
            )

    def call(self, name: str, *arguments: object) -> ctypes.c_void_p:
        function = getattr(self.library, "ggml_" + name)
        function.restype = ctypes.c_void_p
        passed = [ctypes.c_int64(one) if isinstance(one, int) else one for one in arguments]
        return ctypes.c_void_p(function(*passed))

    def run(self, graph: list[str], inputs: Tensors) -> bytes:
        """A line is `t2 = permute(t1, 0, 2, 1, 3)`, or a call that makes no tensor."""
        context = self.call("init", InitParams(1 << 20, None, True))
        made: dict[str, ctypes.c_void_p] = {}

        def argument(word: str) -> object:
            if word in made:
                return made[word]
            return int(word) if re.fullmatch(r"-?\d+", word) else ctypes.c_float(float(word))

        for line in graph:
            step = re.fullmatch(r"(?:(t\d+) = )?(\w+)\((.*)\)", line)
            if not step:
                raise CannotRun(f"{line!r} is no step of a graph")
            arguments = [argument(word) for word in step[3].split(", ")]
            if step[1]:
                made[step[1]] = self.call(step[2], context, *arguments)
            else:
                self.call(step[2], *arguments)
        result = list(made.values())[-1]
        plan = self.call("new_graph", context)
        self.call("build_forward_expand", plan, result)
        buffer = self.call("backend_alloc_ctx_tensors", context, self.backend)
        self.call("backend_buffer_clear", buffer, 0)
        for name, tensor in inputs.items():
            self.call("backend_tensor_set", made[name], tensor.data, 0, len(tensor.data))
        self.call("backend_graph_compute", self.backend, plan)
        output = ctypes.create_string_buffer(self.call("nbytes", result).value or 0)
        self.call("backend_tensor_get", result, output, 0, len(output))
        return output.raw


def under(prefix: str, tensors: Tensors) -> Tensors:
    return {name[len(prefix) :]: one for name, one in tensors.items() if name.startswith(prefix)}


def run_ggml(case: dict[str, Any], tensors: Tensors) -> Tensors:
    if len(sys.argv) < 2:
        raise CannotRun("give the path of libggml.so")
    ggml = Ggml(Path(sys.argv[1]).absolute(), case["ggml"]["device"], case["ggml"]["threads"])
    data = b"".join(
        ggml.run(call["graph"], under(f"{number}.", tensors))
        for number, call in enumerate(case["calls"])
    )
    return {"out": Tensor("F32", [], data), "cache": Tensor("U8", [], data)}


def run_adapter(case: dict[str, Any], tensors: Tensors) -> Tensors:
    """The messages are JSON lines, each followed by as many bytes of tensors as it says."""
    if len(sys.argv) > 1:
        command = ["sh", "-c", "exec " + sys.argv[1]]
    elif "python_adapter" in case:
        serve = "import sys; sys.path[0] = sys.argv[1]; import quantgate_adapters.server as s; "
        command = [sys.executable, "-Bc", serve + "s.serve(sys.argv[2])"]
        command += [str(HERE), case["python_adapter"]]
    else:
        raise CannotRun(f"give the adapter's command, which was {case['adapter']!r}")
    payload = pack(under("0.", tensors))
    hello = {"id": 1, "operation": "hello", "protocol": 1, "timeout": TIMEOUT, "bytes": 0}
    request = {**case["calls"][0]["request"], "id": 2, "bytes": len(payload)}
    sent = f"{json.dumps(hello)}\n{json.dumps(request)}\n".encode() + payload
    try:
        output = subprocess.run(command, input=sent, stdout=subprocess.PIPE, timeout=TIMEOUT).stdout
    except subprocess.TimeoutExpired as hang:
        raise NoResult(f"no reply in {TIMEOUT} s") from hang
    replies = []
    while output.strip():
        line, _, output = output.lstrip().partition(b"\n")
        try:
            reply = json.loads(line)
        except ValueError:
            break
        size = reply.get("bytes", 0)
        if not reply.get("working"):
            replies.append((reply, output[:size]))
        output = output[size:]
    for reply, _ in replies:
        if refusal := reply.get("cannot_run") or reply.get("unsupported"):
            raise CannotRun(repr(refusal))
    if not replies:
        raise CannotRun("the adapter did not start")
    reply, data = replies[-1]
    if len(replies) < 2 or "error" in reply or not data:
        raise NoResult(repr(reply.get("error", "the adapter ended with no reply")))
    return unpack(data)


def is_wrong(test: dict[str, Any], results: Tensors, expected: Tensors) -> bool:
    if region := test.get("rel_l2"):
        got, truth = results["out"].floats(), expected["out"].floats()
        places = [
            row * region["width"] + column
            for row in range(*region["rows"])
            for column in range(*region["columns"])
        ]
        error = math.hypot(*(got[i] - truth[i] for i in places))
        error /= math.hypot(*(truth[i] for i in places)) or sys.float_info.min
        print(f"relative L2 error: {error:.4g}, against a bound of {region['bound']:.4g}")
        print("got     ", *(f"{got[i]:10.5g}" for i in places[:6]))
        print("expected", *(f"{truth[i]:10.5g}" for i in places[:6]))
        return not error <= region["bound"]
    wrong = [
        f"{name}[{i}] is {got:#04x}, not {right:#04x}"
        for name, tensor in expected.items()
        for i, (got, right) in enumerate(zip(results[name].data, tensor.data, strict=True))
        if got != right
    ]
    print(f"{len(wrong)} bytes differ", *wrong[:8], sep="\n")
    return bool(len(wrong) > test.get("wrong_bytes_allowed", 0))


def main() -> int:
    case = json.loads((HERE / "case.json").read_bytes())
    tensors = unpack((HERE / "tensors.safetensors").read_bytes())
    print(ascii(case["case"])[1:-1])
    try:
        results = (run_ggml if "ggml" in case else run_adapter)(case, tensors)
        wrong = is_wrong(case["test"], results, under("expected.", tensors))
    except NoResult as failure:
        print(f"no result: {failure}")
        wrong = True
    except (CannotRun, OSError, AttributeError) as trouble:
        print(f"cannot make the call: {trouble}", file=sys.stderr)
        return 2
    print("REPRODUCED" if wrong else "not reproduced")
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
