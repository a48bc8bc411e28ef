"""The clock of the races. Times are in microseconds for one call."""

import math
import statistics

import torch
from race_inputs import Call

ROUNDS = 7
IDLE_CYCLES = 40_000_000
SETTLING_MICROSECONDS, SUSTAINED_MICROSECONDS = 700_000, 800_000


class Graph:
    """A CUDA graph that cycles through the calls. After a replay, `out` is what the first of them last gave."""

    def __init__(self, calls: list[Call], repeats: int) -> None:
        self._calls, self._repeats = calls, repeats  # The calls own the tensors that the graph uses.
        for call in calls:
            call()  # It compiles what it needs before the capture.
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            for index in range(repeats):
                if index % len(calls):
                    calls[index % len(calls)]()
                else:
                    self.out = calls[0]()
        self.out.fill_(math.nan if self.out.is_floating_point() else -1)

    def _timed(self, replays: int) -> float:
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(replays):
            self._graph.replay()
        stop.record()
        stop.synchronize()
        return float(1000 * start.elapsed_time(stop) / replays / self._repeats)

    def burst(self) -> float:
        torch.cuda._sleep(IDLE_CYCLES)
        return self._timed(1)

    def sustained(self) -> float:
        """The first replays, which are not timed, let the clock settle at the power limit."""
        replay = self.burst() * self._repeats
        for _ in range(math.ceil(SETTLING_MICROSECONDS / replay)):
            self._graph.replay()
        return self._timed(math.ceil(SUSTAINED_MICROSECONDS / replay))


def in_bursts(graphs: dict[str, Graph]) -> dict[str, float]:
    rounds = [{name: graph.burst() for name, graph in graphs.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in graphs}


def sustained(graphs: dict[str, Graph]) -> dict[str, float]:
    return {name: graph.sustained() for name, graph in graphs.items()}
