"""Kills at any moment lose nothing. long_faults.py has many more of them."""

import pytest

import faults


@pytest.mark.parametrize("strategy", faults.STRATEGIES)
def test_killed_runs_end_as_an_undisturbed_one(tmp_path, strategy):
    faults.check_kills(tmp_path, strategy, kills=3)
