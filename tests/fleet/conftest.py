import pytest


@pytest.fixture
def farm(farm, ray_env):
    """These tests are about Ray and processes, so each command is a real one, on the shared cluster."""
    farm.env |= ray_env
    return farm
