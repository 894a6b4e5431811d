"""Discrete networks with named states.

BayesianNetwork:     x_v | parents ~ Categorical(table_v[parents]),   each row of a table ~ Dirichlet(a)
MarkovRandomField:   P(x) = prod_f factor_f[x_f] / Z
"""

from bayeszoo.estimators.network.bayesian import BayesianNetwork
from bayeszoo.estimators.network.markov import MarkovRandomField
from bayeszoo.io import network as files
from bayeszoo.io.atomic import PathLike

__all__ = ["BayesianNetwork", "MarkovRandomField", "read_network"]


def read_network(path: PathLike) -> BayesianNetwork | MarkovRandomField:
    """Read a BIF, XMLBIF or UAI file, gzipped or not. The result answers queries at once.

    Variables and states are text; in a UAI file they are "0", "1" and so on, and 0 matches "0".
    A file that cannot be read rightly raises an InputError with the line and the cause.
    """
    network = files.read(path)
    model: BayesianNetwork | MarkovRandomField
    if network.field.directed:
        network.field.values.flags.writeable = False
        tables = dict(zip(network.states, network.field.split(network.field.values), strict=True))
        network.field.values.flags.writeable = True
        model = BayesianNetwork(network.edges, tables, dict(network.states))
    else:
        model = MarkovRandomField(network.factors())
    model._adopt(network, read_only=True)
    return model
