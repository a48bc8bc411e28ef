"""The tensors of each argument struct, from the tables in src/runtime/tensor_fields.h."""

from . import _core

_TABLES = _core.tensor_fields()


def names(struct: str) -> tuple[str, ...]:
    return tuple(name for name, _, _ in _TABLES[struct])


def written(struct: str) -> tuple[str, ...]:
    return tuple(name for name, _, is_written in _TABLES[struct] if is_written)


def attention_inputs(*contents: str) -> tuple[str, ...]:
    """What `schedule` and `run` read. With `contents`, only the tensors that hold one of them."""
    rows = (*_TABLES["Batch"], *_TABLES["AttentionArgs"])
    return tuple(name for name, content, is_written in rows if not is_written and (content in contents or not contents))
