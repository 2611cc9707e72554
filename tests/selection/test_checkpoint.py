import signal
import subprocess
import sys

import numpy as np
import pytest

import fastmf
from fastmf.fitted.tensor_file import read_tensors
from fastmf.selection.checkpoint import digest, leaves
from fastmf.selection.loop import Loop

METHODS = ("ALS", "SGD", "BayesianALS", "ImplicitALS")


def ratings(seed=0, rank=4, n_users=150, n_items=80, share=0.3):
    rng = np.random.default_rng(seed)
    user, item = np.nonzero(rng.random((n_users, n_items)) < share)
    scores = rng.normal(size=(n_users, rank)) @ rng.normal(size=(rank, n_items)) / rank**0.5
    value = 20 + scores[user, item] + rng.normal(0, 0.05, len(user))
    return {"user": user, "item": np.char.add("i", item.astype(str)), "rating": value}


class Crash(Exception):
    pass


def crash_in(epoch):
    def callback(record):
        if record["epoch"] == epoch:
            raise Crash

    return callback


def untimed(model):
    return [{name: x for name, x in record.items() if name != "seconds"} for record in model.history_]


def assert_same(model, expected):
    assert untimed(model) == untimed(expected)
    assert digest(model._fitted.scorer) == digest(expected._fitted.scorer)
    assert digest(model._fitted.catalog) == digest(expected._fitted.catalog)
    np.testing.assert_array_equal(model.user_factors_, expected.user_factors_)


def resumed_after_every_epoch(new_model, data, folder, **arguments):
    for epoch in range(2, 200):
        try:
            return new_model().fit(data, checkpoint=folder, callback=crash_in(epoch), **arguments)
        except Crash:
            pass


