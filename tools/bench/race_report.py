"""Prints the tables of finished races, and draws their chart. It needs neither torch nor a GPU.

python tools/bench/race_report.py race.json [MORE.json] [--rows REGEX] [--chart race.svg]
"""

import argparse
import dataclasses
import importlib.util
import json
import re
import statistics
import sys
from pathlib import Path

CONTIGUOUS = {"cudnn", "flash2", "flex", "flash3-contiguous", "flash4-contiguous"}
COMPARISONS = {"on the same cache": True, "of any": False}


def column(contestant: str) -> str:
    """The builds of a peer, named PEER/BUILD, share a column."""
    return contestant.partition("/")[0]


@dataclasses.dataclass
class Row:
    name: str
    flops: int
    bytes: int
    paged: bool
    microseconds: dict[str, float] = dataclasses.field(default_factory=dict)
    errors: dict[str, float] = dataclasses.field(default_factory=dict)  # The RMS of the tokens' relative errors.
    faults: dict[str, str] = dataclasses.field(default_factory=dict)

    def rate(self) -> str:
        """attnjit's, in the unit of whichever limits an H100: arithmetic or memory."""
        if (time := self.microseconds.get("attnjit")) is None:
            return "-"
        if self.flops / 700e6 > self.bytes / 3e6:
            return f"{self.flops / time / 1e6:.0f} TFLOP/s"
        return f"{self.bytes / time / 1e3:.0f} GB/s"

    def best_peer(self, same_cache: bool) -> tuple[str, float] | None:
        """The fastest other library, and attnjit's speed relative to it."""
        barred = {"attnjit"} | (CONTIGUOUS if same_cache and self.paged else set())
        others = [(time, column(peer)) for peer, time in self.microseconds.items() if column(peer) not in barred]
        if not others or "attnjit" not in self.microseconds:
            return None
        time, peer = min(others)
        return peer, time / self.microseconds["attnjit"]

    def cell(self, peer: str, values: dict[str, float], form: str) -> str:
        """The value of the peer's fastest build."""
        if builds := [(time, name) for name, time in self.microseconds.items() if column(name) == peer]:
            return format(values[min(builds)[1]], form)
        return "failed" if peer in map(column, self.faults) else "-"


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _header(cells: list[str]) -> str:
    return f"{_line(cells)}\n|---|{'--:|' * (len(cells) - 1)}"


def times_header(columns: list[str]) -> str:
    return _header(["µs", *columns, "attnjit's rate", *(f"against the best {kind}" for kind in COMPARISONS)])


def times_line(row: Row, columns: list[str]) -> str:
    speeds = [f"{best[1]:.2f}" if (best := row.best_peer(same)) else "-" for same in COMPARISONS.values()]
    return _line([row.name, *(row.cell(peer, row.microseconds, ".1f") for peer in columns), row.rate(), *speeds])


@dataclasses.dataclass
class Report:
    title: str
    columns: list[str]
    rows: list[Row] = dataclasses.field(default_factory=list)

    def errors(self) -> str:
        lines = [_line([r.name, *(r.cell(peer, r.errors, ".3%") for peer in self.columns)]) for r in self.rows]
        return "\n".join([_header(["error", *self.columns]), *lines])

    def summary(self) -> str:
        lines = []
        for kind, same in COMPARISONS.items():
            if speeds := [(best[1], row.name) for row in self.rows if (best := row.best_peer(same))]:
                mean, (least, name) = statistics.geometric_mean(speed for speed, _ in speeds), min(speeds)
                lines.append(
                    f"Against the best peer {kind}, over {len(speeds)} workloads: geometric mean {mean:.3f}, "
                    f"minimum {least:.3f} ({name})."
                )
        if failed := [row.name for row in self.rows if "attnjit" in row.faults]:
            lines.append(f"attnjit failed on {', '.join(failed)}.")
        return "\n".join(lines)

    def markdown(self) -> str:
        times = "\n".join([times_header(self.columns), *(times_line(row, self.columns) for row in self.rows)])
        return "\n\n".join([self.title, times, self.errors(), self.summary()])

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "race.md").write_text(self.markdown() + "\n", encoding="utf-8")
        (folder / "race.json").write_text(json.dumps(dataclasses.asdict(self), indent=1))


def read(paths: list[Path], pattern: str = "") -> Report:
    """Of two rows with one name, the later stays. Times from different races never meet in a row."""
    races = [json.loads(path.read_text()) for path in paths]
    rows = {row["name"]: Row(**row) for race in races for row in race["rows"] if re.search(pattern, row["name"])}
    titles, columns = [race["title"] for race in races], [name for race in races for name in race["columns"]]
    return Report("; ".join(dict.fromkeys(titles)), list(dict.fromkeys(columns)), list(rows.values()))


def draw_chart(report: Report, path: Path) -> None:
    if not importlib.util.find_spec("matplotlib"):
        print(f"{path} is not drawn, because matplotlib is not installed", file=sys.stderr)
        return
    from matplotlib.figure import Figure

    rows = [row for row in reversed(report.rows) if row.best_peer(same_cache=False)]
    figure = Figure(figsize=(9.5, 1.4 + 0.22 * len(rows)), layout="constrained")
    speeds = [1.0]
    for axes, (kind, same) in zip(figure.subplots(1, 2, sharex=True, sharey=True), COMPARISONS.items(), strict=True):
        for place, row in enumerate(rows):
            if best := row.best_peer(same):
                peer, speed = best
                axes.barh(place, speed - 1, left=1, color="#3b6ea5" if speed >= 1 else "#c0504d")
                axes.text(1.02 * max(speed, 1), place, f"{speed:.2f} ({peer})", va="center", fontsize=7.5)
                speeds.append(speed)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.spines[["top", "right"]].set_visible(False)
        axes.set(xscale="log", xlabel=f"speed against the best peer {kind}")
    ticks = [0.125, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 8]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_yticks(range(len(rows)), [row.name for row in rows])
    axes.minorticks_off()
    axes.set(xlim=(min(speeds) / 1.1, 1.6 * max(speeds)), ylim=(-0.7, len(rows) - 0.3))
    figure.suptitle(report.title)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("races", nargs="+", type=Path, metavar="race.json")
    parser.add_argument("--rows", default="", metavar="REGEX", help="only the workloads that it matches")
    parser.add_argument("--chart", type=Path, help="the file to draw")
    args = parser.parse_args()
    report = read(args.races, args.rows)
    print(report.markdown())
    if args.chart:
        draw_chart(report, args.chart)


if __name__ == "__main__":
    main()
