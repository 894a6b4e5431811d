"""What is past a limit must be refused before it is allocated: under a memory cap, no MemoryError comes first."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on a process's data")

TOO_LARGE = {
    "Gaussian columns": "bz.Gaussian().fit(normal(3, 30_000))",
    "Gaussian groups": "bz.Gaussian().fit(normal(4000, 500), groups=np.arange(4000))",
    "groups x categories": "bz.DirichletMultinomial().fit(ids, groups=ids)",
    "design columns": "bz.LinearRegression().fit(normal(3, 30_000), [1, 2, 3])",
    "design levels": "bz.LinearRegression().fit(names, ids)",
    "logistic columns": "bz.LogisticRegression().fit(normal(4, 30_000), [0, 1, 0, 1])",
    "logistic classes": "bz.LogisticRegression().fit(normal(100_000, 9), ids % 5000)",
    "discriminant columns": "bz.GaussianDiscriminant().fit(normal(4, 30_000), [0, 1, 0, 1])",
    "classes": "bz.NaiveBayes().fit(names, ids)",
    "classes x levels": "bz.NaiveBayes().fit(names, ids % 9000)",
    "components": "bz.GaussianMixture(50_000).fit(normal(100_000, 2))",
    "mixture columns": "bz.GaussianMixture().fit(normal(10, 30_000))",
    "topics": "bz.LatentDirichletAllocation(10**8).fit(np.ones((9, 9)))",
    "topics x words": "bz.LatentDirichletAllocation(5000).fit(sparse.eye_array(10**6, format='csr'))",
    "tokens": "bz.LatentDirichletAllocation(2).fit(np.full((9, 9), 10**9))",
    "parents": "bz.BayesianNetwork([(k, 40) for k in range(40)]).fit(pd.DataFrame(np.eye(41, dtype=int)))",
    "clique": "bz.MarkovRandomField({pair: np.eye(2) + 1 for pair in combinations(range(40), 2)}).marginals()",
    "NUTS trace": "bz.GammaPoisson(method='nuts').fit(ids, groups=ids)",
    "Gibbs trace": "bz.GaussianMixture(draws=10**9).fit(normal(50, 2))",
    "exact draws": "bz.GammaPoisson().fit(ids, groups=ids).idata_",
    "predictive arrays": "bz.GammaPoisson().fit(ids).add_predictive()",
    "samples": "bz.GammaPoisson().fit([1]).sample(10**10)",
    "samples x rows": "bz.GammaPoisson().fit([1]).sample(10**5, exposure=ids + 1)",
    "regression samples": "bz.LinearRegression().fit(normal(9, 1), ids[:9]).sample(normal(10**5, 1), 10**5)",
    "classifier samples": "bz.NaiveBayes().fit(normal(9, 1), ids[:9] % 2).sample(10**10)",
    "mixture samples": "bz.GaussianMixture(method='analytic').fit(normal(50, 2)).sample(10**10)",
}
PROGRAM = """
import json, resource, sys, warnings
from itertools import combinations
import numpy as np, pandas as pd, pymc, bayeszoo as bz
from scipy import sparse

def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)

warnings.simplefilter("ignore")
ids = np.arange(100_000)
names = pd.DataFrame({"name": ids.astype(str).astype(object) + "x"})
# The libraries' own share grows with the number of cores, so the cap is 1.5 GB above it.
used = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmData"))
resource.setrlimit(resource.RLIMIT_DATA, (1024 * used + 1_500_000_000,) * 2)
outcomes = {}
for name, call in json.load(sys.stdin).items():
    try:
        outcomes[name] = f"accepted {type(eval(call))}"
    except bz.InputError:
        outcomes[name] = "InputError"
    except MemoryError as error:
        outcomes[name] = f"MemoryError: {error}"
print(json.dumps(outcomes))
"""


@pytest.mark.slow
def test_what_is_too_large_is_refused_before_allocating(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    calls = json.dumps(TOO_LARGE | {"the cap itself": "np.ones(250_000_000)"})
    outcomes = json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM], input=calls, text=True))
    assert outcomes.pop("the cap itself").startswith("MemoryError")
    assert {name: text for name, text in outcomes.items() if not text.startswith("InputError")} == {}
