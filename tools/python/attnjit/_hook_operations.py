"""torch's operations on single numbers, as CUDA expressions.

Integers keep torch's types and its rounding towards minus infinity. All floats are fp32. A hook is inlined for each
score of a tile, so functions that branch, such as `/`, `sqrtf` and `powf`, are avoided: they compile for minutes.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch

from ._errors import UnsupportedError

C_TYPES = {
    torch.bool: "bool",
    torch.uint8: "u8",
    torch.int8: "signed char",
    torch.int16: "short",
    torch.int32: "int",
    torch.int64: "i64",
    torch.float32: "float",
}


@dataclass(frozen=True)
class Term:
    """An expression. An operand's is a name or a literal, so it needs no brackets and may be repeated."""

    text: str
    dtype: torch.dtype
    is_natural: bool = False  # Known not to be negative.
    is_python: bool = False  # A Python number, which widens no tensor of its kind.
    value: float | None = None  # That of a literal.

    def __str__(self) -> str:
        return self.text


def computed_as(dtype: torch.dtype) -> torch.dtype:
    if not dtype.is_floating_point and dtype not in C_TYPES:
        raise UnsupportedError(f"a hook cannot compute in {dtype}")
    return torch.float32 if dtype.is_floating_point else dtype


def literal(value: float) -> Term:
    if isinstance(value, bool):
        return Term(str(value).lower(), torch.bool, True, True, value)
    if isinstance(value, int):
        text, dtype = str(value), torch.int32 if abs(value) < 2**31 else torch.int64
    elif abs(value) <= torch.finfo(torch.float32).max:
        text, dtype = f"{value if abs(value) > 1e-45 else value * 0!r}f", torch.float32
    else:
        text, dtype = "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY", torch.float32
    return Term(f"({text})" if text[0] == "-" else text, dtype, value >= 0, True, value)


def cast(x: Term, dtype: torch.dtype) -> Term:
    dtype = computed_as(dtype)
    if x.dtype == dtype:
        return replace(x, is_python=False)
    if x.value is not None and dtype == torch.float32:
        return replace(literal(float(x.value)), is_python=False)
    stays_natural = x.is_natural and dtype not in (torch.int8, torch.int16)
    return Term(f"static_cast<{C_TYPES[dtype]}>({x})", dtype, stays_natural or dtype in (torch.bool, torch.uint8))


def _kind(x: Term) -> int:
    return 2 if x.dtype.is_floating_point else int(x.dtype != torch.bool)


def _alike(*terms: Term) -> list[Term]:
    """The terms in the type that torch would compute in."""
    highest = [x for x in terms if _kind(x) == max(map(_kind, terms))]
    deciding = [x for x in highest if not x.is_python or x.dtype == torch.int64] or highest
    dtype = functools.reduce(torch.promote_types, [x.dtype for x in deciding])
    return [cast(x, dtype) for x in terms]


def _infix(sign: str, keeps_natural: bool = False) -> Callable[[Term, Term], Term]:
    def operation(x: Term, other: Term) -> Term:
        x, y = _alike(x, other)
        return Term(f"{x} {sign} {y}", x.dtype, keeps_natural and x.is_natural and y.is_natural)

    return operation


def _test(form: str) -> Callable[..., Term]:
    return lambda *terms: Term(form.format(*_alike(*terms)), torch.bool, True)


def _real(form: str) -> Callable[..., Term]:
    return lambda *terms: Term(form.format(*(cast(x, torch.float32) for x in terms)), torch.float32)


def _rounding(function: str) -> Callable[[Term], Term]:
    return lambda x: _real(function + "({})")(x) if x.dtype.is_floating_point else x


def _quotient(x: Term, y: Term) -> Term:
    """Corrected by its remainder, so that one that is a whole number comes out as that."""
    return _real("fmaf(fmaf(-__fdividef({0}, {1}), {1}, {0}), __fdividef(1.0f, {1}), __fdividef({0}, {1}))")(x, y)


def _true_divide(x: Term, other: Term) -> Term:
    if other.is_python and not x.dtype.is_floating_point:
        return _quotient(x, other)
    return _real("{} * {}")(x, literal(1 / other.value)) if other.value else _real("__fdividef({}, {})")(x, other)


def _truncated(x: Term, y: Term) -> Term:
    if x.dtype.is_floating_point:
        return _real("truncf({})")(_quotient(x, y))
    return Term(f"{x} / {y}", x.dtype, x.is_natural and y.is_natural)


def _fmod(x: Term, other: Term) -> Term:
    x, y = _alike(x, other)
    text = f"fmaf(-{_truncated(x, y)}, {y}, {x})" if x.dtype.is_floating_point else f"{x} % {y}"
    return Term(text, x.dtype, x.is_natural)


