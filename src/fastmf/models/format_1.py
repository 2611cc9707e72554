"""Reading model files of format 1, which kept by name what format 2 keeps in typed fields.

The tensors stay as they are. Only the description is written anew, and is then checked like any other.
"""

from typing import Any

from fastmf.backends.base import ROLES
from fastmf.data.read.layout import ColumnLayout
from fastmf.fitted.records import encoded
from fastmf.fitted.tensor_file import Tensors


def _record(kind: str, **fields: object) -> dict[str, object]:
    return {"kind": kind, "fields": fields}


def upgraded(description: dict[str, Any], tensors: Tensors) -> object:
    """The description of a `FittedModel`."""
    learned, method = description["learned"], description["method"]

    def tensor(name: str) -> object:
        return {"tensor": name} if name in tensors else None

    def named(*names: str) -> dict[str, object]:
        return {name: learned[name] for name in names}

    def roster(role: str) -> object:
        ids = {name.rpartition(".")[2]: tensor(name) for name in tensors if name.startswith(f"{role}.ids.")}
        counts, known = tensor(f"{role}.counts"), tensor(f"{role}.known")
        return _record("Roster", ids=ids, counts=counts, known=known, encoder=encoder(role))

    def encoder(role: str) -> object:
        if f"{role}.features.codings" not in learned:
            return None
        groups = []
        for at, codings in enumerate(learned[f"{role}.features.codings"]):
            arrays = {name: tensor(f"learned.{role}.features.{at}.{name}") for name in ("mean", "projection")}
            groups.append(_record("Group", codings=[_record(kind, **its) for kind, its in codings], **arrays))
        return _record("FeatureEncoder", groups=groups)

    def side(role: str) -> object:
        arrays = {name: tensor(f"{role}.{name}") for name in ("biases", "counts", "known")}
        for name in ("baseline", "totals", "basis", "features"):
            stored = f"{role}.extras.{name}"
            if stored in tensors:
                arrays[name] = tensor(stored)
                if name in ("baseline", "totals"):  # They were columns.
                    tensors[stored] = tensors[stored].reshape(-1)
        kind = "BayesianSide" if method == "BayesianALS" else "Side"
        return _record(kind, vectors=tensor(f"{role}.factors"), **arrays)

    def prior(role: str) -> object:
        arrays = {name: tensor(f"learned.{role}.{name}") for name in ("slopes", "ridges", "basis_slopes")}
        stored = {"levels": "levels", "prior": "prior_variances", "posterior": "variances"}
        variances = {field: tensor(f"learned.{role}.{name}") for field, name in stored.items()}
        tensors[f"{role}.center"] = tensors[f"learned.{role}.cold_slopes"].reshape(-1)
        return _record(
            "Prior",
            variances=_record("Variances", **variances),
            center=tensor(f"{role}.center"),
            typical_count=learned[f"{role}.typical_count"],
            cold_basis_slopes=tensor(f"learned.{role}.features.cold.basis"),
            **arrays,
        )

    shared = {name: description[name] for name in ("mean", "biased", "average", "bounds")}
    shared["users"], shared["items"] = map(side, ROLES)
    shared["cold_slopes"] = [tensor(f"learned.{role}.features.cold.rows") for role in ROLES]
    if method == "BayesianALS":
        scorer = _record(
            "BayesianFactors",
            priors=[prior(role) for role in ROLES],
            units=_record("Units", mean=learned["training_mean"], scale=learned["scale"]),
            mean_weight=learned["unit"],
            inflation=learned["caution"],
            tried_rank=learned["tried"],
            **named("noise", "tried_entries", "pooling"),
            **shared,
        )
    elif method == "ImplicitALS":
        objective = _record("Objective", **named("confidence", "alpha", "regularization", "nonnegative"))
        scorer = _record("ImplicitFactors", objective=objective, **shared)
    else:
        parameters = named("regularization", "bias_regularization", "nonnegative")
        penalty = _record("Penalty", exponent=1.0 if method == "SGD" else 0.0, **parameters)
        scorer = _record("PenalizedFactors", penalty=penalty, scale=learned["scale"], **shared)

    seen = None
    if "seen.items" in tensors:
        seen = _record("Seen", offsets=tensor("seen.offsets"), items=tensor("seen.items"))
    layout = ColumnLayout.from_json(learned["columns"]) if "columns" in learned else None
    catalog = _record(
        "Catalog",
        users=roster("user"),
        items=roster("item"),
        bounds=description["bounds"],
        seen=seen,
        layout=encoded(layout, "", {}),
    )
    return _record("FittedModel", catalog=catalog, scorer=scorer, history=description["history"])
