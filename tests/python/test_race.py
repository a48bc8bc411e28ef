"""All of the race scripts but their clocks and the other libraries."""

import contextlib
import dataclasses
import importlib
from pathlib import Path

import pytest

import attnjit


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "tools/bench")
    return importlib.import_module


@pytest.fixture
def race(device, script):
    return script("race")


def assert_passes_only_if_right(race, inputs, out, wrong=1.05):
    for factor in (1, wrong, float("nan")):
        row = race.Row("row", 1, 1, True, {"attnjit": 1})
        race.check(row, "attnjit", inputs, factor * out)
        assert bool(row.microseconds) == (factor == 1) != bool(row.faults), row


def needing_fp8(race, needed):
    refused = needed and race.torch.__version__ < "2.10"
    return pytest.raises(attnjit.ArgumentError, match="fp8 needs torch") if refused else contextlib.nullcontext()


@pytest.mark.parametrize("name", ["documents", "documents-mod", "blocks", "window", "padded", "bias"])
def test_each_mask_is_stated_alike_for_all(race, device, name):
    (listed,) = race.list_workloads("attnjit", f"^mask-{name}$")
    assert len(listed.parts) == {"documents": 12, "documents-mod": 12, "padded": 8}.get(name, 0)
    select = listed.spec["select"] and listed.spec["select"] | {"count": 6}
    spec = listed.spec | {"heads": 1, "kv_heads": 1, "head_dim": 16, "v_head_dim": 16, "select": select}
    requests = [[768, 768]] * (2 if name == "padded" else 1)
    inputs = race.Inputs(race.Workload(listed.name, "attention", spec, requests, [300, 468]), device)
    assert_passes_only_if_right(race, inputs, race.race_peers.ours(inputs)())


@pytest.mark.parametrize("original", ["flash3", "sdpa", "flex"])
def test_the_stand_ins_get_the_workload(race, script, device, original):
    spec = attnjit.Spec(heads=4, kv_heads=2, head_dim=64, page_size=16)
    inputs = race.Inputs(race.Workload("small", "attention", spec.to_dict(), [[20, 20]] * 2), device)
    assert_passes_only_if_right(race, inputs, script("race_compat").CONTESTS[original]["attnjit"](inputs)())


def test_the_check_knows_the_variants(race, device):
    options = {"mask": {"window": 9}, "softcap": 3, "sinks": True, "position_encoding": "alibi"}
    spec = attnjit.Spec(heads=4, kv_heads=2, head_dim=64, page_size=16, **options)
    inputs = race.Inputs(race.Workload("small", "attention", spec.to_dict(), [[20, 20], [1, 37]]), device)
    assert_passes_only_if_right(race, inputs, race.race_peers.ours(inputs)())
    assert inputs.flops() == 4 * 4 * 64 * (45 + 11 * 9 + 9)
    assert inputs.needs == {"window", "softcap", "sinks", "alibi"}


@pytest.mark.parametrize(("name", "needs"), [("decode-fp8", {"fp8"}), ("mla-decode-fp8-16", {"fp8", "latent"})])
def test_fp8_is_checked_against_the_stored_values(race, device, name, needs):
    (listed,) = race.list_workloads("attnjit", f"^{name}$")
    inputs = race.Inputs(dataclasses.replace(listed, requests=[[1, 70]]), device)
    assert inputs.needs == needs
    assert (inputs.tolerance("attnjit") < inputs.tolerance("flash3/vllm")) == (name == "decode-fp8")
    with needing_fp8(race, True):
        wrong = 1.2 if "latent" in needs else 1.05  # FP8 queries may be off by 8%.
        assert_passes_only_if_right(race, inputs, race.race_peers.ours(inputs)(), wrong)


def test_shared_keys_are_stored_and_counted_once(race, device):
    spec = attnjit.Spec(heads=2, kv_heads=1, head_dim=64, page_size=16).to_dict()
    inputs = race.Inputs(race.Workload("shared", "attention", spec, [[1, 40]] * 3, shared_keys=32, deviation=8), device)
    assert [len(pages.unique()) for pages in inputs.page_table.T] == [1, 1, 3]
    assert inputs.bytes() == 2 * 128 * (3 * 2 + 32 + 3 * 8)
    assert 6 < inputs.q.std() < 10
    assert_passes_only_if_right(race, inputs, race.race_peers.ours(inputs)())


def test_a_choice_takes_every_build_on_its_workloads(race):
    available = dict.fromkeys(["attnjit", "flex", "flash3/a", "flash3/b", "flash3-contiguous/a"])
    assert list(race.chosen(available, ["flash3", "flex:^mask"], "mixed")) == ["flash3/a", "flash3/b"]
    assert list(race.chosen(available, ["flex:^mask"], "mask-bias")) == ["flex"]


def test_a_folder_without_libraries_is_refused(race, tmp_path):
    with pytest.raises(SystemExit, match="has none of"):
        race.race_libraries.load(tmp_path)


def test_a_saved_race_gives_tables_groups_and_a_chart(script, tmp_path):
    pytest.importorskip("matplotlib")
    report = script("race_report")
    times = {"attnjit": 200, "cudnn": 100, "flash3/a": 300, "flash3/b": 250}
    errors = dict.fromkeys(times, 0.01) | {"flash3/b": 0.02}
    rows = [
        report.Row(name, 10**11, 10**6, name == "paged", times, errors, {"flex": "?"}) for name in ("paged", "dense")
    ]
    report.Report("card", ["attnjit", "flash3", "flex"], rows).save(tmp_path)

    saved = report.read([tmp_path / "race.json"])
    assert "| paged | 200.0 | 250.0 | failed | 500 TFLOP/s | 1.25 | 0.50 |" in saved.markdown()
    assert "| paged | 1.000% | 2.000% | failed |" in saved.markdown()
    assert "same cache, over 2 workloads: geometric mean 0.791, minimum 0.500 (dense)" in saved.summary()
    assert "same cache, over 1 workloads: geometric mean 1.250" in report.read([tmp_path / "race.json"], "^p").summary()
    report.draw_chart(saved, tmp_path / "race.svg")
    assert all(label in (tmp_path / "race.svg").read_text() for label in ("1.25 (flash3)", "0.50 (cudnn)"))


@pytest.mark.parametrize("name", ["sparse-prefill-16", "sparse-decode-16", "index-decode"])
def test_the_sparse_race_states_its_work(race, script, device, name):
    sparse = script("race_sparse")
    (listed,) = race.listed("attnjit", f"^{name}$")
    spec = listed.spec | {"select": {"count": 64}}
    workload = sparse.Workload(name, listed.operation, spec, [[2, 128]] * 2)
    with needing_fp8(race, "decode" in name):
        if listed.operation == "select":
            selected = sparse.indexer_call(sparse.PagedBatch(workload, device))()
            assert (selected.diff() > 0).all() and selected.min() >= 0 and 64 <= selected.max() < 128
        else:
            inputs = sparse.LatentInputs(workload, device)
            assert_passes_only_if_right(race, inputs, sparse.ours(inputs)())
