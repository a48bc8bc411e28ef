"""Races attnjit against other attention libraries in one process, and writes a table and a chart.

    python tools/bench/race.py [REGEX] [--libraries FOLDER] [--peers cudnn,flash3] [--sustained] [--output FOLDER]

The workloads and the method are those of `attnjit bench`. Every result is checked against float64.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Protocol, TypeVar

import race_libraries
import race_peers
import race_report
import race_timing
import torch
from race_inputs import Call, Inputs, Workload
from race_report import Row

import attnjit


class Problem(Protocol):
    """A workload's tensors."""

    def flops(self) -> int: ...
    def bytes(self) -> int: ...
    def errors(self, out: torch.Tensor) -> torch.Tensor: ...
    def tolerance(self, contestant: str) -> float: ...


X = TypeVar("X", bound=Problem)
Peers = Mapping[str, Callable[[X], Call | None]]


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


def chosen(available: Peers[X], choices: list[str], workload: str) -> Peers[X]:
    """A choice is a column's name, and may end in a colon and a regex for the workloads that it runs."""
    names = [name for name, _, pattern in (c.partition(":") for c in choices) if re.search(pattern, workload)]
    return {key: peer for name in names for key, peer in available.items() if race_report.column(key) == name}


def check(row: Row, name: str, problem: Problem, out: torch.Tensor) -> None:
    """Notes a contestant's error, and takes away its time if it is wrong."""
    errors = problem.errors(out)
    if not out.isfinite().all():
        row.faults[name] = "wrong, with NaN or infinity"
    else:
        row.errors[name] = float(errors.square().mean().sqrt())
        if errors.max() > problem.tolerance(name):
            row.faults[name] = f"wrong, with a token's relative error at {errors.max():.2g}"
    if name in row.faults:
        row.microseconds.pop(name, None)


@torch.no_grad()
def race(workload: Workload, draw: Callable[[Workload, str], X], peers: Peers[X], sustained: bool) -> Row:
    torch.compiler.reset()
    torch.manual_seed(0)
    first = draw(workload, "cuda")
    row = Row(workload.name, first.flops(), first.bytes(), paged=bool(workload.spec["page_size"]))
    sets = [first, *(draw(workload, "cuda") for _ in range(min(8, 250_000_000 // row.bytes)))]
    repeats = len(sets) * max(1, round(3000 / max(row.flops / 700e6, row.bytes / 3e6, 10) / len(sets)))

    graphs = {}
    for name, peer in peers.items():
        try:
            if calls := [call for inputs in sets if (call := peer(inputs))]:
                graphs[name] = race_timing.Graph(calls, repeats)
        except Exception as problem:  # Each library fails in its own way, and the others can still run.
            row.faults[name] = f"{type(problem).__name__}: {str(problem)[:200]}"

    row.microseconds = (race_timing.sustained if sustained else race_timing.in_bursts)(graphs)
    for name, graph in graphs.items():
        check(row, name, first, graph.out)
    return row


def printed(rows: Iterator[Row], columns: list[str]) -> Iterator[Row]:
    """Prints the table as it grows."""
    print(race_report.times_header(columns))
    for row in rows:
        print(race_report.times_line(row, columns), flush=True)
        for peer, fault in row.faults.items():
            print(f"{row.name}, {peer}: {fault}", file=sys.stderr)
        yield row


def run_races(args: argparse.Namespace, rows: Iterator[Row], columns: list[str]) -> int:
    """Returns the exit status. The files are written after each row, so a race that is cut short leaves them."""
    title = f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}{', sustained' if args.sustained else ''}"
    report = race_report.Report(title, columns)
    for row in printed(rows, columns):
        report.rows.append(row)
        if args.output:
            report.save(args.output)
    print("", report.errors(), "", report.summary(), sep="\n")
    if args.output:
        race_report.draw_chart(report, args.output / "race.svg")
    return int(any("attnjit" in row.faults for row in report.rows))


def common_arguments(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", metavar="REGEX", help="only the workloads that it matches")
    parser.add_argument("--attnjit", default=shutil.which("attnjit") or "build/attnjit", help="the command line")
    parser.add_argument("--libraries", type=Path, help="a folder with builds of FlashAttention-3 and FlashMLA")
    parser.add_argument("--sustained", action="store_true", help="no idling, so that the GPU is at its power limit")
    parser.add_argument("--output", type=Path, help="a folder for race.md, race.json and race.svg")
    return parser


def main() -> int:
    parser = common_arguments(__doc__)
    parser.add_argument("--sweep", action="store_true", help="a grid of batch sizes and lengths instead")
    parser.add_argument("--peers", help="with commas; NAME:REGEX runs one on some workloads only (default: all)")
    args = parser.parse_args()
    available = race_peers.installed()
    if args.libraries:
        available |= race_libraries.load(args.libraries)
    known = list(dict.fromkeys(map(race_report.column, available)))
    choices = ["attnjit", *args.peers.split(",")] if args.peers else known
    columns = list(dict.fromkeys(choice.partition(":")[0] for choice in choices))
    if unknown := set(columns) - set(known):
        parser.error(f"--peers has {', '.join(sorted(unknown))}; available are {', '.join(known)}")
    if not torch.cuda.is_available():
        parser.error("there is no GPU")

    workloads = sweep_workloads(args.pattern) if args.sweep else list_workloads(args.attnjit, args.pattern)
    race_peers.compile_ahead(workloads)
    rows = (race(each, Inputs, chosen(available, choices, each.name), args.sustained) for each in workloads)
    return run_races(args, rows, columns)


if __name__ == "__main__":
    sys.exit(main())
