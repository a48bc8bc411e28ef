from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, cast

from . import _core, _torch
from ._arguments import Batch, Tensor
from ._planner import open_site
from ._spec import Spec


def _draft(request: int, draft: Any) -> tuple[int, int, list[int]]:
    try:
        tokens, accepted = draft
        indices = list(accepted.tolist() if hasattr(accepted, "tolist") else accepted)
    except (TypeError, ValueError):
        raise TypeError(f"the draft of request {request} is {draft!r:.60}; expected (tokens, accepted)") from None
    if indices and isinstance(indices[0], bool):
        raise TypeError(f"the accepted tokens of request {request} are a mask; expected their indices")
    return request, tokens, indices


class PagedCache:
    """Hands out page ids and keeps the device tables. The caller owns K and V.

    `storage` lists every layer's K, V and block scales; only copy on write and `accept` need it. `token_dim` is their
    dimension that counts a page's tokens, and with 0 it is found by its size. `batch` keeps its addresses and shapes
    for good. It holds torch tensors if torch is imported, and otherwise plain DLPack arrays.
    """

    def __init__(
        self,
        spec: Spec,
        *,
        pages: int,
        requests: int,
        max_len: int,
        padded: bool = False,
        storage: Iterable[Tensor] = (),
        rollback_tokens: int = 0,
        token_dim: int = 0,
        device: Any = None,
    ) -> None:
        site = open_site(device)
        self._gpu = site.gpu
        self._native = _core.Pages(
            spec._native, site, pages, requests, max_len, padded, list(storage), rollback_tokens, token_dim
        )
        tables, torch = self._native.batch(), _torch.loaded()
        if torch is not None and (site.gpu is None or torch.cuda.is_available()):
            tables = {name: torch.from_dlpack(table) for name, table in tables.items()}
        self.batch = cast(Batch, tables)

    def admit(self, request: int, *, prefix: tuple[int, int] | None = None) -> None:
        """Adds a request. With `prefix=(other, tokens)` it starts as the first tokens of another, on shared pages."""
        if prefix is None:
            self._native.admit(request)
        else:
            self._native.fork(request, *prefix)

    def keep_prefix(self, prefix_id: int, /, *, prefix: tuple[int, int]) -> None:
        """Holds `prefix=(other, tokens)` under a new id, for later calls of `admit`, until `free`. It takes no slot."""
        self._native.keep_prefix(prefix_id, *prefix)

    def truncate(self, request: int, tokens: int) -> None:
        """Keeps the first `tokens`. With a window, `rollback_tokens` says how far back that is sure to work."""
        self._native.truncate(request, tokens)

    def accept(self, drafts: Mapping[int, tuple[int, Iterable[int]]], *, stream: Any = None) -> None:
        """With `{request: (tokens, accepted)}`, of the request's last `tokens` only those at these rising indices stay.

        Their rows move together in every tensor of `storage`. Call it outside graphs and torch.compile.
        """
        self._native.accept([_draft(*each) for each in drafts.items()], _torch.stream_handle(stream, self._gpu))

    def free(self, request: int) -> None:
        """Removes a request or a kept prefix."""
        self._native.free(request)

    def extend(self, step: Mapping[int, int], *, stream: Any = None) -> Batch:
        """Starts a step, in which each request gets so many new tokens. Call it outside graphs and torch.compile."""
        self._native.extend(dict(step), _torch.stream_handle(stream, self._gpu))
        return self.batch

    def pages_needed(self, step: Mapping[int, int]) -> int:
        """How many free pages `extend` needs: those that it takes, less those that the window gives back."""
        return self._native.pages_needed(dict(step))

    def fits(self, step: Mapping[int, int]) -> bool:
        """Whether there are pages enough for `extend`."""
        return self._native.fits(dict(step))

    @property
    def free_pages(self) -> int:
        return self._native.free_pages()

    @property
    def free_requests(self) -> int:
        return self._native.free_requests()

    def length(self, request: int) -> int:
        return self._native.length(request)

    def pages(self, request: int) -> list[int]:
        """The request's page ids in order, with -1 for those that the window has passed."""
        return self._native.pages(request)

    def __contains__(self, request: int) -> bool:
        return self._native.contains(request)
