"""Writes 2 billion Gaussian weights in BF16, NVFP4, FP8 and GPTQ: filled_checkpoint.py FOLDER

Every matrix repeats the same 16 rows, which costs a reader as much as fresh ones would.
"""

import json
import random
import struct
import sys
from bisect import bisect
from pathlib import Path

SIDE, ROWS, MATRICES = 4096, 16, 128
REPEATS = SIDE // ROWS
E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
E4M3 = [code / 512 if code < 8 else (8 + code % 8) * 2.0 ** (code // 8 - 10) for code in range(127)]

Parts = dict[str, tuple[str, list[int], bytes]]


def code_of(value: float, grid: list[float], sign: int) -> int:
    above = min(max(bisect(grid, abs(value)), 1), len(grid) - 1)
    below_is_nearer = abs(value) - grid[above - 1] <= grid[above] - abs(value)
    return above - below_is_nearer + sign * (value < 0)


def peaks(values: list[float], group: int) -> list[float]:
    return [max(map(abs, values[i : i + group])) for i in range(0, len(values), group)]


def bf16(values: list[float]) -> Parts:
    data = b"".join(struct.pack("<f", value)[2:] for value in values)
    return {"weight": ("BF16", [SIDE, SIDE], data * REPEATS)}


def fp8(values: list[float]) -> Parts:
    scale = max(map(abs, values)) / 448
    data = bytes(code_of(value / scale, E4M3, 128) for value in values)
    return {
        "weight": ("F8_E4M3", [SIDE, SIDE], data * REPEATS),
        "weight_scale": ("F32", [], struct.pack("<f", scale)),
    }


def nvfp4(values: list[float]) -> Parts:
    unit = max(map(abs, values)) / 2688
    scales = bytes(code_of(peak / 6 / unit, E4M3, 0) for peak in peaks(values, 16))
    codes = [code_of(x / unit / E4M3[scales[i // 16]], E2M1, 8) for i, x in enumerate(values)]
    data = bytes(low | high << 4 for low, high in zip(codes[::2], codes[1::2], strict=True))
    return {
        "weight": ("U8", [SIDE, SIDE // 2], data * REPEATS),
        "weight_scale": ("F8_E4M3", [SIDE, SIDE // 16], scales * REPEATS),
        "weight_scale_2": ("F32", [], struct.pack("<f", unit)),
    }


def gptq(values: list[float]) -> Parts:
    groups = SIDE // 128
    scales = [peak / 7 for peak in peaks(values, 128)]
    codes = [round(value / scales[i // 128]) + 8 for i, value in enumerate(values)]
    words = [sum(codes[i + j] << 4 * j for j in range(8)) for i in range(0, len(codes), 8)]
    lines = (struct.pack(f"<{ROWS}I", *words[i :: SIDE // 8]) for i in range(SIDE // 8))
    by_group = (struct.pack(f"<{ROWS}e", *scales[i::groups]) for i in range(groups))
    return {
        "qweight": ("I32", [SIDE // 8, SIDE], b"".join(line * REPEATS for line in lines)),
        "scales": ("F16", [groups, SIDE], b"".join(line * REPEATS for line in by_group)),
        "qzeros": ("I32", [groups, SIDE // 8], b"\x77" * (groups * SIDE // 2)),
    }


def write_model(folder: Path, parts: Parts) -> None:
    folder.mkdir(parents=True)
    header, end = {}, 0
    for layer in range(MATRICES):
        for part, (dtype, shape, data) in parts.items():
            start, end = end, end + len(data)
            entry = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
            header[f"model.layers.{layer}.mlp.up_proj.{part}"] = entry
    text = json.dumps(header).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for _ in range(MATRICES):
            file.writelines(data for _, _, data in parts.values())


def main() -> None:
    generator = random.Random(1)
    values = [generator.gauss(0, 0.02) for _ in range(ROWS * SIDE)]
    for quantize in (bf16, nvfp4, fp8, gptq):
        write_model(Path(sys.argv[1]) / quantize.__name__, quantize(values))


if __name__ == "__main__":
    main()
