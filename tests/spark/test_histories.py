"""The models that score by what each user did."""

import pyarrow as pa
import pytest

import fastmf
from tests.logs import shop_log
from tests.spark.helpers import ordered

GIVEN = {"rank": 16, "epochs": 3, "alpha": 4.0, "regularization": 5.0, "confidence": "binary", "damping": 0.0}
MODELS = [fastmf.ItemRegression(), fastmf.Recommender(**GIVEN)]


@pytest.fixture(scope="module")
def split():
    log = pa.Table.from_pandas(shop_log(n_users=3000))
    return [part.to_arrow().drop_columns("value") for part in fastmf.read(log).split(0.2, by="time")]


def fitted(model, data):
    return type(model)(**model.get_params()).fit(data)


def ndcg(model, held, **options):
    return fastmf.evaluate(model, held, metrics="ndcg", baseline=False, **options)["ndcg@10"]


@pytest.mark.parametrize("method", MODELS, ids=lambda model: type(model).__name__)
def test_a_log_that_the_driver_can_hold_gives_one_machines_model(on_spark, split, method):
    train, held = split
    frame = on_spark(train)
    model = fitted(method, frame)
    assert ndcg(model, on_spark(held)) == pytest.approx(ndcg(fitted(method, train), held), rel=0.01)
    assert ordered(model.recommend(n=3, seen=frame)) == ordered(model.recommend(n=3))


@pytest.mark.parametrize("method", MODELS, ids=lambda model: type(model).__name__)
def test_a_larger_log_is_sampled_and_its_histories_stay_on_the_cluster(on_spark, split, method, monkeypatch):
    train, held = split
    monkeypatch.setattr(f"{type(method).__module__}.DRIVER_ENTRIES", len(train) * 2 // 3)
    frame = on_spark(train)
    model = fitted(method, frame)
    with pytest.raises(ValueError, match="seen="):
        model.recommend()
    assert ndcg(model, on_spark(held), seen=frame) > 0.9 * ndcg(fitted(method, train), held)
    for exclude_seen in (True, False):
        lists = (model.recommend(n=3, seen=seen, exclude_seen=exclude_seen) for seen in (frame, train))
        assert ordered(next(lists)) == ordered(next(lists))


def test_returns_in_the_histories_are_netted_on_the_executors(on_spark, split, tmp_path):
    train = split[0].append_column("quantity", [[1] * len(split[0])])
    fastmf.ItemRegression().fit(train).save(tmp_path / "model", seen=False)
    model = fastmf.load(tmp_path / "model")
    seen = pa.concat_tables([train, train[::5].set_column(3, "quantity", [[-1] * len(train[::5])])])
    assert ordered(model.recommend(n=3, seen=on_spark(seen))) == ordered(model.recommend(n=3, seen=seen))
