import pytest

from farm.store.migrate import open_database
from tests.verdict.lab import Lab


@pytest.fixture
def empty(tmp_path):
    """Another archive, such as a CI run has."""
    return Lab(open_database(str(tmp_path / "empty.db"), create=True))
