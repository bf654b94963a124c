import pytest

from launching import EXAMPLE
from program import train


@pytest.fixture(scope="session")
def bits_of_the_job(tmp_path_factory):
    """From the program, on one rank."""
    return train(EXAMPLE / "job.yaml", tmp_path_factory.mktemp("job")).digest
