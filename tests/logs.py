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


def write_shop_files():
    """Those of the shop guide, in the working folder."""
    log = shop_log(300, 120)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(log.time // 3000, "D")
    orders = {"invoice": log.index // 4, "customer": log.user, "sku": "S" + log.item.astype(str)}
    pd.DataFrame(orders | {"quantity": 1 + log.index % 3, "date": days}).to_csv("orders.csv", index=False)
    kinds = ["tea", "garden", "bath", "desk", "oven", "party", "wax", "bag", "clock", "toy", "card", "lamp"]
    products = pd.DataFrame({"sku": [f"S{2 * item}" for item in range(120)]})
    products["description"] = [f"Small {kinds[item // 10]} set, style {item % 10}" for item in range(120)]
    products["brand"] = [f"B{item % 8}" for item in range(120)]
    products.to_csv("products.csv", index=False)
    products.sku[products.index % 5 > 0].to_csv("in-stock.txt", index=False, header=False)
    pd.DataFrame({"customer": 10, "sku": products.sku[::3]}).to_csv("opt-outs.csv", index=False)
