import warnings

import pytest

import bayeszoo as bz
from tests.lda.corpora import planted


@pytest.fixture(autouse=True)
def _short_runs_may_warn():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bz.ConvergenceWarning)
        yield


@pytest.fixture(scope="session")
def truth():
    """Four well-separated topics: the counts, the topics and the mixes."""
    return planted(0)


@pytest.fixture(scope="session")
def report(truth):
    return bz.check(bz.LatentDirichletAllocation(4, random_state=0), truth[0])
