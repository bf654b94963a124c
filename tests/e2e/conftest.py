import os

import pytest

# The references are small, and Debian's OpenBLAS objects to being called from OpenMP's threads.
os.environ["OMP_NUM_THREADS"] = "1"
pytest.register_assert_rewrite("faults", "program", "reference", "traces")

CTEST_SKIPPED = 77


def pytest_sessionfinish(session):
    """CTest shows nothing of a file that passes, so a file with a skip must not pass."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.exitstatus == pytest.ExitCode.OK and reporter.stats.get("skipped"):
        session.exitstatus = CTEST_SKIPPED
