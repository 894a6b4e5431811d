"""The concepts of the zoo. The CLI, the demo, saved files and the shared tests all go by this table."""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any


@dataclass(frozen=True)
class Concept:
    """`module` is the concept's name in analytic/, models/ and estimators/. Nothing is imported until used."""

    name: str
    module: str
    estimator: str
    purpose: str
    reference: str = "exact"
    samplers: tuple[str, ...] = ("nuts",)

    def load(self) -> Any:
        """The estimator class."""
        return getattr(import_module(f"bayeszoo.estimators.{self.module}"), self.estimator)

    def hook(self, layer: str, name: str) -> Any:
        """What the concept's own module in "checking", "plots" or "cli" defines under a name, or None."""
        path = f"bayeszoo.{layer}.{self.module}"
        return getattr(import_module(path), name, None) if find_spec(path) else None


_GIBBS_FIRST = ("gibbs", "nuts")

CONCEPTS = {
    concept.name: concept
    for concept in (
        Concept("beta-bernoulli", "beta_bernoulli", "BetaBernoulli", "a proportion"),
        Concept("gamma-poisson", "gamma_poisson", "GammaPoisson", "a rate of events"),
        Concept(
            "dirichlet-multinomial", "dirichlet_multinomial", "DirichletMultinomial", "shares of categories"
        ),
        Concept("gaussian", "gaussian", "Gaussian", "means and covariances"),
        Concept("linear-regression", "linear_regression", "LinearRegression", "predict a number"),
        Concept(
            "logistic-regression",
            "logistic_regression",
            "LogisticRegression",
            "predict a class",
            "corrected Laplace",
        ),
        Concept(
            "gaussian-discriminant", "gaussian_discriminant", "GaussianDiscriminant", "classes as Gaussians"
        ),
        Concept("naive-bayes", "naive_bayes", "NaiveBayes", "classes from mixed columns"),
        Concept("gaussian-mixture", "mixture", "GaussianMixture", "clusters", "EM", _GIBBS_FIRST),
        Concept("lda", "lda", "LatentDirichletAllocation", "topics in text", "variational EM", _GIBBS_FIRST),
        Concept(
            "bayesian-network", "network", "BayesianNetwork", "causes and effects", "exact", ("nuts", "gibbs")
        ),
        Concept(
            "markov-random-field",
            "network",
            "MarkovRandomField",
            "undirected dependence",
            "exact",
            ("gibbs",),
        ),
    )
}


def concept_of(model: object) -> Concept:
    """The entry of an estimator, or of the class that it extends."""
    by_class = {concept.estimator: concept for concept in CONCEPTS.values()}
    for cls in type(model).__mro__:
        if cls.__module__.startswith("bayeszoo.") and cls.__name__ in by_class:
            return by_class[cls.__name__]
    raise TypeError(f"Expected a bayeszoo model such as bz.Gaussian(), but got {model!r}.")
