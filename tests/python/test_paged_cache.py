import numpy as np
import pytest

import attnjit

SPEC = attnjit.Spec(heads=4, head_dim=8, page_size=4)


def make_cache(**options):
    return attnjit.PagedCache(SPEC, pages=6, requests=2, max_len=64, device="emulator", **options)


def test_accepted_tokens_move_together_and_a_fork_keeps_the_whole_draft():
    joint = np.zeros((6, 2, 4, 4, 8), np.float16)  # HND, with as many heads as a page has tokens
    with pytest.raises(attnjit.ArgumentError, match="token_dim"):
        make_cache(storage=[joint]).accept({})
    pages = make_cache(storage=[joint], token_dim=3)

    def rows(request):
        return [joint[pages.pages(request)[key // 4], :, :, key % 4] for key in range(pages.length(request))]

    pages.admit(1)
    pages.extend({1: 10})
    tokens = np.random.default_rng(0).normal(size=(10, 2, 4, 8)).astype(np.float16)
    for row, token in zip(rows(1), tokens, strict=True):
        row[:] = token
    pages.admit(2, prefix=(1, 10))

    pages.accept({1: (7, np.array([0, 2, 6]))})
    np.testing.assert_array_equal(rows(1), tokens[[0, 1, 2, 3, 5, 9]])
    np.testing.assert_array_equal(rows(2), tokens)
    pages.accept({1: (2, []), 2: (3, range(1, 3))})
    np.testing.assert_array_equal(rows(1), tokens[:4])
    np.testing.assert_array_equal(rows(2), tokens[[0, 1, 2, 3, 4, 5, 6, 8, 9]])


@pytest.mark.parametrize(
    ("draft", "error", "words"),
    [
        ((3, [2, 1]), attnjit.ArgumentError, "must rise"),
        ((3, [2**40]), attnjit.ArgumentError, "an accepted index"),
        ((3, [0.5]), TypeError, "an accepted index"),
        ((3, [False, True]), TypeError, "mask"),
        ((3, np.array([False, True])), TypeError, "mask"),
        ([0, 2], TypeError, r"\(tokens, accepted\)"),
        ([0, 1, 2], TypeError, r"\(tokens, accepted\)"),
    ],
)
def test_a_wrong_draft_is_named_and_changes_nothing(draft, error, words):
    pages = make_cache(storage=[np.zeros((6, 4, 8), np.float16)])
    pages.admit(1)
    pages.extend({1: 5})
    with pytest.raises(error, match=words):
        pages.accept({1: draft})
    assert pages.length(1) == 5


def test_a_kept_prefix_takes_no_request_slot():
    pages = make_cache()
    pages.admit(1)
    pages.extend({1: 9})
    pages.keep_prefix(100, prefix=(1, 8))
    pages.free(1)
    assert (pages.free_requests, pages.free_pages, pages.length(100)) == (2, 4, 8)
    pages.admit(2, prefix=(100, 8))
    pages.free(100)
    assert (pages.pages(2), 100 in pages) == ([0, 1], False)
    assert (pages.pages_needed({2: 17}), pages.fits({2: 17}), pages.fits({2: 16})) == (5, False, True)
