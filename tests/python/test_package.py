"""The package with NumPy arrays in the emulator, which needs neither torch nor a GPU."""

import gc
import inspect
import json
import pickle
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import attnjit
from attnjit import _arguments, _fields

SPEC = attnjit.Spec(heads=4, kv_heads=2, head_dim=64, dtype="f16", page_size=16)
CAPACITY = attnjit.Capacity(requests=2, query_tokens=64)
RANDOM = np.random.default_rng(0)


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array of 0xFF bytes on a 256-byte boundary."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.full(size + 256, 0xFF, np.uint8)
    return raw[-raw.ctypes.data % 256 :][:size].view(dtype).reshape(shape)


def normal(*shape: int) -> np.ndarray:
    array = aligned(shape, np.float16)
    array[...] = RANDOM.standard_normal(shape)
    return array


def ints(values: Any) -> np.ndarray:
    return np.array(values, np.int32)


def causal_attention(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
    k, v = (np.repeat(x.astype(float), 2, axis=1) for x in (k, v))
    weights = np.tril(np.exp(np.einsum("qhd,khd->hqk", q, k) / 8), len(k) - len(q))
    return np.einsum("hqk,khd->qhd", weights / weights.sum(-1, keepdims=True), v)


@pytest.fixture(scope="module")
def attention() -> attnjit.Dispatch:
    return attnjit.Planner("emulator").load(SPEC)


@pytest.fixture
def step(attention: attnjit.Dispatch) -> attnjit.Schedule:
    batch = attnjit.Batch(q_indptr=ints([0, 3]), page_table=ints([[1, 0]]), kv_lens=ints([20]))
    return attention.schedule(batch, CAPACITY, aligned((attention.workspace_bytes(CAPACITY),), np.uint8))


def layer() -> dict[str, Any]:
    return {"q": normal(3, 4, 64), "k": normal(2, 16, 2, 64), "v": normal(2, 16, 2, 64), "out": normal(3, 4, 64)}


def test_spec_forms_agree() -> None:
    same = attnjit.Spec({"heads": 4, "head_dim": np.int64(64)}, kv_heads=2, dtype=np.float16, page_size=16)
    assert same == SPEC == attnjit.Spec.from_json(SPEC.to_json()) == pickle.loads(pickle.dumps(SPEC))
    assert len({same, SPEC}) == 1
    assert (SPEC.v_head_dim, SPEC.scale, SPEC.mask["causal"]) == (64, 0.125, True)


def test_spec_from_a_model_config(tmp_path: Path) -> None:
    config = {
        "model_type": "mistral",
        "hidden_size": 4096,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "num_hidden_layers": 2,
        "sliding_window": 4096,
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    spec = attnjit.Spec.from_config(tmp_path, 1, page_size=32, dtype=np.float16, tensor_parallel=2)
    assert (spec.heads, spec.kv_heads, spec.page_size, spec.dtype, spec.mask["window"]) == (16, 4, 32, "f16", 4096)
    assert attnjit.Spec.from_config(config) == attnjit.Spec.from_config(tmp_path / "config.json")


def test_errors_are_ordinary_exceptions(tmp_path: Path) -> None:
    with pytest.raises(ValueError, match="kv_heads"):
        attnjit.Spec(heads=4, kv_head=2, head_dim=64)
    with pytest.raises(attnjit.ArgumentError, match="'tpu'"):
        attnjit.Planner("tpu")
    with pytest.raises(RuntimeError, match="compiling is switched off"):
        attnjit.Planner("emulator", cache_dir=tmp_path, compile=False).load(SPEC)


def test_a_config_file_in_utf16_or_missing(tmp_path: Path) -> None:
    with pytest.raises(attnjit.Error, match=r"config\.json") as missing:
        attnjit.Spec.from_config(tmp_path)
    assert isinstance(missing.value, FileNotFoundError)
    (tmp_path / "config.json").write_text('{"model_type": "llama"}', encoding="utf-16")
    assert attnjit.Spec.from_config(str(tmp_path)) == attnjit.Spec.from_config({"model_type": "llama"})


def test_numbers_out_of_range_and_functions_are_named(attention: attnjit.Dispatch) -> None:
    pages = attnjit.PagedCache(SPEC, pages=np.int64(6), requests=2, max_len=64, device="emulator")
    calls = {
        "capacity.query_tokens": lambda: attention.workspace_bytes(attnjit.Capacity(1, 2**31)),
        "max_len": lambda: attnjit.PagedCache(SPEC, pages=6, requests=2, max_len=2**31, device="emulator"),
        "request's id": lambda: pages.admit(2**63),
        "request's tokens": lambda: pages.extend({1: 2**31}),
        "layer": lambda: attnjit.Spec.from_config({"model_type": "llama"}, 2**31),
        "Python function": lambda: attnjit.Spec(heads=1, head_dim=8, mask_mod=lambda *at: True),
    }
    for name, call in calls.items():
        with pytest.raises(attnjit.Error, match=name):
            call()


def test_warnings_go_to_logging(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    planner = attnjit.Planner(arch="sm_80", cache_dir=tmp_path)
    planner.compile([planner.plan(SPEC, "merge")])
    next(tmp_path.iterdir()).write_text("damaged")
    planner.compile([planner.plan(SPEC, "merge")])
    assert [(record.name, "passed over" in record.message) for record in caplog.records] == [("attnjit", True)]


def test_plans_need_no_gpu_and_compiling_lets_other_threads_run(tmp_path: Path) -> None:
    planner = attnjit.Planner(arch="sm_80", cache_dir=tmp_path)
    plan = planner.plan(SPEC)
    assert (plan.arch, plan.operation, plan.spec) == ("sm_80", "attention", SPEC)
    assert all(name in plan.explain() and "__global__" in source for name, source in plan.sources().items())

    compiling = threading.Thread(target=planner.compile, args=([planner.plan(SPEC, "append")],))
    compiling.start()
    turns = 0
    while compiling.is_alive():
        turns += 1
        time.sleep(0.001)
    assert turns > 10
    assert any(tmp_path.iterdir())


def test_importing_leaves_torch_and_vllm_alone() -> None:
    program = "import sys, attnjit.vllm; assert not {'torch', 'vllm'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    "struct", ["Batch", "AttentionArgs", "SelectArgs", "AppendArgs", "MlaAppendArgs", "MlaGatherArgs", "MlaTokens"]
)
def test_a_typed_dict_declares_the_tensors_of_its_struct(struct: str) -> None:
    assert set(getattr(_arguments, struct).__annotations__) == set(_fields.names(struct))


@pytest.mark.parametrize(("method", "struct"), [("merge", "MergeArgs"), ("mla_expand", "MlaExpandArgs")])
def test_a_method_declares_the_tensors_of_its_struct(method: str, struct: str) -> None:
    parameters = inspect.signature(getattr(attnjit.Dispatch, method)).parameters.values()
    tensors = {parameter.name for parameter in parameters if str(parameter.annotation).startswith("Tensor")}
    assert tensors == set(_fields.names(struct))


def test_the_cpu_is_a_device_only_while_emulated() -> None:
    with attnjit.emulated("sm_80"):
        assert attnjit.Planner("cpu").plan(SPEC).arch == "sm_80"
    with pytest.raises(attnjit.ArgumentError, match="inside `attnjit"):
        attnjit.Planner("cpu")


def test_bundles_come_from_the_environment(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("ATTNJIT_BUNDLES", f":{tmp_path}/absent.bundle")
    with pytest.raises(attnjit.Error, match=r"absent\.bundle"):
        attnjit.Planner()


def test_a_window_keeps_pages_for_a_rollback():
    spec = attnjit.Spec(heads=1, head_dim=64, page_size=4, mask={"window": 1})
    pages = attnjit.PagedCache(spec, pages=6, requests=1, max_len=64, rollback_tokens=5, device="emulator")
    pages.admit(1)
    pages.extend({1: 12})
    pages.extend({1: 1})
    pages.truncate(1, 7)
    assert (pages.length(1), pages.pages(1), pages.free_pages) == (7, [-1, 1], 5)


def test_cache_write_and_attention_over_two_steps(attention: attnjit.Dispatch) -> None:
    writer = attnjit.Planner("emulator").load(SPEC, "append")
    pages = attnjit.PagedCache(SPEC, pages=6, requests=2, max_len=64, device="emulator")
    k_cache, v_cache = aligned((2, 6, 2, 16, 64), np.float16).swapaxes(2, 3)
    workspace = aligned((attention.workspace_bytes(CAPACITY),), np.uint8)
    tokens, out = normal(38, 8, 64), aligned((38, 4, 64), np.float16)

    pages.admit(5)
    for rows in (slice(0, 37), slice(37, 38)):
        batch = pages.extend({5: rows.stop - rows.start})
        writer.append(batch, qkv=tokens[rows], k_cache=k_cache, v_cache=v_cache)
        step = attention.schedule(batch, CAPACITY, workspace)
        attention.run(step, q=tokens[rows, :4], k=k_cache, v=v_cache, out=out[rows])
    np.testing.assert_allclose(out, causal_attention(*np.split(tokens, [4, 6], axis=1)), atol=2e-3)

    pages.admit(6, prefix=(5, 32))
    assert (pages.pages(6), pages.length(5), pages.free_pages, 7 in pages) == (pages.pages(5)[:2], 38, 3, False)
    with pytest.raises(attnjit.OutOfPagesError):
        pages.admit(7)


def test_a_schedule_keeps_its_tensors_alive(attention: attnjit.Dispatch, step: attnjit.Schedule) -> None:
    gc.collect()
    args = layer()
    attention.run(step, **args)
    k, v = (args[name][::-1].reshape(32, 2, 64)[:20] for name in "kv")
    np.testing.assert_allclose(args["out"], causal_attention(args["q"], k, v), atol=2e-3)


def test_merge_weighs_by_lse() -> None:
    outs, lse = normal(2, 3, 4, 64), aligned((3, 3, 4), np.float32)
    lse[0], lse[1] = np.log(3), 0
    expected = 0.75 * outs[0].astype(float) + 0.25 * outs[1]
    merger = attnjit.Planner("emulator").load(SPEC, "merge")
    merger.merge([(outs[0], lse[0]), (outs[1], lse[1])], out=outs[0], lse=lse[2])
    np.testing.assert_allclose(outs[0], expected, atol=2e-3)
    np.testing.assert_allclose(lse[2], np.log(4), atol=1e-5)


def test_mla_expand_puts_fresh_tokens_after_cached_ones() -> None:
    def tokens(count: int) -> attnjit.MlaTokens:
        k_nope, k_rope, v = normal(count, 2, 128), normal(count, 64), normal(count, 2, 128)
        return {"k_nope": k_nope, "k_rope": k_rope, "v": v, "offsets": ints([0, count])}

    spec = attnjit.Spec(heads=2, head_dim=192, v_head_dim=128, dtype="f16", page_size=0)
    expander, batch = attnjit.Planner("emulator").load(spec, "mla_expand"), attnjit.Batch(kv_indptr=ints([0, 5]))
    cached, fresh, k, v = tokens(3), tokens(2), normal(5, 2, 192), normal(5, 2, 128)
    expander.mla_expand(batch, cached=cached, fresh=fresh, k=k, v=v)
    for name, written in {"k_nope": k[..., :128], "k_rope": k[:, 1, 128:], "v": v}.items():
        np.testing.assert_array_equal(written, np.concatenate([cached[name], fresh[name]]))
    with pytest.raises(TypeError, match=r"unexpected tensor .fresh\.k.; expected k_nope"):
        expander.mla_expand(batch, fresh=fresh | {"k": k}, k=k, v=v)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"q": [1.0]}, TypeError, "q is of type list"),
        ({"sink": ints([0])}, TypeError, "unexpected tensor .sink."),
        ({"q": np.zeros((3, 4, 64))}, ValueError, "q has 64-bit elements"),
        ({"k": aligned((2, 16, 2, 64), np.float32)}, ValueError, "k has dtype f32"),
        ({"v": normal(2, 16, 2, 64)[::-1]}, ValueError, "v has strides"),
        ({"out": np.broadcast_to(normal(3, 4, 64), (3, 4, 64))}, ValueError, "out is read-only"),
        ({"out": None}, ValueError, "out is missing"),
        ({"tensors": {"bias": ints([0])}}, ValueError, "bias"),
    ],
)
def test_bad_arguments_are_named(
    attention: attnjit.Dispatch, step: attnjit.Schedule, change: dict[str, Any], error: type[Exception], words: str
) -> None:
    with pytest.raises(error, match=words):
        attention.run(step, **layer() | change)


def test_check_finds_a_wild_page(step: attnjit.Schedule) -> None:
    checker = attnjit.Planner("emulator").load(SPEC, "check")
    checker.check(step.batch, **layer())
    with pytest.raises(ValueError, match=r"request 0: .* is 9"):
        checker.check(step.batch | {"page_table": ints([[1, 9]])}, **layer())


def test_rows_that_q_lacks_are_left_out(attention: attnjit.Dispatch, step: attnjit.Schedule) -> None:
    args, out = layer(), normal(2, 4, 64)
    attention.run(step, **args)
    attention.run(step, **args | {"q": args["q"][:2], "out": out})
    np.testing.assert_array_equal(out, args["out"][:2])
