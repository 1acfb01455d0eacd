"""Sets the inputs of an engine's layers, and reads their outputs.

Both are operators that touch only buffers on the device. So they pass through torch.compile, are
captured in a CUDA graph with the kernels around them, and work in its replays.
"""

import json
from dataclasses import dataclass, field
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor

TABLE_ROWS = 256  # a token's id picks one
ROWS_READ = 36  # of a step that has more
MOST_TOKENS = 1 << 18  # in a step
Json = dict[str, Any]


def lasting(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """An engine may run in inference mode, whose tensors cannot be changed outside it."""
    with torch.inference_mode(False):
        return torch.ones(shape, dtype=dtype, device=device)


@dataclass
class Port:
    """One input or output. Its values are made at its first use, which no graph captures."""

    uses: Tensor
    rows: Tensor
    values: Tensor | None = None

    def sized(self, rows: int, like: Tensor) -> Tensor:
        if self.values is None:
            self.values = lasting((rows, like[0].numel()), like.dtype, like.device)
        return self.values


@dataclass
class Tap:
    name: str
    kind: str
    module: torch.nn.Module
    about: Json = field(default_factory=dict)
    inputs: list[int] = field(default_factory=list)
    output: int = -1


class Board:
    """The taps of the one model that a process holds."""

    def __init__(self) -> None:
        self.ports: list[Port] = []
        self.taps: dict[str, Tap] = {}
        self.designed: list[Tap] = []
        self.ids = self.positions = torch.empty(0)
        self.ran_in_python = False
        self.uses: list[int] = []
        self.steps: list[Json] | None = None  # None while the engine warms up
        self.outputs: dict[str, list[Tensor]] = {}

    def open(self, device: torch.device) -> None:
        self.ids, self.positions = (lasting((MOST_TOKENS,), torch.int64, device) for _ in range(2))

    def port(self) -> int:
        device = self.ids.device
        self.ports.append(
            Port(lasting((), torch.int64, device), lasting((ROWS_READ,), torch.int64, device))
        )
        return len(self.ports) - 1

    def design(self, name: str, payload: bytes) -> None:
        tap = self.taps[name]
        for number, table in load(payload).items():
            port = self.ports[tap.inputs[int(number)]]
            port.sized(TABLE_ROWS, table.to(self.ids.device)).copy_(table)
        self.designed.append(tap)

    def count_uses(self) -> list[int]:
        counts: list[int] = torch.stack([port.uses for port in self.ports]).tolist()
        return counts

    def before_step(self) -> None:
        if self.steps is not None:
            self.ran_in_python = False
            self.uses = self.count_uses()

    def after_step(self, tokens: int) -> None:
        """Rows past `tokens` are a graph's padding."""
        if self.steps is None or tokens == 0:
            return
        uses = self.count_uses()
        read = {}
        for tap in self.designed:
            port = self.ports[tap.output]
            used_once = all(uses[one] == self.uses[one] + 1 for one in (*tap.inputs, tap.output))
            if used_once and port.values is not None:
                places = {row: i for i, row in enumerate(port.rows.tolist()) if row < tokens}
                read[tap.name] = list(places)
                self.outputs.setdefault(tap.name, []).append(port.values[[*places.values()]].cpu())
        self.steps.append(
            {
                "ids": self.ids[:tokens].tolist(),
                "positions": self.positions[:tokens].tolist(),
                "in_graph": not self.ran_in_python,
                "read": read,
            }
        )

    def begin(self) -> None:
        self.steps, self.outputs = [], {}

    def end(self, written: list[list[int]]) -> bytes:
        outputs = {name: torch.cat(parts) for name, parts in self.outputs.items()}
        steps, self.steps = self.steps, None
        return document({"written": written, "steps": steps}, outputs)


BOARD = Board()


def document(fields: Json, tensors: dict[str, Tensor] | None = None) -> bytes:
    text = torch.frombuffer(bytearray(json.dumps(fields, default=str).encode()), dtype=torch.uint8)
    return bytes(save({"json": text, **(tensors or {})}))


def laid_out_as(like: Tensor) -> Tensor:
    """With its strides: kernels meet q, k and v as slices of one tensor."""
    return like.new_empty_strided(like.shape, like.stride())


@torch.library.custom_op("quantgate::note_ids", mutates_args=())  # type: ignore[untyped-decorator]
def note_ids(embedded: Tensor, ids: Tensor) -> Tensor:
    """It returns a copy, so that no compiler drops it or moves a tap ahead of it."""
    BOARD.ids[: ids.numel()].copy_(ids.flatten())
    return laid_out_as(embedded).copy_(embedded)


@torch.library.custom_op("quantgate::designed", mutates_args=())  # type: ignore[untyped-decorator]
def designed(like: Tensor, port: int) -> Tensor:
    own = BOARD.ports[port]
    own.uses.add_(1)
    rows = own.sized(TABLE_ROWS, like)[BOARD.ids[: len(like)] % TABLE_ROWS]
    return laid_out_as(like).copy_(rows.view(like.shape))


@torch.library.custom_op("quantgate::watched", mutates_args=())  # type: ignore[untyped-decorator]
def watched(output: Tensor, port: int) -> Tensor:
    """Reads the first rows, where engines put those that decode, the last, and some between."""
    own, count = BOARD.ports[port], len(output)
    BOARD.ran_in_python = True
    own.uses.add_(1)
    rows = torch.arange(ROWS_READ, device=output.device)
    if count > ROWS_READ:
        third = ROWS_READ // 3
        between = third + (rows - third) * (count - 2 * third) // third
        last = rows + (count - ROWS_READ)
        rows = torch.where(rows < third, rows, torch.where(rows < 2 * third, between, last))
    own.rows.copy_(rows.clamp(max=count - 1))
    own.sized(ROWS_READ, output).copy_(output[own.rows].flatten(1))
    return laid_out_as(output).copy_(output)


for operator in (note_ids, designed, watched):
    operator.register_fake(lambda like, _: laid_out_as(like))
