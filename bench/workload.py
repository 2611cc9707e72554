"""The same requests for every library, sized so that the slowest takes seconds."""

import numpy as np
import scipy.sparse as sp


class Workload:
    def __init__(self, case):
        self.seen = seen = case.ratings().clicks()
        rng, (n_users, n_items) = np.random.default_rng(0), seen.shape
        affordable = max(1, int(1e10 / (n_items * max(case.rank, 32))))
        self.users, self.items = np.arange(min(n_users, affordable)), np.arange(min(n_items, affordable))
        self.few_users, self.long_list = self.users[: 1 + len(self.users) // 10], min(1000, n_items // 2)
        self.pairs = [rng.integers(n, size=min(seen.nnz, 10**6)) for n in seen.shape]
        self.user = int(np.argsort(np.diff(seen.indptr))[n_users // 2])  # with a median number of entries
        self.row, self.rows = seen[self.user], seen[:1000]
        self.item = int(self.row.indices[0])
        held = np.repeat(self.users, 5), rng.integers(n_items, size=5 * len(self.users))
        self.test = sp.csr_matrix((np.ones(len(held[0]), bool), held), seen.shape).astype(np.float32)
