"""faiss's exact inner-product index, which leaves no seen item out."""

import faiss
import numpy as np

from bench import scores
from bench.harness import best_seconds, measured
from bench.workload import Workload


def recommend(case, folder, users, n):
    user_factors, item_factors = np.load(folder / "factors.npz").values()
    index = faiss.IndexFlatIP(case.rank)
    index.add(item_factors)
    index.search(user_factors[:32], n)
    with measured() as result:
        _, lists = index.search(user_factors[:users], n)
    return result | scores.agreement(lists, user_factors, item_factors, None, n)


def uses(case, folder):
    (users, items), work = np.load(folder / "factors.npz").values(), Workload(case)
    directions = items / np.linalg.norm(items, axis=1, keepdims=True).clip(1e-30)
    products, cosines = faiss.IndexFlatIP(case.rank), faiss.IndexFlatIP(case.rank)
    products.add(items)
    cosines.add(directions)
    jobs = {
        "top 10": (products.search, users[work.users], 10),
        "top 1,000": (products.search, users[work.few_users], work.long_list),
        "neighbours": (cosines.search, directions[work.items], 11),
    }
    return {name: best_seconds(*job) for name, job in jobs.items()}
