import pytest

import fastmf
from fastmf._system.threads import thread_count
from fastmf.cli import main
from fastmf.data import parallel
from tests.samples import planted

RATINGS = planted(60, 60)
USES = {
    "fit": lambda model: model.fit(RATINGS, validation=RATINGS),
    "predict": lambda model: model.predict(RATINGS),
    "score": lambda model: model.score(RATINGS),
    "recommend": lambda model: model.recommend(seen=RATINGS),
    "evaluate": lambda model: fastmf.evaluate(model, RATINGS),
    "tune": lambda model: fastmf.tune(model, RATINGS, cv=2, rank=[1]),
    "fold_in": lambda model: model.fold_in(RATINGS),
}


@pytest.fixture
def readers(monkeypatch):
    """The thread counts that reading takes, on 8 CPUs."""
    counts = set()

    def noted(n_threads):
        counts.add(count := thread_count(n_threads))
        return count

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("fastmf._system.threads.usable_cpus", lambda: 8)
    monkeypatch.setattr("fastmf.data.read.sources.CHUNK_ROWS", 100)
    monkeypatch.setattr("fastmf.data.read.lines.BLOCK_BYTES", 1000)
    monkeypatch.setattr(parallel, "thread_count", noted)
    return counts


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("use", USES)
def test_a_model_reads_on_its_own_number_of_threads(use, n_threads, readers):
    USES[use](fastmf.ALS(2, regularization=1, epochs=1, n_threads=n_threads).fit(RATINGS))
    assert readers == {n_threads}
    assert thread_count(None) == 8


def test_a_command_reads_on_the_threads_asked_for(readers, tmp_path):
    (path := tmp_path / "r.csv").write_text("".join(f"{n // 30},{n % 30},{n % 7}\n" for n in range(900)))
    main.main(["train", str(path), "-o", str(tmp_path / "m"), "--threads", "1"], standalone_mode=False)
    assert readers == {1}
    assert thread_count(None) == 8
