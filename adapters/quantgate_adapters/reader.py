"""Running an attention kernel, eagerly or through a CUDA graph."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch

from quantgate_adapters.kernel import FP8, Request, Tensors
from quantgate_adapters.pages import Pages


class Reader(ABC):
    """One call, in buffers that keep their addresses."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.in_graph = "capture.q" in request.tensors
        self.pages = Pages(request)
        self.q = request["q"].clone()
        self.lengths = request["lengths"].clone()
        self.page_table = request["page_table"] + self.pages.first
        self.query_starts = request["query_starts"]
        self.sinks = request.tensors.get("sinks")
        self.window_left: int = request["window"] - 1
        self.fp8_queries = request["activations"] is not None
        # Reading a tensor's value is not allowed during a capture.
        self.k_scale = float(self.pages.k_scale)
        self.v_scale = float(self.pages.v_scale)
        self.buffer = (
            request["out"].clone() if "out" in request.tensors else torch.empty_like(self.q)
        )
        self.out = self.buffer[: request["tokens"]]

    def load(self, prefix: str) -> None:
        self.pages.load(self.request[prefix + "cache"])
        self.q.copy_(self.request[prefix + "q"])
        self.lengths.copy_(self.request[prefix + "lengths"])
        self.page_table.copy_(self.request[prefix + "page_table"] + self.pages.first)
        if "out" in self.request.tensors:
            self.buffer.copy_(self.request["out"])

    def queries(self) -> torch.Tensor:
        return self.q.to(FP8) if self.fp8_queries else self.q

    def plan(self) -> None:  # noqa: B027
        """The host's work, which an engine does anew before each replay."""

    @abstractmethod
    def launch(self) -> None:
        """The GPU's work, which is what a graph holds."""


def capture(launch: Callable[[], None]) -> "torch.cuda.CUDAGraph":
    launch()  # a first call compiles and allocates, which a capture may not
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        launch()
    return graph


def attend(reader: Reader) -> Tensors:
    launch = reader.launch
    if reader.in_graph:
        reader.load("capture.")
        reader.plan()
        launch = capture(reader.launch).replay
        reader.load("")
    reader.plan()
    launch()
    return {"out": reader.buffer}