def _rounds_up(x: Term, y: Term) -> str:
    """Whether C's quotient is above Python's."""
    return f"{_fmod(x, y)} < 0" if y.is_natural else f"({_fmod(x, y)} != 0) & (({x} < 0) != ({y} < 0))"


def _floor_divide(x: Term, other: Term) -> Term:
    x, y = _alike(x, other)
    if x.dtype.is_floating_point:
        return _real("floorf({})")(_quotient(x, y))
    quotient = _truncated(x, y)
    return quotient if quotient.is_natural else Term(f"{quotient} - ({_rounds_up(x, y)})", x.dtype)


def _remainder(x: Term, other: Term) -> Term:
    x, y = _alike(x, other)
    if x.dtype.is_floating_point:
        return Term(f"fmaf(-{_floor_divide(x, y)}, {y}, {x})", x.dtype)
    if x.is_natural and y.is_natural:
        return _fmod(x, y)
    return Term(f"{_fmod(x, y)} + ({_rounds_up(x, y)} ? {y} : 0)", x.dtype, y.is_natural)


def _divide(x: Term, other: Term, rounding_mode: str | None = None) -> Term:
    if rounding_mode is None:
        return _true_divide(x, other)
    return {"floor": _floor_divide, "trunc": _truncated}[rounding_mode](*_alike(x, other))


def _power(x: Term, exponent: Term) -> Term:
    base, _ = _alike(x, exponent)
    if exponent.value in (1, 2, 3, 4):
        return Term(" * ".join([base.text] * int(exponent.value)), base.dtype, base.is_natural)
    if x.value is not None and x.value > 0:
        power = _real("exp2f({} * {})")(exponent, literal(math.log2(x.value)))
    else:
        size = "exp2f({1} * __log2f({1} == 0 ? 1.0f : copysignf({0}, {1} == rintf({1}) ? 1.0f : {0})))"
        power = _real(size + " * (1 - 2 * (({0} < 0) & __float2int_rz({1})))")(x, exponent)
    return power if base.dtype.is_floating_point else cast(_real("floorf(({}) + 0.49f)")(power), base.dtype)


def _choose(condition: Term, x: Term, other: Term) -> Term:
    x, y = _alike(x, other)
    return Term(f"{condition} ? {x} : {y}", x.dtype, x.is_natural and y.is_natural)


def _extreme(function: str, is_natural: Callable[[list[bool]], bool]) -> Callable[[Term, Term], Term]:
    def operation(x: Term, other: Term) -> Term:
        x, y = _alike(x, other)
        return Term(f"{function}({x}, {y})", x.dtype, is_natural([x.is_natural, y.is_natural]))

    return operation


_minimum, _maximum = _extreme("min", all), _extreme("max", any)


def _clamp(x: Term, min: Term | None = None, max: Term | None = None) -> Term:
    x = x if min is None else _maximum(x, min)
    return x if max is None else _minimum(x, max)


def _to(x: Term, *targets: Any, **keywords: Any) -> Term:
    """Every tensor is on the one device."""
    for target in (*targets, keywords.get("dtype"), keywords.get("other")):
        if isinstance(target, Term | torch.dtype) and not getattr(target, "is_python", False):
            return cast(x, getattr(target, "dtype", target))
    return x


def _full(x: Term, fill_value: Term, dtype: torch.dtype | None = None, **placing: Any) -> Term:
    return cast(fill_value, dtype or x.dtype)


def _filled(value: int) -> Callable[..., Term]:
    return lambda x, size=None, **keywords: _full(x, literal(value), **keywords)


_TORCH_CASTS = {"bool": torch.bool, "int": torch.int32, "long": torch.int64}
_TORCH_CASTS |= dict.fromkeys(("float", "double", "half", "bfloat16"), torch.float32)
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_MATHS = ("exp", "exp2", "log", "log2", "log10", "erf", "atan", "rsqrt")
_TURNS = "{0} - 6.28318531f * rintf({0} * 0.159154943f)"

