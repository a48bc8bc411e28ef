"""Races attnjit against other attention libraries in one process, and writes a table and a chart.

    python tools/bench/race.py [REGEX] [--sweep] [--peers cudnn,flash2] [--output FOLDER]

The workloads and the method are those of `attnjit bench`. Every result is checked against float64.
"""

import argparse
import dataclasses
import json
import re
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol, TypeVar

import race_peers
import torch
from race_inputs import Inputs, Workload

import attnjit

TOLERANCE = 1.2e-2
ROUNDS = 7
IDLE_CYCLES = 40_000_000


class Problem(Protocol):
    """A workload's tensors."""

    def flops(self) -> int: ...
    def bytes(self) -> int: ...
    def error(self, out: torch.Tensor) -> float: ...


X = TypeVar("X", bound=Problem)
Peers = Mapping[str, Callable[[X], race_peers.Call | None]]


@dataclasses.dataclass
class Row:
    name: str
    flops: int
    bytes: int
    microseconds: dict[str, float] = dataclasses.field(default_factory=dict)
    faults: dict[str, str] = dataclasses.field(default_factory=dict)

    def rate(self, peer: str) -> str:
        """In the unit of whichever limits an H100: arithmetic or memory."""
        time = self.microseconds[peer]
        if self.flops / 700e6 > self.bytes / 3e6:
            return f"{self.flops / time / 1e6:.0f} TFLOP/s"
        return f"{self.bytes / time / 1e3:.0f} GB/s"

    def best_peer(self) -> tuple[str, float] | None:
        """The fastest other library, and attnjit's speed relative to it."""
        others = [(time, peer) for peer, time in self.microseconds.items() if peer != "attnjit"]
        if not others or "attnjit" not in self.microseconds:
            return None
        time, peer = min(others)
        return peer, time / self.microseconds["attnjit"]


def listed(command: str, pattern: str) -> list[Workload]:
    done = subprocess.run([command, "bench", "--list", "--json", "--", pattern], stdout=subprocess.PIPE, check=True)
    return [Workload(**entry) for entry in json.loads(done.stdout)]


def list_workloads(command: str, pattern: str) -> list[Workload]:
    workloads = [workload for workload in listed(command, pattern) if workload.comparable]
    for twin in listed(command, "^mask-.*-ragged$"):
        for workload in workloads:
            if workload != twin and workload.name.startswith(twin.name.removesuffix("-ragged")):
                workload.parts.extend(length for length, _ in twin.requests)
    return workloads


def sweep_workloads(pattern: str) -> list[Workload]:
    """Llama 3 8B's layer over a grid of shapes, named REQUESTSxQUERIESxKEYS, in which a cliff would show."""
    spec = attnjit.Spec(heads=32, kv_heads=8, head_dim=128, page_size=16).to_dict()
    lengths = (1, 100, 1000, 5000, 30_000, 262_144)
    shapes = [(batch, 1, keys) for batch in (1, 3, 17, 40, 200, 1024) for keys in lengths if batch * keys <= 1 << 20]
    prefixes = ((1, 500), (1, 262_144), (5, 4000), (200, 500))
    shapes += [(batch, queries, keys) for queries in (2, 16, 17, 64) for batch, keys in prefixes]
    shapes += [(batch, tokens, tokens) for batch, tokens in ((1, 64), (1, 700), (3, 1500), (200, 64))]
    workloads = [Workload(f"{n}x{q}x{kv}", "attention", spec, [[q, kv]] * n) for n, q, kv in shapes]
    return [workload for workload in workloads if re.search(pattern, workload.name)]


def capture(calls: list[race_peers.Call], repeats: int) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for index in range(repeats):
            calls[index % len(calls)]()
    return graph


def replay_microseconds(graph: torch.cuda.CUDAGraph) -> float:
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(IDLE_CYCLES)
    start.record()
    graph.replay()
    stop.record()
    stop.synchronize()
    return float(1000 * start.elapsed_time(stop))


def median_microseconds(graphs: dict[str, torch.cuda.CUDAGraph], repeats: int) -> dict[str, float]:
    rounds = [{name: replay_microseconds(graph) for name, graph in graphs.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) / repeats for name in graphs}


