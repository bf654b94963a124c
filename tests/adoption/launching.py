"""Runs commands as a user would, outside the checkout."""

import os
import subprocess

from program import MPI_ENVIRONMENT, ROOT, TIMEOUT, Run

EXAMPLE = ROOT / "examples" / "three_ways"


def run(*command, ranks=None, status=0, env=None, cwd=None):
    launcher = [ROOT / "scripts" / "mpirun-local", ranks, "--timeout", TIMEOUT] if ranks else []
    result = subprocess.run(
        list(map(str, [*launcher, *command])),
        env=os.environ | MPI_ENVIRONMENT | {key: str(value) for key, value in (env or {}).items()},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=2 * TIMEOUT,
        check=False,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def bits(folder):
    return Run(folder).digest
