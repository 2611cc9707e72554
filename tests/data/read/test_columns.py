from fastmf.data.read.columns import names_counts, names_ratings


def test_counts_are_told_by_their_name():
    assert all(map(names_counts, [None, "plays", "Play_Count", "n_clicks", "quantity", "count:float"]))
    assert not any(map(names_counts, ["rating", "value", "column2", "discount"]))


def test_ratings_are_told_by_their_name():
    assert all(map(names_ratings, ["my_score", "review/score", "starRating", "Book-Rating", "rating:float"]))
    assert not any(map(names_ratings, ["rating_count", "num_ratings", "rating_id", "operating", "started"]))
