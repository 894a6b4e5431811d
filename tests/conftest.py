import signal
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

matplotlib.use("agg")
# A background job inherits a deaf ear for Ctrl-C, and would pass it on to the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Compilation makes first calls slow, so there is no deadline.
settings.register_profile("bayeszoo", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("bayeszoo")


def pytest_make_parametrize_id(val, argname):
    """Name a file's content by its place: workers must collect equal names, and gzip stamps the time into its bytes."""
    return argname if isinstance(val, bytes) or (isinstance(val, str) and "\n" in val) else None


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets with published answers, which lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data in ../shared/data is absent")
    return folder
