"""Which column is the user, the item, the value, the weight and the time."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any

ROLES = ("user", "item", "value", "weight", "time")

_USERS = "user customer member visitor account reviewer client listener reader viewer player student person"
_ITEMS = "item movie product book song track anime game film business article video recipe joke artist"
_COUNTS = (
    "count counts plays playcount listens listencount clicks clickcount click clicked views viewcount "
    "purchases purchased quantity qty visits interactions events frequency playtime watchtime confidence"
)
_TIMES = "timestamp time datetime date ts ratedat createdat eventtime unixtime unixreviewtime ratingdate"


def _id_names(nouns: str) -> list[str]:
    return [noun + end for noun in nouns.split() for end in ("id", "", "s", "idx", "index", "key", "name")]


# In order of preference, in lower case and without punctuation. A bare "weight" is the weight beside a value
# column; alone it is the value, as Last.fm's play counts are.
USUAL_NAMES = {
    "user": [*_id_names(_USERS), "uid", "sessionid"],
    "item": [*_id_names(_ITEMS), "iid", "asin", "isbn", "sku", "stockcode"],
    "value": [
        *["rating", "ratings", "stars", "userrating", "bookrating", "score", "overall", "value"],
        *_COUNTS.split(),
    ],
    "weight": ["sampleweight", "ratingweight"],
    "time": _TIMES.split(),
}
_KNOWN = {name for names in USUAL_NAMES.values() for name in names}
# Row numbers, as pandas and R write them, and also as databases do.
ROW_NUMBERS = re.compile(r"|index|rownames?|unnamed\d+|indexlevel\d+")
_ROW_LABELS = re.compile(ROW_NUMBERS.pattern + "|id|row|rowid")


def key_of(name: str) -> str:
    """In lower case and without punctuation."""
    return "".join(filter(str.isalnum, name.lower()))


def is_usual_name(name: str) -> bool:
    return key_of(name) in _KNOWN


def names_counts(value_column: str | None) -> bool:
    """Whether a value column of this name, or none at all, means implicit feedback."""
    if value_column is None:
        return True
    key = key_of(value_column)
    return re.sub("^(n|num|total)(?=.*s$)", "", key) in _COUNTS.split() or bool(
        re.search(r"(?i:[\W_]count)$|Count$", value_column)
    )


def position_of(column: Any, names: Sequence[str], role: str) -> int:
    """Of a column given by its name, in any letter case if that is clear, or by its position from 0."""
    if isinstance(column, bool) or not isinstance(column, str | Integral):
        raise TypeError(f"{role} must be a column's name or position, not {column!r}")
    name = str(column)
    found = [at for at, other in enumerate(names) if other == name] or [
        at for at, other in enumerate(names) if other.lower() == name.lower()
    ]
    if len(found) > 1:
        raise ValueError(f"{len(found)} columns are named {name!r}: give the {role} column by position")
    if not found and not (name.isdecimal() and int(name) < len(names)):
        raise ValueError(f"there is no {role} column {column!r}; the columns are {_listed(names)}")
    return found[0] if found else int(name)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")


def choose_columns(
    names: Sequence[str], given: dict[str, Any], has_header: bool
) -> tuple[dict[str, int], set[str]]:
    """Each role's position, and the roles that were only guessed from the order of the columns.

    `given` holds a name or position per role, None to find the column, or False (or "") for no such column.
    """
    wanted = [role for role in ROLES if role in ("user", "item") or not _declined(given.get(role))]
    chosen = {role: position_of(given[role], names, role) for role in wanted if given.get(role) is not None}
    if len(set(chosen.values())) < len(chosen):
        raise ValueError(f"one column cannot serve twice among {' and '.join(chosen)}")
    keys = [key_of(name) for name in names]
    free = {at: key for at, key in enumerate(keys) if at not in chosen.values()}
    for role in wanted:
        candidates = USUAL_NAMES[role] + ["weight", "weights"] * (role == "weight" and "value" in chosen)
        if role not in chosen and (usual := set(free.values()).intersection(candidates)):
            at, *others = (at for at, key in free.items() if key == min(usual, key=candidates.index))
            if others:
                raise ValueError(
                    f"several columns are named {names[at]!r}: give the {role} column by position"
                )
            chosen[role] = at

    # A column named for one role is never guessed to have another, and row numbers have none.
    spare = [at for at, key in free.items() if key not in _KNOWN]
    labels = [at for at in spare if _ROW_LABELS.fullmatch(keys[at]) and (at == 0 or keys[at] != "id")]
    if len(spare) - len(labels) >= len({"user", "item"} - chosen.keys()):
        if labels and keys[labels[0]] == "id" and not {"user", "item"} & chosen.keys():
            raise ValueError(
                f"is {names[0]!r} the user or a row number? Name the columns with user= and item="
            )
        spare = [at for at in spare if at not in labels]
    by_order = ("user", "item", "value", *(() if has_header else ("time",)))
    guessed = dict(zip((role for role in by_order if role not in chosen), spare, strict=False))
    guessed = {role: at for role, at in guessed.items() if role in wanted}
    chosen |= guessed
    for role in ("user", "item"):
        if role not in chosen:
            raise ValueError(f"found no {role} column among {_listed(names)}: name it with {role}=")
    return {role: chosen[role] for role in ROLES if role in chosen}, set(guessed)


def _declined(column: Any) -> bool:
    return column is False or (isinstance(column, str) and not column)
