import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from hypermargin.core import threads

pytest_plugins = [
    f"tests.fixtures.{name}" for name in ("cli", "gpu", "rasters", "scenes", "tables")
]

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    """The directory of real scenes, tables and format samples, which is outside the repository."""
    default = Path(__file__).parents[2] / "shared" / "data"
    directory = Path(os.environ.get("HYPERMARGIN_DATA", default))
    if not directory.is_dir():
        pytest.skip("the data directory does not exist; set HYPERMARGIN_DATA")
    return directory


@pytest.fixture
def ctrl_c():
    """Install the default SIGINT handler, since a background process ignores the signal."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.fixture
def two_threads():
    """Fix the thread count, since peak memory includes each thread's scratch buffers."""
    with threads.limit_threads(2):
        yield
