"""The torch tests run on the GPU where there is one, and otherwise in the emulator."""

import os
from collections.abc import Iterator
from typing import Any

import pytest

import attnjit

NO_GPU = "there is no GPU"


def fail_a_needless_skip(report: Any) -> Any:
    """What CI skips is not tested, so there only a GPU may be missing."""
    if os.environ.get("CI") and report.skipped and NO_GPU not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"CI may not skip this: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Any:
    return fail_a_needless_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Any:
    return fail_a_needless_skip((yield))


@pytest.fixture
def device() -> Iterator[str]:
    """Where torch tensors go."""
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    if torch.cuda.is_available():
        yield "cuda"
    else:
        with attnjit.emulated():
            yield "cpu"


@pytest.fixture
def site(device: str) -> str:
    """Where kernels go."""
    return "cuda" if device == "cuda" else "emulator"


@pytest.fixture
def gpu(device: str) -> None:
    if device != "cuda":
        pytest.skip(NO_GPU)
