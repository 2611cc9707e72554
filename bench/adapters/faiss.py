"""faiss's exact inner-product index, which leaves no seen item out."""

import faiss
import numpy as np

from bench import scores
from bench.harness import measured


def recommend(case, folder, users, n):
    user_factors, item_factors = np.load(folder / "factors.npz").values()
    index = faiss.IndexFlatIP(case.rank)
    index.add(item_factors)
    index.search(user_factors[:32], n)
    with measured() as result:
        _, lists = index.search(user_factors[:users], n)
    return result | scores.agreement(lists, user_factors, item_factors, None, n)
