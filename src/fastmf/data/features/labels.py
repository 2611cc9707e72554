"""One piece of text for each user or item: its name, or its group."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastmf.data.arrays import is_text, nulls, plain, to_arrow, to_numpy
from fastmf.data.features.id_tables import faults_of, is_file, open_id_file, read_id_table
from fastmf.data.ids.arrays import IdArray, normalized
from fastmf.data.ids.index import Ids
from fastmf.data.read.columns import USUAL_NAMES, key_of, words_of

if TYPE_CHECKING:
    import pyarrow as pa

# Of several columns, the first whose name has the earliest of these words holds the names.
NAME_WORDS = ("title", "name", "description", "label")


@dataclass(frozen=True, eq=False)
class Names:
    """The name of each of `ids`, or null."""

    role: str
    ids: Ids
    texts: "pa.Array"

    @classmethod
    def read(cls, source: object, role: str, known: Ids) -> "Names":
        """From a table of ids and names, or {id: name}. Of several names for one id the first counts."""
        import pyarrow as pa

        with faults_of("names", source):
            ids, table = _id_rows(source, role, known)
            codes, texts = _labelled(ids, _name_column(table), role, known)
        distinct, first_rows = np.unique(codes, return_index=True)
        rows = np.full(len(known), -1)
        rows[distinct] = first_rows
        return cls(role, known, texts.take(pa.array(rows, mask=rows < 0)))

    def of(self, ids: "pa.Array") -> "pa.Array":
        """Null for an id that is null or unknown."""
        import pyarrow as pa

        codes = np.full(len(ids), -1)
        codes[~nulls(ids)] = self.ids.locate(ids.drop_null(), self.role)
        return self.texts.take(pa.array(codes, mask=codes < 0))


def read_names(sources: Iterable[object], users: Ids, items: Ids) -> dict[str, Names]:
    """By role. A table is about the items, unless it is a file whose header names users and no items."""
    by_role: dict[str, Names] = {}
    for source in sources:
        header = open_id_file(source, "item", items).names if is_file(source) else []
        keys = set(map(key_of, header))
        role, known = "item", items
        if keys.isdisjoint(USUAL_NAMES["item"]) and not keys.isdisjoint(USUAL_NAMES["user"]):
            role, known = "user", users
        if role in by_role:
            raise ValueError(f"two files name the {role}s: one for users needs a header such as user,name")
        by_role[role] = Names.read(source, role, known)
    return by_role


def read_groups(source: object, items: Ids) -> NDArray[np.int32]:
    """The number of each item's group, or -1. From a table of item and group, or {item: group}."""
    with faults_of("groups", source):
        ids, table = _id_rows(source, "item", items)
        if table.num_columns > 1 and "group" not in table.column_names:
            raise ValueError(f"of the columns {', '.join(table.column_names)}, name one 'group'")
        column = table.column("group" if table.num_columns > 1 else 0)
        codes, texts = _labelled(ids, column, "item", items)
        numbers = to_numpy(texts.dictionary_encode().indices)
        groups = np.full(len(items), -1, np.int32)
        groups[codes] = numbers
        in_two = codes[groups[codes] != numbers]
        if len(in_two):
            raise ValueError(f"the item {items.take(in_two[:1])[0].as_py()!r} is in more than one group")
    return groups


def _id_rows(source: object, role: str, known: Ids) -> tuple[IdArray, "pa.Table"]:
    import pyarrow as pa

    is_by_id = isinstance(source, Mapping) and np.ndim(next(iter(source.values()), "")) == 0
    if isinstance(source, Mapping) and is_by_id:
        labels = pa.array(list(source.values()), from_pandas=True)
        return normalized(list(source), role), pa.table({"label": labels})
    ids, _, table = read_id_table(source, role, known, stays_text=lambda name: True)
    if table.num_columns == 0:
        raise ValueError("there is no column beside the ids")
    return ids, table


def _name_column(table: "pa.Table") -> "pa.ChunkedArray":
    for word in NAME_WORDS:
        for at, name in enumerate(table.column_names):
            if re.search(rf"{word}s?\b", words_of(name)):
                return table.column(at)
    texts = [column for column in table.columns if is_text(column)]
    return [*texts, table.column(0)][0]


def _labelled(
    ids: IdArray, column: "pa.ChunkedArray", role: str, known: Ids
) -> tuple[NDArray[np.int32], "pa.Array"]:
    """The codes and the labels of the rows that have a label and a `known` id."""
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        texts = pc.utf8_trim_whitespace(plain(column).cast(pa.large_string()))
    except pa.ArrowException:
        raise TypeError(f"each {role} needs one text or number, not {column.type}") from None
    codes = known.locate(ids, role)
    usable = (codes >= 0) & ~nulls(texts) & (to_numpy(pc.binary_length(texts)) > 0)
    if not usable.any():
        raise ValueError(f"it has none for any {role} that the model knows")
    return codes[usable], texts.filter(to_arrow(usable))
