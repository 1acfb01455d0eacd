"""Takes all passes through the model together, one layer at a time, and reads their logits."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .scorer_model import Model, Pack
from .scorer_pass import Pass
from .scorer_rounding import Format

PACK_TOKENS = 2048  # bounds what a layer holds on its way
CANDIDATES = 10
LISTED = 20  # the most logprobs that a server lists


@dataclass
class Reading:
    """One pass over its sequences."""

    name: str
    run: Pass
    sequences: list[int]
    ranks_all: bool  # else only the candidates' logits are computed
    packs: list[Pack] = field(default_factory=list)


def packed(run: Pass, sequences: list[dict[str, Any]], device: torch.device) -> list[Pack]:
    groups: list[list[dict[str, Any]]] = []
    for sequence in sequences:
        if not groups or sum(len(one["ids"]) for one in (*groups[-1], sequence)) > PACK_TOKENS:
            groups.append([])
        groups[-1].append(sequence)
    return [
        Pack(
            run,
            torch.tensor([token for one in group for token in one["ids"]], device=device),
            [len(one["ids"]) for one in group],
            torch.cat([marked(one, "decoded") for one in group]).to(device),
        )
        for group in groups
    ]


def marked(sequence: dict[str, Any], key: str) -> Tensor:
    marks = torch.zeros(len(sequence["ids"]), dtype=torch.bool)
    marks[sequence[key]] = True
    return marks


@dataclass
class Scorer:
    model: Model
    formats: dict[str, Format]
    head_name: str
    kv_scales: dict[str, list[float]]  # by layer
    on_progress: Callable[[float], None]

    def score(self, request: dict[str, Any]) -> dict[str, Any]:
        """A sequence that comes with no candidates gets the first pass's best tokens."""
        device, sequences = self.model.weights.device, request["sequences"]
        readings = [
            Reading(
                one["name"], Pass(one, self.formats, device), one["sequences"], one["ranks_all"]
            )
            for one in request["passes"]
        ]
        for reading in readings:
            reading.packs = packed(reading.run, [sequences[i] for i in reading.sequences], device)
        self.through_layers([pack for reading in readings for pack in reading.packs])
        inputs = []
        for reading in readings:
            scored = torch.cat([marked(sequences[i], "scored") for i in reading.sequences])
            inputs.append(torch.cat([self.model.head_input(one) for one in reading.packs])[scored])
            for pack in reading.packs:
                pack.hidden = None
        best = self.rank([(r.run, x) for r, x in zip(readings, inputs, strict=True) if r.ranks_all])

        def by_sequence(reading: Reading, rows: Tensor) -> dict[str, Any]:
            parts = rows.split([len(sequences[i]["scored"]) for i in reading.sequences])
            return {
                str(i): p.flatten().tolist() for i, p in zip(reading.sequences, parts, strict=True)
            }

        found = by_sequence(readings[0], best[0][1][:, :CANDIDATES]) if best else {}
        candidates = {
            str(i): one.get("candidates") or found[str(i)] for i, one in enumerate(sequences)
        }
        wanted = [
            torch.tensor([t for i in reading.sequences for t in candidates[str(i)]], device=device)
            for reading in readings
        ]
        picked = self.pick(
            [r.run for r in readings], inputs, [w.view(-1, CANDIDATES) for w in wanted]
        )
        logits: dict[str, dict[str, Any]] = {}
        for reading, raw in zip(readings, picked, strict=True):
            # The last column is where a list of the server's length would end.
            floor = best.pop(0)[0][:, request["listed"] - 1] if reading.ranks_all else raw.amin(-1)
            rows = torch.cat((raw, reading.run.narrow(floor)[:, None]), -1)
            rows = self.model.finish_logits(reading.packs[0], rows)
            if not rows.isfinite().all():
                logits[reading.name] = {}
                continue
            below_best = rows.amax(-1, keepdim=True) - rows
            logits[reading.name] = by_sequence(reading, (1000 * below_best).round().long())
        return {"candidates": candidates, "logits": logits}

    def through_layers(self, packs: list[Pack]) -> None:
        model = self.model
        model.load_ends(torch.cat([pack.ids for pack in packs]))
        for pack in packs:
            model.begin(pack)
        for index, layer in enumerate(model.layers):
            model.load(layer)
            k_scale, v_scale = self.kv_scales.get(str(index), (1, 1))
            for done, pack in enumerate(packs):
                pack.run.kv_scales = (k_scale, v_scale)
                model.step(index, pack)
                self.on_progress((index + done / len(packs)) / (len(model.layers) + 1))
            model.weights.unload(layer)

    def head_operand(self, run: Pass, activations: str, x: Tensor) -> Tensor:
        return run.rounded(run.narrow(x), run.twin.activations.get(activations, ""), None)

    def rank(self, inputs: list[tuple[Pass, Tensor]]) -> list[tuple[Tensor, Tensor]]:
        """The best logits of each, and their tokens. A whole head would not fit in memory."""
        best = [(x[:, :0], x[:, :0].long()) for _, x in inputs]
        ready: list[Tensor] = []
        for first, rows in self.model.weights.slices(self.head_name) if inputs else []:
            ready = ready or [
                self.head_operand(run, rows.activations, x).to(run.product_type)
                for run, x in inputs
            ]
            for i, x in enumerate(ready):
                logits = x @ rows.to(x.dtype).T
                values, tokens = logits.topk(min(LISTED, logits.shape[1]))
                values = torch.cat((best[i][0], values.float()), -1)
                values, order = values.topk(min(LISTED, values.shape[1]))
                best[i] = (values, torch.cat((best[i][1], first + tokens), -1).gather(-1, order))
        return best

    def pick(self, runs: list[Pass], inputs: list[Tensor], wanted: list[Tensor]) -> list[Tensor]:
        """The logits of these tokens alone."""
        used = torch.cat(wanted).unique()
        fields, rows = self.model.weights.fetch(weight=self.head_name, rows=used.tolist())
        picked = []
        for run, x, tokens in zip(runs, inputs, wanted, strict=True):
            ready = self.head_operand(run, fields["activations"], x)
            # Results that were kept between the large products would fragment the heap.
            logits = ready.new_empty(tokens.shape)
            for column, one in enumerate(torch.searchsorted(used, tokens).T):
                logits[:, column] = (rows[one] * ready).sum(-1)
            picked.append(run.narrow(logits))
        return picked
