import numpy as np
import pytest
from matplotlib.figure import Figure

import fastmf
from bench import datasets
from fastmf.evaluation import plots

TRAIN, TEST = fastmf.read(datasets.Ratings(*datasets.SOURCES["tiny"]())._asdict()).split()
TRAIN = TRAIN.take(TRAIN.user_codes >= 20)  # The first users are new.


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def model():
    return fastmf.ALS(rank=4, regularization=5, epochs=5).fit(TRAIN, validation=TEST)


def groups(ax, counts):
    """For each label such as 4–8: which of `counts` it covers, and its two bars' heights."""
    for label, *bars in zip(ax.get_xticklabels(), *ax.containers, strict=True):
        bounds = [int(bound) for bound in label.get_text().split("–")]
        yield (bounds[0] <= counts) & (counts <= bounds[-1]), [bar.get_height() for bar in bars]


def test_the_learning_curve_is_the_history(model, ax):
    plots.learning_curve(model, ax=ax)
    for axes, key in zip(ax.figure.axes, ("loss", "validation_rmse"), strict=True):
        assert list(axes.lines[0].get_ydata()) == [record[key] for record in model.history_]


def test_the_strengths_are_singular_values(model, ax):
    products = (model.user_factors_ @ model.item_factors_.T)[np.unique(TRAIN.user_codes)]
    heights = [bar.get_height() for bar in plots.dimension_strengths(model, ax=ax).patches]
    strengths = np.linalg.svd(products, compute_uv=False)
    assert heights == pytest.approx(strengths[:4] / products.size**0.5, abs=1e-5)


def test_each_bar_is_the_error_of_its_users(model, ax):
    counts = np.bincount(TRAIN.user_codes, minlength=TRAIN.shape[0])[TEST.user_codes]
    found = list(groups(plots.by_user_activity(model, TEST, ax=ax), counts))
    assert (sum(group for group, _ in found) == 1).all()
    assert (found[0][0] == (counts == 0)).all()
    for group, heights in found:
        assert heights == pytest.approx(
            list(fastmf.evaluate(model, TEST.take(group), metrics="rmse").values())
        )


def test_each_bar_of_an_implicit_model_is_the_recall_of_its_items(ax):
    model = fastmf.ImplicitALS(rank=4).fit(TRAIN)
    counts = np.bincount(TRAIN.item_codes)[TEST.item_codes]
    for group, heights in groups(plots.by_item_popularity(model, TEST, k=5, ax=ax), counts):
        wanted = fastmf.evaluate(model, TEST.take(group), metrics="recall@5")
        assert heights == pytest.approx(list(wanted.values()))
