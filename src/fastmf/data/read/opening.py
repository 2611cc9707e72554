"""From what a user gives to tables with their columns chosen."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fastmf.data.read.cells import NUMBER
from fastmf.data.read.dialect import Row, heads_entries, heads_wide_table
from fastmf.data.read.entries import Entries
from fastmf.data.read.files import open_file, paths_in
from fastmf.data.read.layout import ColumnLayout, ReadOptions
from fastmf.data.read.roles import WideTableError
from fastmf.data.read.sources import Columns, Source
from fastmf.data.read.sparse_matrices import is_sparse
from fastmf.data.read.wide import WideTable, with_index

if TYPE_CHECKING:
    from scipy.sparse import sparray


def open_entries(
    source: object, typed: ReadOptions, like: ColumnLayout, kinds: dict[str, str]
) -> "list[Entries] | sparray":
    """Tables, or one sparse matrix. What is not `typed` is taken from `like`, where a table allows it."""
    if is_sparse(source):
        return source
    options = like.recalled(typed)
    paths = paths_in(source)
    tables = [open_file(path, partial(_is_header, options), options) for path in paths]
    if any(map(is_sparse, tables)):
        if len(tables) > 1:
            raise ValueError("a sparse matrix cannot be read together with other files")
        return tables[0]
    if not paths:
        tables = [Columns(with_index(source, options) if options.wide else source)]
    is_array = not paths and isinstance(source, np.ndarray | list | tuple)
    try:
        return [choose_columns(table, typed, like, kinds, is_array) for table in tables]
    except WideTableError:
        if not like.options.wide or typed.wide is not None or typed.declines("value"):
            raise
        return open_entries(source, replace(typed, wide=True), like, kinds)


def choose_columns(
    table: Source, typed: ReadOptions, like: ColumnLayout, kinds: dict[str, str], is_array: bool = False
) -> Entries:
    """An array's columns have the documented order, whatever order the training data had."""
    try:
        options = like.options_for(table, typed)
        if options.wide:
            melted = ReadOptions(0, 1, 2, duplicates=options.duplicates, missing=options.missing)
            entries = Entries(WideTable(table, options), melted, kinds)
            entries.layout = ColumnLayout.of(table, options, {})
            return entries
        entries = Entries(table, options, kinds)
        if not is_array:
            like.refuse_doubtful_guess(table, entries.roles.guessed)
    except ValueError as error:
        if table.label not in str(error):
            error.args = (f"{table.label}: {error}",)
        raise
    return entries


def _is_header(options: ReadOptions, first: Row, rest: list[Row]) -> bool:
    given = [
        name for name in options.columns.values() if isinstance(name, str) and not NUMBER.fullmatch(name)
    ]
    if {name.lower() for name in given} & {cell.lower() for cell in first}:
        return True
    return heads_entries(first, rest) or (bool(options.wide) and heads_wide_table(first, rest))