OPERATIONS: dict[str, Callable[..., Term]] = {
    "add": _infix("+", keeps_natural=True),
    "sub": _infix("-"),
    "mul": _infix("*", keeps_natural=True),
    "div": _divide,
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "fmod": _fmod,
    "pow": _power,
    "square": lambda x: _power(x, literal(2)),
    "neg": lambda x: Term(f"-{x}", x.dtype),
    "abs": lambda x: x if x.is_natural else Term(f"abs({x})", x.dtype, True),
    "sign": lambda x: Term(f"({x} > 0) - ({x} < 0)", x.dtype),
    "minimum": _minimum,
    "maximum": _maximum,
    "clamp": _clamp,
    "clamp_min": lambda x, min: _maximum(x, min),
    "clamp_max": lambda x, max: _minimum(x, max),
    "relu": lambda x, inplace=None: _maximum(x, literal(0)),
    "where": _choose,
    "Tensor.where": lambda x, condition, other: _choose(condition, x, other),
    "masked_fill": lambda x, mask, value: _choose(mask, cast(value, x.dtype), x),
    "bitwise_and": _infix("&", keeps_natural=True),
    "bitwise_or": _infix("|", keeps_natural=True),
    "bitwise_xor": _infix("^", keeps_natural=True),
    "bitwise_not": lambda x: Term(f"!{x}" if x.dtype == torch.bool else f"~{x}", x.dtype, x.dtype == torch.bool),
    "bitwise_left_shift": _infix("<<"),
    "bitwise_right_shift": _infix(">>", keeps_natural=True),
    "logical_and": _test("({} != 0) & ({} != 0)"),
    "logical_or": _test("({} != 0) | ({} != 0)"),
    "logical_xor": _test("({} != 0) ^ ({} != 0)"),
    "logical_not": _test("{} == 0"),
    "isnan": _test("{0} != {0}"),
    "isinf": _test("fabsf({}) == INFINITY"),
    "isfinite": _test("fabsf({}) < INFINITY"),
    **{name: _test(f"{{}} {sign} {{}}") for name, sign in _COMPARISONS.items()},
    **{name: _real(f"{name}f({{}})") for name in _MATHS},
    **{name: _rounding(f"{name}f") for name in ("floor", "ceil", "trunc")},
    "round": _rounding("rintf"),
    "sqrt": _real("__fdividef(1.0f, rsqrtf({}))"),
    "expm1": _real("expf({}) - 1.0f"),
    "log1p": _real("logf(1.0f + {})"),
    "sinh": _real("0.5f * (expf({0}) - expf(-{0}))"),
    "cosh": _real("0.5f * (expf({0}) + expf(-{0}))"),
    "reciprocal": _real("__fdividef(1.0f, {})"),
    "sin": _real(f"__sinf({_TURNS})"),
    "cos": _real(f"__cosf({_TURNS})"),
    "tanh": _real("1.0f - __fdividef(2.0f, __expf(2.0f * {}) + 1.0f)"),
    "sigmoid": _real("__fdividef(1.0f, __expf(-{}) + 1.0f)"),
    "silu": lambda x, inplace=None: _real("__fdividef({0}, __expf(-{0}) + 1.0f)")(x),
    "softplus": _real("max({0}, 0.0f) + __logf(1.0f + __expf(-fabsf({0})))"),
    "to": _to,
    **{name: functools.partial(cast, dtype=dtype) for name, dtype in _TORCH_CASTS.items()},
    **dict.fromkeys(("clone", "detach", "contiguous", "positive"), lambda x: x),
    **dict.fromkeys(("new_zeros", "zeros_like"), _filled(0)),
    **dict.fromkeys(("new_ones", "ones_like"), _filled(1)),
    "full_like": _full,
    "new_full": lambda x, size, fill_value, **keywords: _full(x, fill_value, **keywords),
    "new_tensor": _full,
}

_SYNONYMS = {
    "add": "__add__",
    "sub": "__sub__ subtract",
    "mul": "__mul__ multiply",
    "div": "__truediv__ divide true_divide",
    "floor_divide": "__floordiv__",
    "remainder": "__mod__",
    "pow": "__pow__",
    "neg": "__neg__ negative",
    "positive": "__pos__",
    "abs": "__abs__ absolute",
    "minimum": "min",
    "maximum": "max",
    "clamp": "clip",
    "bitwise_and": "__and__",
    "bitwise_or": "__or__",
    "bitwise_xor": "__xor__",
    "bitwise_not": "__invert__",
    "bitwise_left_shift": "__lshift__",
    "bitwise_right_shift": "__rshift__",
    "eq": "__eq__",
    "ne": "__ne__ not_equal",
    "lt": "__lt__ less",
    "le": "__le__ less_equal",
    "gt": "__gt__ greater",
    "ge": "__ge__ greater_equal",
    "to": "type type_as",
}
OPERATIONS |= {synonym: OPERATIONS[name] for name, synonyms in _SYNONYMS.items() for synonym in synonyms.split()}


def _reflected(operation: Callable[[Term, Term], Term]) -> Callable[[Term, Term], Term]:
    return lambda x, other: operation(other, x)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
    OPERATIONS[f"__r{_name}__"] = _reflected(OPERATIONS[f"__{_name}__"])
    OPERATIONS[f"__i{_name}__"] = OPERATIONS[f"__{_name}__"]
OPERATIONS |= {"__rdiv__": OPERATIONS["__rtruediv__"], "__idiv__": _divide, "rsub": OPERATIONS["__rsub__"]}