def race(workload: Workload, draw: Callable[[Workload, str], X], peers: Peers[X]) -> Row:
    torch.compiler.reset()
    first = draw(workload, "cuda")
    row = Row(workload.name, first.flops(), first.bytes())
    sets = [first, *(draw(workload, "cuda") for _ in range(min(8, 250_000_000 // row.bytes)))]
    repeats = len(sets) * max(1, round(3000 / max(row.flops / 700e6, row.bytes / 3e6, 10) / len(sets)))

    graphs, in_use = {}, []
    for name, peer in peers.items():
        try:
            calls = [call for inputs in sets if (call := peer(inputs))]
            if not calls:
                continue
            outs = [call() for call in calls]  # Each call compiles what it needs before the capture.
            if (error := first.error(outs[0])) > TOLERANCE:
                row.faults[name] = f"wrong, with relative error {error:.2g}"
                continue
            graphs[name] = capture(calls, repeats)
            in_use.append(calls)
        except Exception as problem:  # Each library fails in its own way, and the others can still run.
            row.faults[name] = f"{type(problem).__name__}: {str(problem)[:200]}"

    row.microseconds = median_microseconds(graphs, repeats)
    return row


def table_header(peers: list[str]) -> str:
    columns = ["workload", *(f"{peer} µs" for peer in peers), "attnjit's rate", "against the best peer"]
    return f"| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}"


def table_line(row: Row, peers: list[str]) -> str:
    cells = [
        f"{row.microseconds[peer]:.1f}" if peer in row.microseconds else "failed" if peer in row.faults else "-"
        for peer in peers
    ]
    cells.append(row.rate("attnjit") if "attnjit" in row.microseconds else "-")
    cells.append(f"{best[1]:.2f}" if (best := row.best_peer()) else "-")
    return f"| {row.name} | {' | '.join(cells)} |"


@torch.no_grad()
def run_races(workloads: list[Workload], draw: Callable[[Workload, str], X], peers: Peers[X]) -> list[Row]:
    """Prints the table as it grows."""
    rows = []
    print(table_header(list(peers)))
    for workload in workloads:
        rows.append(race(workload, draw, peers))
        print(table_line(rows[-1], list(peers)), flush=True)
        for peer, fault in rows[-1].faults.items():
            print(f"{workload.name}, {peer}: {fault}", file=sys.stderr)
    return rows


def exit_status(rows: list[Row]) -> int:
    return int(any("attnjit" in row.faults for row in rows))


def draw_chart(rows: list[Row], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    bars = [(row.name, *best) for row in reversed(rows) if (best := row.best_peer())]
    figure = Figure(figsize=(7.5, 1.2 + 0.24 * len(bars)), layout="constrained")
    axes = figure.subplots()
    for place, (_, peer, speed) in enumerate(bars):
        axes.barh(place, speed - 1, left=1, color="#3b6ea5" if speed >= 1 else "#c0504d")
        axes.text(1.02 * max(speed, 1), place, f"{speed:.2f} ({peer})", va="center", fontsize=8)
    speeds = [1, *(bar[2] for bar in bars)]
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xticks([0.5, 1, 2, 4, 8], ["0.5", "1", "2", "4", "8"])
    axes.set_yticks(range(len(bars)), [bar[0] for bar in bars])
    axes.minorticks_off()
    axes.set(xlim=(min(speeds) / 1.15, 1.7 * max(speeds)), ylim=(-0.7, len(bars) - 0.3))
    axes.spines[["top", "right"]].set_visible(False)
    axes.set(title=title, xlabel="attnjit's speed, with the fastest peer as 1")
    figure.savefig(path, metadata={"Date": None})


def add_workload_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pattern", nargs="?", default="", metavar="REGEX", help="only the workloads that it matches")
    parser.add_argument("--attnjit", default=shutil.which("attnjit") or "build/attnjit", help="the command line")


def main() -> int:
    available = race_peers.installed()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_workload_arguments(parser)
    parser.add_argument("--sweep", action="store_true", help="a grid of batch sizes and lengths instead")
    parser.add_argument("--peers", default=",".join(available), help="with commas (default: %(default)s)")
    parser.add_argument("--output", type=Path, help="a folder for race.md, race.json and race.svg")
    args = parser.parse_args()
    names = list(dict.fromkeys(["attnjit", *args.peers.split(",")]))
    if unknown := set(names) - set(available):
        parser.error(f"--peers has {', '.join(sorted(unknown))}; installed are {', '.join(available)}")
    if not torch.cuda.is_available():
        parser.error("there is no GPU")

    workloads = sweep_workloads(args.pattern) if args.sweep else list_workloads(args.attnjit, args.pattern)
    rows = run_races(workloads, Inputs, {name: available[name] for name in names})

    if args.output:
        title = f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"
        lines = [title, "", table_header(names), *(table_line(row, names) for row in rows), ""]
        args.output.mkdir(parents=True, exist_ok=True)
        (args.output / "race.md").write_text("\n".join(lines), encoding="utf-8")
        (args.output / "race.json").write_text(json.dumps([dataclasses.asdict(row) for row in rows], indent=1))
        draw_chart(rows, title, args.output / "race.svg")
    return exit_status(rows)


if __name__ == "__main__":
    sys.exit(main())
