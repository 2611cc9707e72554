import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import fastmf
from fastmf.fitted import tensor_file
from tests.samples import planted

DATA = planted(30, 20, 0.5)
DATA["user"] = np.char.add("ü0", DATA["user"].astype(str))
FIXTURES = Path(__file__).with_name("model-format-1")


@pytest.fixture
def path(tmp_path):
    fastmf.BayesianALS(5).fit(DATA).save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def answers(model):
    basket = model.recommend_for([1, 2], n=3).to_pydict()
    return (
        model.predict(DATA).tolist(),
        model.recommend().to_pydict(),
        model.similar_items().to_pydict(),
        basket,
    )


@pytest.mark.parametrize("mapped_bytes", [0, 1 << 28])
def test_saving_and_loading_change_nothing(method, tmp_path, monkeypatch, mapped_bytes):
    monkeypatch.setattr(tensor_file, "MAPPED_BYTES", mapped_bytes)
    model = method(np.int64(5)).fit(DATA)
    model.save(tmp_path / "m")
    for loaded in (fastmf.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert type(loaded) is method
        assert loaded.get_params() == model.get_params()
        assert loaded.history_ == model.history_
        assert answers(loaded) == answers(model)
    np.testing.assert_array_equal(load_file(tmp_path / "m")["user.factors"], model.user_factors_)


@pytest.mark.parametrize("name", ["ALS", "SGD", "BayesianALS", "ImplicitALS"])
def test_files_of_format_1_open_whole(name):
    model, expected = (
        fastmf.load(FIXTURES / f"{name}.safetensors"),
        json.loads((FIXTURES / "answers.json").read_text())[name],
    )
    np.testing.assert_allclose(model.predict(["u1", "u2", "new"], [3, 4, 5]), expected["predict"], atol=1e-5)
    assert model.recommend(["u1"], 3)["item"].to_pylist() == expected["recommend"]
    folded = model.fold_in({"user": ["new", "new"], "item": [1, 2], "value": [11, 13]})
    np.testing.assert_allclose(folded.predict(["new"], [5]), expected["folded"], atol=1e-3)


@pytest.mark.parametrize(
    "name", ["ALS", "SGD", "BayesianALS", "ImplicitALS", "ItemRegression", "Recommender"]
)
def test_files_of_format_2_open_whole(name):
    folder = FIXTURES.with_name("model-format-2")
    model = fastmf.load(folder / f"{name}.safetensors")
    expected = json.loads((folder / "answers.json").read_text())[name]
    found = {
        "predict": model.predict(expected["pairs"]),
        "recommend": model.recommend(["u2"], 3, exclude_seen=False)["score"],
        "basket": model.recommend_for([2, 4], n=3)["score"],
    }
    for call, scores in found.items():
        np.testing.assert_allclose(scores, expected[call], atol=1e-3, err_msg=call)


def test_a_file_cut_short_or_changed_anywhere_is_refused(path):
    good, rng = path.read_bytes(), np.random.default_rng(0)
    spoiled = [good[:length] for length in (0, 5, 100, len(good) // 2, len(good) - 1)]
    for place in rng.integers(len(good), size=200):
        spoiled.append(good[:place] + bytes([good[place] ^ 1 << rng.integers(8)]) + good[place + 1 :])
    for content in spoiled:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=path.name):
            fastmf.load(path)


def test_a_newer_or_foreign_file_is_named_as_such(path):
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    tensors = {name: tensor.copy() for name, tensor in load_file(path).items()}
    save_file(tensors, path, metadata | {"version": "3"})
    with pytest.raises(ValueError, match="newer fastmf"):
        fastmf.load(path)
    save_file(tensors, path)
    with pytest.raises(ValueError, match="not a fastmf model"):
        fastmf.load(path)


def test_no_shape_or_index_is_trusted_even_with_a_right_checksum(path):
    description, tensors, _ = tensor_file.read_tensors(path, "fastmf model")
    changes = [{name: tensor[:-1]} for name, tensor in tensors.items()]
    changes += [{name: tensor[:, :-1]} for name, tensor in tensors.items() if tensor.ndim == 2]
    changes += [{name: tensor * np.nan} for name, tensor in tensors.items() if tensor.dtype.kind == "f"]
    changes += [{"seen.items": tensors["seen.items"] + shift} for shift in (-1, 1)]
    changes += [{"seen.offsets": tensors["seen.offsets"][::-1]}]
    for change in changes:
        tensor_file.write_tensors(path, "fastmf model", description, tensors | change)
        with pytest.raises(ValueError, match="damaged"):
            fastmf.load(path)
    for change in ({"method": "os.system"}, {"parameters": {"x": 1}}, {"model": None}, {"model": {}}):
        tensor_file.write_tensors(path, "fastmf model", description | change, tensors)
        with pytest.raises(ValueError, match="damaged"):
            fastmf.load(path)


def test_a_failed_save_leaves_the_earlier_file(path, monkeypatch):
    before = path.read_bytes()

    def disk_full(tensors, draft, metadata):
        draft.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(tensor_file, "save_file", disk_full)
    with pytest.raises(OSError, match="No space"):
        fastmf.load(path).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def spoiled_numbers(node):
    """Spoils one number or flag at a time, in place, and puts it back."""
    for key, part in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(part, dict | list):
            yield from spoiled_numbers(part)
        elif isinstance(part, int | float):
            for node[key] in ("text", float("nan"), None):
                yield key
            node[key] = part


def test_every_learned_number_is_checked(method, tmp_path):
    method(3).fit(DATA).save(path := tmp_path / "m")
    description, tensors, _ = tensor_file.read_tensors(path, "fastmf model")
    for _ in spoiled_numbers(description["model"]["fields"]["scorer"]):
        tensor_file.write_tensors(path, "fastmf model", description, tensors)
        with pytest.raises(ValueError, match="damaged"):
            fastmf.load(path)


def test_a_file_cannot_name_a_class_that_its_field_does_not_declare(path):
    description, tensors, _ = tensor_file.read_tensors(path, "fastmf model")
    description["model"]["fields"]["scorer"] = description["model"]["fields"]["catalog"]
    tensor_file.write_tensors(path, "fastmf model", description, tensors)
    with pytest.raises(ValueError, match="damaged"):
        fastmf.load(path)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="reads the process's mappings from /proc")
@pytest.mark.parametrize("can_replace", [True, False])
def test_where_a_mapped_file_cannot_be_replaced_a_copy_is_mapped(tmp_path, monkeypatch, can_replace):
    monkeypatch.setattr(tensor_file, "MAPPED_BYTES", 0)
    monkeypatch.setattr(tensor_file, "CAN_REPLACE_MAPPED", can_replace)
    model = fastmf.ALS(2).fit(DATA)
    model.save(tmp_path / "m")
    loaded = fastmf.load(tmp_path / "m")
    assert (str(tmp_path / "m") in Path("/proc/self/maps").read_text()) == can_replace
    loaded.save(tmp_path / "m")
    assert answers(loaded) == answers(fastmf.load(tmp_path / "m")) == answers(model)
