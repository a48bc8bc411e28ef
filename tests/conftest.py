"""What CI skips is not tested, so there only a GPU may be missing."""

import os

import pytest


def fail_a_needless_skip(report):
    if os.environ.get("CI") and report.skipped and "there is no GPU" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"CI may not skip this: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_a_needless_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_a_needless_skip((yield))
