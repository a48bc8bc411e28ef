"""Loaded kernels, and the handles by which torch graphs find them."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any

from . import _core
from ._errors import ArgumentError

# A torch graph can hold a text, but not an object. Equal layers have the same handle, so they share a compiled graph,
# and one that was saved finds no other kernels than its own.
_by_handle: dict[str, weakref.WeakSet[Launcher]] = {}


class Launcher:
    """The part of a Dispatch that launches at once, and knows nothing of tracing."""

    def __init__(self, native: _core.Kernels, gpu: int | None) -> None:
        self._native = native
        self._gpu = gpu
        self._handle = native.identity
        _by_handle.setdefault(self._handle, weakref.WeakSet()).add(self)

    def _launch(self, method: str, batch: Mapping[str, Any], args: Mapping[str, Any], stream: int | None) -> None:
        if method == "merge":
            self._native.merge(args, stream)
        else:
            getattr(self._native, method)(batch, args, stream)


def find(handle: str) -> Launcher:
    launcher = next(iter(_by_handle.get(handle, ())), None)
    if launcher is None:
        raise ArgumentError("a compiled graph uses a Dispatch that does not exist; load it, and keep a reference to it")
    return launcher
