from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from typing import Any

from . import _core, _torch
from ._dispatch import Dispatch
from ._errors import ArgumentError
from ._spec import Spec

_gpu = functools.cache(_core.Site.open_gpu)
_emulator = functools.cache(_core.Site.emulate)
emulated_archs: list[str] = []


@contextlib.contextmanager
def emulated(arch: str = "sm_90a") -> Iterator[None]:
    """Inside this block, in every thread, CPU tensors and the device "cpu" run in the emulator."""
    emulated_archs.append(arch)
    try:
        yield
    finally:
        emulated_archs.pop()


def open_site(device: Any, arch: str | None = None) -> _core.Site:
    """The place that a `device` argument names."""
    if device == "emulator":
        return _emulator(arch or "sm_90a")
    if str(device) == "cpu" and emulated_archs:
        return _emulator(arch or emulated_archs[-1])
    found = re.fullmatch(r"cuda|(?:cuda:)?(\d{1,4})", "cuda" if device is None else str(device))
    if not found:
        raise ArgumentError(
            f'device is {device!r}; expected "cuda", "cuda:N", a GPU\'s number or "emulator", '
            'or "cpu" inside `attnjit.emulated()`'
        )
    ordinal = int(found[1]) if found[1] else _torch.current_gpu()
    return _core.Site.open_gpu(None) if ordinal is None else _gpu(ordinal)


class Plan:
    """The kernels for one spec, operation and target."""

    def __init__(self, native: _core.Plan) -> None:
        self._native = native
        self.spec = Spec.from_json(native.spec_json)
        self.operation = native.operation
        self.arch = native.arch

    def explain(self) -> str:
        """What is computed, in words, and then the kernels and the reasons for their shapes."""
        return self._native.explain()

    def sources(self) -> dict[str, str]:
        """Each kernel's CUDA source, by name."""
        return self._native.sources()


class Planner:
    """Turns specs into plans, and plans into loaded kernels.

    `device` is a GPU, or "emulator" to run on CPU tensors. By default it is whichever GPU is current at `load`.
    `bundles` defaults to the files that `ATTNJIT_BUNDLES` lists.
    """

    def __init__(
        self,
        device: Any = None,
        *,
        arch: str | None = None,
        cache_dir: str | PathLike[str] | None = None,
        bundles: Sequence[str | PathLike[str]] = (),
        compile: bool = True,
        dependent_launch: bool | None = None,
    ) -> None:
        bundles = bundles or [path for path in os.environ.get("ATTNJIT_BUNDLES", "").split(os.pathsep) if path]
        self._native = _core.Planner(arch, cache_dir, bundles, compile, dependent_launch)
        self._site = None if device is None else open_site(device, arch)

    def plan(self, spec: Spec, operation: str = "attention") -> Plan:
        """Needs no GPU, driver or compiler."""
        return Plan(self._native.plan(spec._native, operation, self._site))

    def compile(self, plans: Iterable[Plan]) -> None:
        """Compiles side by side into the disk cache. Needs no GPU."""
        self._native.compile([plan._native for plan in plans])

    def load(self, plan: Plan | Spec, operation: str | None = None) -> Dispatch:
        """Finds or compiles the kernels, and loads them. A spec is first planned for the device."""
        site = self._site or open_site(None)
        if isinstance(plan, Spec):
            plan = Plan(self._native.plan(plan._native, operation or "attention", site))
        elif operation not in (None, plan.operation):
            raise ArgumentError(f"operation is {operation!r}, but the plan is for {plan.operation}")
        return Dispatch(self._native.load(plan._native, site), plan.spec, plan.operation, site.gpu)
