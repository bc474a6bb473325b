from contextlib import closing

import pytest

from farm.store.migrate import open_database
from tests.support.webhook import Webhook


@pytest.fixture
def hook(monkeypatch):
    """A webhook that this process, and the commands that it starts, are set to tell."""
    with Webhook() as webhook:
        for name, value in webhook.env.items():
            monkeypatch.setenv(name, value)
        yield webhook


@pytest.fixture
def database(tmp_path):
    with closing(open_database(str(tmp_path / "farm.db"), create=True)) as opened:
        yield opened


@pytest.fixture(params=["sqlite", "postgresql"])
def any_database(request, tmp_path):
    server = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    with closing(
        open_database(server.new_database() if server else str(tmp_path / "farm.db"), create=True)
    ) as opened:
        yield opened