@pytest.mark.parametrize("method", METHODS)
def test_a_killed_process_resumes_to_the_same_bits(method, tmp_path):
    np.savez(tmp_path / "data.npz", **ratings())
    script = f"""
import os, signal, numpy, fastmf
kill = lambda record: record["epoch"] == 4 and os.kill(os.getpid(), signal.SIGKILL)
fastmf.{method}(rank=6, epochs=7).fit(dict(numpy.load("data.npz")), checkpoint="saved", callback=kill)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    kind, records = getattr(fastmf, method), []
    model = kind(rank=6, epochs=7, n_threads=3, verbose=False)
    model.fit(ratings(), checkpoint=tmp_path / "saved", callback=records.append)
    assert [record["epoch"] for record in records] == [4, 5, 6, 7]
    assert np.all(np.diff([record["seconds"] for record in model.history_]) > 0)
    assert_same(model, kind(rank=6, epochs=7).fit(ratings()))


@pytest.mark.parametrize("given", [(), ("validation",), ("init",)])
@pytest.mark.parametrize("method", METHODS)
def test_resuming_after_every_epoch_changes_nothing(method, given, tmp_path):
    kind, (train, test) = getattr(fastmf, method), fastmf.read(ratings()).split(0.2)
    arguments = {"validation": test, "init": kind(rank=4, epochs=2).fit(ratings(1, n_users=100))}
    arguments = {name: arguments[name] for name in given}
    parameters = {"rank": 6, "epochs": None if "validation" in given else 12}
    model = resumed_after_every_epoch(lambda: kind(**parameters), train, tmp_path, **arguments)
    assert_same(model, kind(**parameters).fit(train, **arguments))


@pytest.mark.parametrize(("true_rank", "grows"), [(2, False), (40, True)])
def test_bayesian_als_resumes_while_its_rank_changes(true_rank, grows, tmp_path):
    data = ratings(rank=true_rank, n_users=300, n_items=200, share=0.8)
    model = resumed_after_every_epoch(lambda: fastmf.BayesianALS(epochs=25), data, tmp_path)
    assert model.rank_ > 32 if grows else model.rank_ < 32
    assert_same(model, fastmf.BayesianALS(epochs=25).fit(data))


@pytest.mark.parametrize("method", METHODS)
def test_all_that_an_epoch_changes_is_listed_as_state(method, monkeypatch):
    def unlisted(thing):
        if isinstance(thing, list):
            return [unlisted(part) for part in thing if hasattr(part, "STATE")]
        if not hasattr(thing, "STATE"):
            return None
        arrays = {
            name: digest([x for _, x in leaves(value) if isinstance(x, np.ndarray | int | float | str)])
            for name, value in vars(thing).items()
            if name not in thing.STATE
        }
        return arrays, [unlisted(getattr(thing, name)) for name in thing.STATE]

    def checked_step(loop, training):
        before, loss = unlisted(training), step(loop, training)
        assert unlisted(training) == before
        return loss

    step = Loop._epoch
    monkeypatch.setattr(Loop, "_epoch", checked_step)
    assert len(getattr(fastmf, method)(rank=6, epochs=12).fit(ratings()).history_) == 12


def test_a_resumed_run_keeps_the_seed_that_the_first_drew(tmp_path):
    with pytest.raises(Crash):
        fastmf.SGD(epochs=6, random_state=None).fit(ratings(), checkpoint=tmp_path, callback=crash_in(3))
    seed = read_tensors(next(tmp_path.iterdir()), "fastmf checkpoint")[0]["seed"]
    model = fastmf.SGD(epochs=6, random_state=None).fit(ratings(), checkpoint=tmp_path)
    assert_same(model, fastmf.SGD(epochs=6, random_state=seed).fit(ratings()))


def test_a_finished_fit_is_given_again_without_a_search_or_an_epoch(tmp_path, monkeypatch):
    first = fastmf.ALS(rank=4).fit(ratings(), checkpoint=tmp_path)
    monkeypatch.delattr(Loop, "_epoch")
    again = fastmf.ALS(rank=4).fit(ratings(), checkpoint=tmp_path)
    assert_same(again, first)
    assert again.regularization == "auto"


def test_a_fit_that_a_callback_ended_goes_on_only_if_the_callback_lets_it(tmp_path):
    def fit(callback):
        return fastmf.ALS(rank=4, epochs=6).fit(ratings(), checkpoint=tmp_path, callback=callback)

    assert [len(fit(lambda record: record["epoch"] == 2).history_) for _ in range(2)] == [2, 2]
    assert_same(fit(None), fastmf.ALS(rank=4, epochs=6).fit(ratings()))


def test_init_is_the_same_when_read_from_its_file(tmp_path):
    start = fastmf.BayesianALS(epochs=3).fit(ratings(1))
    start.save(tmp_path / "start")
    first = fastmf.BayesianALS(epochs=3).fit(ratings(), init=start, checkpoint=tmp_path)
    again = fastmf.BayesianALS(epochs=3).fit(
        ratings(), init=fastmf.load(tmp_path / "start"), checkpoint=tmp_path
    )
    assert_same(again, first)


@pytest.mark.parametrize("method", ["BayesianALS", "ImplicitALS"])
def test_features_are_resumed_with_and_must_be_the_same(method, tmp_path):
    kind, items = getattr(fastmf, method), [f"i{code}" for code in range(90)]
    features = {"item": items, "year": np.arange(90.0), "genre": ["a", "b", "c"] * 30}
    model = resumed_after_every_epoch(lambda: kind(6, epochs=6), ratings(), tmp_path, item_features=features)
    assert_same(model, kind(6, epochs=6).fit(ratings(), item_features=features))
    with pytest.raises(ValueError, match="other features"):
        kind(6, epochs=6).fit(
            ratings(), item_features=features | {"genre": ["a", "b"] * 45}, checkpoint=tmp_path
        )


def test_a_store_resumes_what_began_in_memory(tmp_path):
    with pytest.raises(Crash):
        fastmf.ALS(epochs=5).fit(ratings(), checkpoint=tmp_path / "saved", callback=crash_in(3))
    store = fastmf.prepare(ratings(), tmp_path / "store")
    model = fastmf.ALS(epochs=5).fit(store, checkpoint=tmp_path / "saved", callback=crash_in(1))
    assert_same(model, fastmf.ALS(epochs=5).fit(ratings()))


def changed(name, change):
    return {"data": ratings() | {name: change(ratings().get(name))}}


@pytest.mark.parametrize(
    ("method", "parameters", "arguments", "cause"),
    [
        ("SGD", {}, {}, "method='ALS'"),
        ("ALS", {"rank": 5}, {}, r"rank=4 \(not 5\)"),
        ("ALS", {"random_state": None}, {}, "random_state=0"),
        ("ALS", {}, changed("rating", lambda values: np.r_[values[:-1], 20]), "other data"),
        ("ALS", {}, changed("user", lambda users: users + 1), "other data"),
        ("ALS", {}, changed("sample_weight", lambda _: ratings()["rating"]), "other data"),
        ("ALS", {}, {"validation": ratings(1)}, "other validation"),
        ("ALS", {}, {"init": None}, "other init"),
    ],
)
def test_a_checkpoint_of_another_fit_is_refused_and_kept(method, parameters, arguments, cause, tmp_path):
    usual = {"rank": 4, "epochs": 2, "regularization": 1.0}
    first = {"data": ratings(), "checkpoint": tmp_path, "init": fastmf.ALS(**usual).fit(ratings())}
    fastmf.ALS(**usual).fit(**first)
    (file,) = tmp_path.iterdir()
    before = file.read_bytes()
    with pytest.raises(ValueError, match=cause):
        getattr(fastmf, method)(**usual | parameters).fit(**first | arguments)
    assert file.read_bytes() == before


def test_only_its_own_files_are_touched(tmp_path):
    others = {"notes.txt", "model.safetensors", ".1a2b3c4d.partial.safetensors"}
    for name in {*others, ".1a2b3c4d.partial.fastmf-checkpoint"}:
        (tmp_path / name).write_text("mine")
    fastmf.BayesianALS(epochs=2).fit(ratings(), checkpoint=tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {*others, "progress.fastmf-checkpoint"}
    assert {(tmp_path / name).read_text() for name in others} == {"mine"}
    with pytest.raises(ValueError, match="is a file"):
        fastmf.BayesianALS().fit(ratings(), checkpoint=tmp_path / "notes.txt")


@pytest.mark.parametrize("damage", [lambda _: b"mine", lambda b: b[:-9], lambda b: b[:-9] + b"\x7f" * 9])
def test_a_damaged_or_foreign_file_is_refused_and_kept(damage, tmp_path):
    fastmf.BayesianALS(epochs=2).fit(ratings(), checkpoint=tmp_path)
    (file,) = tmp_path.iterdir()
    file.write_bytes(content := damage(file.read_bytes()))
    with pytest.raises(ValueError, match="damaged"):
        fastmf.BayesianALS(epochs=2).fit(ratings(), checkpoint=tmp_path)
    assert file.read_bytes() == content
