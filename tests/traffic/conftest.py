import pytest

from tests.support.spelling_model import spelling_model


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return spelling_model(tmp_path_factory.mktemp("traffic") / "model")
