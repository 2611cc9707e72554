"""A score as a sum: first over the signals, then over the user's items within each signal."""

import numpy as np

from fastmf.backends.dense import Doubles
from fastmf.fitted.reranker.features import BEFORE, FACTORS, Description
from fastmf.fitted.reranker.network import Network
from fastmf.fitted.reranker.queries import Queries
from fastmf.fitted.reranker.signals import Signals
from fastmf.fitted.scorer import Explanation, Histories


def explanation(
    signals: Signals, network: Network, queries: Queries, description: Description, history: Histories
) -> Explanation:
    """`description` is of one user, with the item as the first candidate and an unknown item as the second.

    The contributions add up to the difference between those two scores.
    """
    item, features = int(description.reach.candidates[0, 0]), description.values
    by_feature = network.attributions(features[:, 0, 0], features[:, 0, 1])
    feature_signals = np.array(description.signals[: len(by_feature)])
    own = queries.profiles.items
    own_values = history.values[np.searchsorted(history.rows.indices, own)]

    items, values, contributions = [], [], []
    names: list[str] = []
    for signal in dict.fromkeys(feature_signals.tolist()):
        total = by_feature[feature_signals == signal].sum()
        if total == 0:
            continue
        support = _support(signal, item, signals, queries)
        if support.any():
            pairs = np.flatnonzero(support)
            items += own[pairs].tolist()
            values += own_values[pairs].tolist()
            contributions += (total * support[pairs] / support.sum()).tolist()
        else:
            items.append(-1)
            values.append(np.nan)
            contributions.append(total)
        names += [signal] * (len(items) - len(names))
    return Explanation(np.array(items, np.int32), np.array(values), np.array(contributions), names)


def _support(signal: str, item: int, signals: Signals, queries: Queries) -> Doubles:
    """How much each of the user's items speaks for `item` through this signal."""
    own = queries.profiles.items
    if signal == BEFORE:
        return (own == item).astype(np.float64)
    support = np.zeros(len(own))
    if signal == FACTORS:
        cosines = signals.item_directions[own] @ signals.item_directions[item]
        support += cosines.clip(0) ** 2 * queries.weights.sum(axis=0)
    for at, channel in enumerate(signals.channels):
        if channel.signal == signal:
            support += queries.weights[channel.memory] * signals.all_tables[at // 2].leading_to(item)[own]
    return support
