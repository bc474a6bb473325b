import shutil
from contextlib import closing

import pytest

from farm.store.migrate import open_database
from tests.verdict.lab import Lab


@pytest.fixture(scope="session")
def empty_archive(tmp_path_factory):
    """Copying one is much quicker than running the migrations."""
    file = tmp_path_factory.mktemp("empty") / "farm.db"
    open_database(str(file), create=True).close()
    return file


@pytest.fixture
def lab(farm, empty_archive):
    """It shares its database with the `farm` fixture."""
    with closing(open_database(str(shutil.copy(empty_archive, farm.db)))) as database:
        yield Lab(database)
