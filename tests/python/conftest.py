"""The torch tests run on the GPU where there is one, and otherwise in the emulator."""

from collections.abc import Iterator

import pytest

import attnjit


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
        pytest.skip("there is no GPU")
