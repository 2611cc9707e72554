import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import fastmf
from fastmf.data.read.reading import as_interactions, read_pairs

ROWS = {"user": ["bo", "ann", "bo"], "item": [7, 9, 9], "rating": [4, 3.5, 5], "sample_weight": [1, 2, 3]}
ENTRIES = [("ann", 9, 3.5, 2), ("bo", 7, 4, 1), ("bo", 9, 5, 3)]


@pytest.fixture
def folder(tmp_path):
    return fastmf.prepare(ROWS, tmp_path / "store").path


@pytest.fixture
def without_checksums(tmp_path):
    return shutil.copytree(Path(__file__).with_name("store-format-1"), tmp_path / "old")


def test_a_store_of_format_1_opens(entries, without_checksums):
    store = fastmf.read(without_checksums)
    assert entries(store.load()) == ENTRIES
    assert store.to_matrix("last", 1).by_item.values.tolist() == [4, 3.5, 5]
    assert (store.timeline(), store.layout.options.value) == (None, "rating")


def test_a_store_of_format_2_opens():
    store = fastmf.read(Path(__file__).with_name("store-format-2"))
    timeline, data = store.timeline(), store.load()
    assert (timeline.offsets.tolist(), timeline.items.tolist()) == ([0, 1, 4], [1, 0, 1, 0])
    assert timeline.times.tolist() == [20, 5, 10, 30]
    assert (data.values.tolist(), data.times.tolist()) == ([3.5, 4, 5], [20, 30, 10])
    assert (store.skipped, store.layout.options.time) == (1, "time")


def test_one_flipped_bit_in_any_file_is_an_error(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("store-format-2"), tmp_path / "store")
    for file in sorted(folder.iterdir()):
        content = file.read_bytes()
        for at in range(len(content)):
            flipped = bytearray(content)
            flipped[at] ^= 1 << at % 8
            file.write_bytes(flipped)
            with pytest.raises(ValueError, match=r"damaged|not a fastmf store|format version"):
                fastmf.read(folder).to_matrix("last", 1)
        file.write_bytes(content)


def test_a_store_serves_wherever_interactions_do(folder, entries):
    store = fastmf.read(str(folder))
    assert (len(store), store.shape, store.is_implicit) == (3, (2, 2), False)
    assert not store.to_matrix("last", 1).by_user.values.flags.writeable
    assert entries(as_interactions(store)) == entries(as_interactions([folder])) == ENTRIES
    assert read_pairs(folder)[1].to_pylist() == [9, 7, 9]


def test_a_rule_conflicts_only_if_it_would_have_mattered(folder):
    assert fastmf.read(folder, duplicates="mean").to_matrix("sum", 1).by_user.values.sum() == 12.5
    store = fastmf.prepare([(1, 1, 4), (1, 1, 5)], folder)
    with pytest.raises(ValueError, match="--duplicates sum"):
        store.to_matrix("sum", 1)
    with pytest.raises(ValueError, match="--duplicates mean"):
        fastmf.read(folder, duplicates="mean")
    assert fastmf.prepare([(1, 1, 4), (1, 1, 5)], folder, duplicates="max").to_matrix(
        "sum", 1
    ).by_user.values == [5]


@pytest.mark.parametrize(
    ("value", "implicit", "default", "message"),
    [(0, False, "sum", "--implicit"), (0, True, "last", "--ratings"), (-1, False, "sum", "negative")],
)
def test_zeros_and_negatives_never_change_their_meaning(value, implicit, default, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        fastmf.prepare([(1, 1, value), (1, 2, 1)], tmp_path, implicit=implicit).to_matrix(default, 1)


def test_a_store_remembers_whether_it_holds_counts(tmp_path):
    assert fastmf.prepare(ROWS, tmp_path, implicit=True).is_implicit
    assert not fastmf.prepare([(1, 2)], tmp_path, implicit=False).is_implicit


def test_any_missing_or_truncated_file_is_found_on_opening(folder):
    for file in sorted(folder.iterdir()):
        content = file.read_bytes()
        for damage in (file.unlink, lambda: file.write_bytes(content[:-8])):  # noqa: B023
            damage()
            with pytest.raises(ValueError, match=r"damaged|neither a store"):
                fastmf.read(folder)
        file.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("by_user.indices", np.int32([2, 0, 1])),
        ("by_item.indices", np.int32([-1, 0, 1])),
        ("by_user.indices", np.int32([1, 1, 1])),
        ("by_user.offsets", np.int64([0, 2**40, 3])),
        ("by_item.values", np.float32([1, np.nan, 1])),
        ("by_user.weights", np.float32([1, -1, 1])),
        ("item_ids.integers", np.int64([9, 7])),
    ],
)
def test_altered_arrays_never_reach_a_kernel(name, content, without_checksums):
    folder = without_checksums
    content.tofile(folder / name)
    for use in (lambda: fastmf.read(folder).to_matrix("last", 1), lambda: as_interactions(folder)):
        with pytest.raises(ValueError, match="damaged"):
            use()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "version 3"),
        ({"entries": 4}, "damaged"),
        ({"origin": "0"}, "damaged"),
        ({"format": 1}, "not a"),
    ],
)
@pytest.mark.parametrize("store", ["folder", "without_checksums"])
def test_an_altered_manifest_is_refused(change, message, store, request):
    folder = request.getfixturevalue(store)
    manifest = folder / "store.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        fastmf.read(folder)
