"""Includes and imports flow one way."""

import ast
import graphlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PYTHON = ROOT / "tools/python"
LIBRARY_ORDER = ("support", "spec", "codegen", "plan", "jit", "runtime", "planner.cpp")

Graph = dict[str, set[str]]


def included_folders(tree: Path) -> Graph:
    """For each folder or file at the top of the tree, the others there that it includes from."""
    graph: Graph = {entry.name: set() for entry in tree.iterdir()}
    for file in tree.rglob("*"):
        if file.suffix in (".h", ".cpp", ".cuh"):
            own = file.relative_to(tree).parts[0]
            graph[own] |= (set(re.findall(r'#include "(\w+)/', file.read_text())) & graph.keys()) - {own}
    return graph


def library_folders() -> Graph:
    graph = included_folders(ROOT / "src")
    for lower, higher in itertools.pairwise(LIBRARY_ORDER):
        graph[higher].add(lower)
    return graph


def tool_folders() -> Graph:
    return included_folders(ROOT / "tools")


def module_name(file: Path) -> str:
    return ".".join(file.relative_to(PYTHON).with_suffix("").parts).removesuffix(".__init__")


def imports_of(file: Path, modules: set[str]) -> Iterator[str]:
    """Those inside functions too. `from a import b` imports `a.b` if that is a module, and otherwise `a`."""
    package = file.relative_to(PYTHON).parent.parts
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            source = ".".join((*base, node.module) if node.module else base)
            yield from (name if (name := f"{source}.{alias.name}") in modules else source for alias in node.names)


def python_modules() -> Graph:
    files = {module_name(file): file for file in PYTHON.rglob("*") if file.suffix in (".py", ".pyi")}
    modules = set(files)
    return {name: set(imports_of(file, modules)) & modules for name, file in files.items()}


@pytest.mark.parametrize(
    ("read_graph", "user", "used"),
    [
        (library_folders, "runtime", "spec"),
        (tool_folders, "cli", "bench"),
        (python_modules, "attnjit._dispatch", "attnjit._dispatch_operator"),
    ],
)
def test_there_is_no_cycle(read_graph, user, used):
    graph = read_graph()
    assert used in graph[user], "the graph lacks a known edge"
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" uses ".join(reversed(error.args[1])))
