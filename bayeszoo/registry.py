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
    #: A module that several concepts share, which serves wherever a concept has none of its own.
    family: str | None = None

    def load(self) -> Any:
        """The estimator class."""
        return getattr(import_module(f"bayeszoo.estimators.{self.module}"), self.estimator)

    def hook(self, layer: str, name: str) -> Any:
        """What the concept's own module, or else its family's, in a layer such as "cli" defines under a name."""
        for module in filter(None, (self.module, self.family)):
            if find_spec(path := f"bayeszoo.{layer}.{module}") and hasattr(import_module(path), name):
                return getattr(import_module(path), name)
        return None


_GIBBS_FIRST = ("gibbs", "nuts")

CONCEPTS = {
    concept.name: concept
    for concept in (
        Concept("beta-bernoulli", "beta_bernoulli", "BetaBernoulli", "a proportion", family="groups"),
        Concept("gamma-poisson", "gamma_poisson", "GammaPoisson", "a rate of events", family="groups"),
        Concept(
            "dirichlet-multinomial",
            "dirichlet_multinomial",
            "DirichletMultinomial",
            "shares of categories",
            family="groups",
        ),
        Concept("gaussian", "gaussian", "Gaussian", "means and covariances", family="groups"),
        Concept(
            "linear-regression", "linear_regression", "LinearRegression", "predict a number", family="design"
        ),
        Concept(
            "logistic-regression",
            "logistic_regression",
            "LogisticRegression",
            "predict a class",
            "corrected Laplace",
            family="design",
        ),
        Concept(
            "gaussian-discriminant",
            "gaussian_discriminant",
            "GaussianDiscriminant",
            "classes as Gaussians",
            family="supervised",
        ),
        Concept(
            "naive-bayes", "naive_bayes", "NaiveBayes", "classes from mixed columns", family="supervised"
        ),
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
