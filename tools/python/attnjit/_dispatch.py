from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _core
from ._arguments import (
    AppendArgs,
    AttentionArgs,
    Batch,
    Capacity,
    MaskArgs,
    MlaAppendArgs,
    MlaGatherArgs,
    MlaTokens,
    SelectArgs,
    Tensor,
)
from ._errors import ArgumentError, UnsupportedError
from ._flat import flatten_parts, prefixed, with_hook_inputs
from ._launcher import Launcher, find
from ._spec import Spec
from ._torch import is_tracing, loaded, refuse_gradients, stream_handle

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Schedule:
    """One step's work list. It keeps the batch and the workspace alive; leave both unchanged until the last `run`."""

    def __init__(
        self,
        handle: str,
        batch: Batch,
        capacity: Capacity,
        workspace: Tensor,
        native: _core.Step | None,
        surveyed: bool = False,
    ) -> None:
        self.batch = batch
        self.capacity = capacity
        self.workspace = workspace
        self.surveyed = surveyed
        self._handle = handle
        self._native = native  # None if torch.compile made it.

    def _resumed(self, stream: int | None) -> _core.Step:
        if self._native is None:
            self._native = find(self._handle)._native.schedule(self.batch, self.capacity, self.workspace, stream, False)
        return self._native


class Dispatch(Launcher):
    """Loaded kernels, from `Planner.load`. Calls only check and launch, so a CUDA graph can capture them.

    `stream` is a torch or CuPy stream or a raw handle. The default is torch's current stream, else the tensors' own.
    """

    def __init__(self, native: _core.Kernels, spec: Spec, operation: str, gpu: int | None) -> None:
        super().__init__(native, gpu)
        self.spec = spec
        self.operation = operation

    def workspace_bytes(self, capacity: Capacity) -> int:
        """The size of the uint8 tensor that `schedule` needs. It takes no initial value."""
        return self._native.workspace_bytes(capacity)

    def schedule(self, batch: Batch, capacity: Capacity, workspace: Tensor, *, stream: Any = None) -> Schedule:
        """Once per step: queues the kernel that turns the batch's lengths into a work list."""
        native = None
        if is_tracing():
            self._trace("schedule", batch, {"workspace": workspace}, stream, capacity)
        else:
            native = self._native.schedule(batch, capacity, workspace, stream_handle(stream, self._gpu), True)
        return Schedule(self._handle, batch.copy(), capacity, workspace, native)

    def survey(
        self,
        step: Schedule,
        *,
        tensors: Mapping[str, Tensor] | None = None,
        scalars: Mapping[str, float] | None = None,
        stream: Any = None,
        **args: Unpack[MaskArgs],
    ) -> Schedule:
        """For layers that share a mask: finds the tiles that it leaves, which each `run` would otherwise do itself."""
        given = with_hook_inputs(args, tensors, scalars)
        if is_tracing():
            self._trace(
                "survey", step.batch, {**given, "workspace": step.workspace}, stream, step.capacity, step._handle
            )
        else:
            handle = stream_handle(stream, self._gpu)
            self._native.survey(step._resumed(handle), given, handle)
        return Schedule(step._handle, step.batch, step.capacity, step.workspace, step._native, surveyed=True)

    def run(
        self,
        step: Schedule,
        *,
        tensors: Mapping[str, Tensor] | None = None,
        scalars: Mapping[str, float] | None = None,
        zero_padding: bool = True,
        stream: Any = None,
        **args: Unpack[AttentionArgs],
    ) -> None:
        """Once per layer. `tensors` and `scalars` hold the arrays and numbers that the spec's hooks name."""
        given = with_hook_inputs(args, tensors, scalars)
        refuse_gradients(given.items())
        if is_tracing():
            given = {**given, "workspace": step.workspace}
            numbers = (*step.capacity, int(zero_padding), int(step.surveyed))
            self._trace("run", step.batch, given, stream, numbers, step._handle)
            return
        handle = stream_handle(stream, self._gpu)
        self._native.run(step._resumed(handle), given, zero_padding, step.surveyed, handle)

    def check(
        self,
        batch: Batch,
        *,
        tensors: Mapping[str, Tensor] | None = None,
        scalars: Mapping[str, float] | None = None,
        stream: Any = None,
        **args: Unpack[AttentionArgs],
    ) -> None:
        """For debugging: waits, and raises if the batch would take `run` outside these tensors.

        It also raises for two sequences whose new tokens are in one page.
        """
        self._check("check", batch, with_hook_inputs(args, tensors, scalars), stream)

    def check_append(self, batch: Batch, *, stream: Any = None, **args: Unpack[AppendArgs]) -> None:
        """For debugging: waits, and raises if `append` would miss the cache, or two requests would write one page."""
        self._check("check_append", batch, args, stream)

    def check_mla_append(self, batch: Batch, *, stream: Any = None, **args: Unpack[MlaAppendArgs]) -> None:
        self._check("check_mla_append", batch, args, stream)

    def select(self, batch: Batch, *, stream: Any = None, **args: Unpack[SelectArgs]) -> None:
        """The indexer: scores each query's candidates, and writes the lists of the best."""
        self._call("select", batch, args, stream)

    def select_workspace_bytes(self, query_tokens: int, max_keys: int) -> int:
        """A size for the uint8 workspace of `select`. `max_keys` is what a row of the page table has room for."""
        return self._native.select_workspace_bytes(query_tokens, max_keys)

    def merge(
        self, parts: Sequence[tuple[Tensor, Tensor]], *, out: Tensor, lse: Tensor | None = None, stream: Any = None
    ) -> None:
        """Joins (out, lse) pairs that cover different keys."""
        self._call("merge", None, {**flatten_parts(parts), "out": out, "lse": lse}, stream)

    def append(self, batch: Batch, *, stream: Any = None, **args: Unpack[AppendArgs]) -> None:
        """Writes the batch's new tokens to the cache. With `slots`, the batch may be empty."""
        self._call("append", batch, args, stream)

    def mla_append(self, batch: Batch, *, stream: Any = None, **args: Unpack[MlaAppendArgs]) -> None:
        self._call("mla_append", batch, args, stream)

    def mla_gather(self, batch: Batch, *, stream: Any = None, **args: Unpack[MlaGatherArgs]) -> None:
        self._call("mla_gather", batch, args, stream)

    def mla_expand(
        self,
        batch: Batch,
        *,
        k: Tensor,
        v: Tensor,
        cached: MlaTokens | None = None,
        fresh: MlaTokens | None = None,
        stream: Any = None,
    ) -> None:
        self._call(
            "mla_expand", batch, {**prefixed("cached", cached), **prefixed("fresh", fresh), "k": k, "v": v}, stream
        )

    def _check(self, method: str, batch: Batch, args: Mapping[str, Any], stream: Any) -> None:
        if is_tracing() and not loaded().compiler.is_compiling():
            raise UnsupportedError(f"{method} waits and raises, so it cannot be traced; call it outside")
        self._launch(method, batch or {}, args, stream_handle(stream, self._gpu))

    def _call(self, method: str, batch: Mapping[str, Any] | None, args: Mapping[str, Any], stream: Any) -> None:
        refuse_gradients(args.items())
        if is_tracing():
            self._trace(method, batch or {}, args, stream, ())
        else:
            self._launch(method, batch or {}, args, stream_handle(stream, self._gpu))

    def _trace(
        self,
        method: str,
        batch: Mapping[str, Any],
        args: Mapping[str, Any],
        stream: Any,
        numbers: Sequence[int | None],
        scheduler: str = "",
    ) -> None:
        from . import _dispatch_operator

        if stream is not None:
            raise ArgumentError("stream was given under torch.compile or a tracer, which chooses the stream itself")
        _dispatch_operator.trace_call(self._handle, scheduler, method, batch, args, numbers)
