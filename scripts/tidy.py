#!/usr/bin/env python3
"""Runs clang-tidy on every file of the build, or on those named: scripts/tidy.py [FILE...]

clang-tidy spends most of its time in standard headers, so files are joined into batches that read those once.
Files that define the same private name go to different batches. A batch with findings is split, so that only what a
file shows when it stands alone counts.
"""

import bisect
import itertools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BATCH_FILES = 40

Flags = dict[Path, list[tuple[str, ...]]]


def members(source: Path) -> list[Path]:
    """The files that a source of the build stands for, which are several in a unity build."""
    if source.parent.name != "Unity":
        return [source.resolve()]
    return [Path(name).resolve() for name in re.findall(r'#include "(.+)"', source.read_text())]


def is_ours(file: Path) -> bool:
    return file.is_relative_to(ROOT) and file.relative_to(ROOT).parts[0] in ("src", "tools", "tests", "examples")


def read_flags() -> Flags:
    """The standard, definitions and include folders of each of the project's files."""
    flags: Flags = {}
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        for file in filter(is_ours, members(Path(entry["file"]))):
            flags[file] = [("-iquote", str(file.parent))] if "examples" in file.parts or "binding" in file.parts else []
            flags[file] += [(word,) for word in words if word.startswith(("-std=", "-D", "-I"))]
            flags[file] += [pair for pair in itertools.pairwise(words) if pair[0] == "-isystem"]
    return flags


def tidy(files: list[Path], flags: Flags) -> tuple[str, set[Path]]:
    """Returns the findings, which are empty if there are none, and the files that they are in."""
    texts = [file.read_text() + "\n" for file in files]
    ends = list(itertools.accumulate(text.count("\n") for text in texts))
    compiler = list(itertools.chain(*dict.fromkeys(flag for file in files for flag in flags[file])))
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as batch:
        batch.write("".join(texts))
        batch.flush()
        source = batch.name if len(files) > 1 else str(files[0])
        command = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", source, "--", *compiler]
        result = subprocess.run([*command, "-ferror-limit=0"], capture_output=True, text=True, check=False)
    lines = re.findall(rf"^{re.escape(batch.name)}:(\d+):\d+: error", result.stdout, re.MULTILINE)
    named = {files[bisect.bisect_left(ends, int(line))] for line in lines}
    return (result.stdout + result.stderr if result.returncode else ""), named


def check(files: list[Path], flags: Flags) -> list[str]:
    findings, named = tidy(files, flags)
    if not findings or len(files) == 1:
        return [findings] if findings else []
    if not 0 < len(named) < len(files):
        named = set(files[::2])
    return check(sorted(named), flags) + check([file for file in files if file not in named], flags)


def private_names(file: Path) -> set[str]:
    """Roughly, what the file defines in unnamed namespaces, and its `main`."""
    text = file.read_text()
    code = "".join(re.findall(r"^namespace \{$(.*?)^\}  // namespace$", text, re.MULTILINE | re.DOTALL))
    start = r"^(?![A-Z_]+\(|template|namespace|using (?:namespace|enum|\w+::))\w[^=(){;\n]*?"
    entry = re.findall(r"^int (main)\(", text, re.MULTILINE)
    return set(entry + re.findall(start + r"(\w+)(?: final)?(?:\[\])? ?(?:[=({;]|: )", code, re.MULTILINE))


def family(file: Path) -> str:
    """Files of different families may clash through their headers. A C file stands alone."""
    if file.suffix == ".c":
        return str(file)
    top, folder = file.relative_to(ROOT).parts[:2]
    return f"{top}/{folder}" if folder in ("c", "cache", "kernels", "packaging", "python") else top


def make_batches(files: list[Path]) -> list[list[Path]]:
    batches: list[list[Path]] = []
    names = {file: private_names(file) for file in files}
    for file in files:
        for batch in batches:
            related = len(batch) < BATCH_FILES and family(batch[0]) == family(file)
            if related and all(names[file].isdisjoint(names[other]) for other in batch):
                batch.append(file)
                break
        else:
            batches.append([file])
    return sorted(batches, key=len, reverse=True)


def main() -> int:
    flags = read_flags()
    files = [Path(name).resolve() for name in sys.argv[1:]] or sorted(flags)
    if unknown := [str(file) for file in files if file not in flags]:
        sys.exit(f"build/compile_commands.json does not have {', '.join(unknown)}")
    batches = make_batches(files)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        findings = list(itertools.chain(*pool.map(check, batches, itertools.repeat(flags))))
    print(*findings, f"clang-tidy: {len(files)} files, {len(findings)} with findings", sep="\n")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
