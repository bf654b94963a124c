"""The Python package under mpirun."""

import sys
from pathlib import Path

from launching import bits, run


def test_steps_beside_mpi4py_give_the_jobs_bits(tmp_path, bits_of_the_job):
    run(sys.executable, Path(__file__).with_name("beside_mpi4py.py"), tmp_path, ranks=3)
    assert [bits(tmp_path / str(rank)) for rank in range(3)] == [bits_of_the_job] * 3


def test_an_exception_on_one_rank_ends_all_though_their_deadline_is_far():
    script = (
        "import lockstep; from mpi4py import MPI; comm = lockstep.world(timeout='1h');"
        "1 / (comm.rank - 1); comm.barrier()"
    )
    assert "ZeroDivisionError" in run(sys.executable, "-c", script, ranks=2, status=1).stderr
