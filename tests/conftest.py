from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("geo", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("geo")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real photos that may lie beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real photos in ../shared/data")
    return folder
