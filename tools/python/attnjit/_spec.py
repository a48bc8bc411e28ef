from __future__ import annotations

import errno
import json
import os
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from . import _core
from ._errors import MissingFileError, SpecError


def plain(value: Any) -> Any:
    """JSON's stand-in for a NumPy number, a mapping, or a dtype of torch or NumPy."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, type):
        return value.__name__
    if callable(value):
        raise SpecError(
            f"a spec cannot hold the Python function {value!r}; a hook is CUDA text, as in 'kv_pos <= q_pos'"
        )
    return value.tolist() if hasattr(value, "tolist") else str(value)


def encode_options(options: Mapping[str, Any]) -> str:
    return json.dumps(options, default=plain)


class Spec:
    """One attention layer, from a dict, keywords or both. Each key reads back as an attribute, with its default."""

    def __init__(self, fields: Mapping[str, Any] | None = None, /, **keywords: Any) -> None:
        self._native = _core.Spec.from_json(json.dumps({**(fields or {}), **keywords}, default=plain))
        self._json = self._native.to_json()

    @classmethod
    def from_json(cls, text: str) -> Spec:
        return cls(json.loads(_core.Spec.from_json(text).to_json()))

    @classmethod
    def from_config(
        cls,
        config: str | PathLike[str] | Mapping[str, Any] | Any,
        layer: int = 0,
        *,
        absorbed: bool = False,
        page_size: int | None = None,
        dtype: Any = None,
        kv_dtype: Any = None,
        tensor_parallel: int = 1,
        max_positions: int | None = None,
    ) -> Spec:
        """A layer of a Hugging Face model: from a config.json, its folder, its dict, or a transformers config."""
        source: str | Path
        if isinstance(config, str | PathLike):
            source = Path(config, "config.json") if os.path.isdir(config) else Path(config)
            if not os.path.exists(source):
                raise MissingFileError(errno.ENOENT, "There is no such config", str(source))
        else:
            source = json.dumps(config if isinstance(config, Mapping) else config.to_dict(), default=plain)
        dtype, kv_dtype = (None if given is None else str(plain(given)) for given in (dtype, kv_dtype))
        spec = _core.Spec.from_model(
            source, layer, absorbed, page_size, dtype, kv_dtype, tensor_parallel, max_positions
        )
        return cls.from_json(spec.to_json())

    def index_cache(self) -> Spec:
        """The spec whose operation `append` writes the cache of `indexer`."""
        return Spec.from_json(self._native.index_cache().to_json())

    def to_json(self) -> str:
        return self._json

    def to_dict(self) -> dict[str, Any]:
        return dict(json.loads(self._json))

    def __getattr__(self, key: str) -> Any:
        if not key.startswith("_") and key in (fields := self.to_dict()):
            return fields[key]
        raise AttributeError(f"a Spec has no key {key!r}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and self._json == other._json

    def __hash__(self) -> int:
        return hash(self._json)

    def __reduce__(self) -> tuple[Any, ...]:
        return Spec, (self.to_dict(),)

    def __repr__(self) -> str:
        return f"Spec({self.to_dict()})"
