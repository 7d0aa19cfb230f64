import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the repository."""
    folder = os.environ.get("COTERIE_DATA", "")
    if not (folder and Path(folder).is_dir()):
        pytest.skip("COTERIE_DATA does not name a folder")
    return Path(folder)


@pytest.fixture(scope="module")
def client():
    """A real cluster of two worker processes, on loopback."""
    distributed = pytest.importorskip("distributed")
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.Client(n_workers=2, **settings) as client:
        yield client
