"""Generated logs of events, whose causes are known."""

import numpy as np
import pandas as pd


def shop_log(n_users=1200, n_items=600, per_user=14, chain=0.3, again=0.0, seed=0):
    """A user keeps to one of 12 groups of items. With the chance `chain` the next event is the last item + 1,
    and with the chance `again` it is the user's first item."""
    rng = np.random.default_rng(seed)
    size = n_items // 12
    places = (rng.random((n_users, per_user)) ** 2 * size).astype(int)
    items = rng.integers(12, size=(n_users, 1)) * size + places
    for step in range(1, per_user):
        draw = rng.random(n_users)
        items[:, step] = np.where(draw < chain, (items[:, step - 1] + 1) % n_items, items[:, step])
        items[:, step] = np.where(draw > 1 - again, items[:, 0], items[:, step])
    times = np.sort(rng.integers(10**6, size=items.shape), axis=1)
    users = np.repeat(np.arange(n_users), per_user)
    return pd.DataFrame({"user": 2 * users, "item": 2 * items.ravel(), "time": times.ravel()})
