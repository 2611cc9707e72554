import asyncio

import pytest

import fastmf
from fastmf.serving.served import Files, Served
from tests.samples import clicks


@pytest.mark.usefixtures("extra")
def test_requests_that_arrive_together_get_their_own_answers_and_faults(monkeypatch):
    from fastmf.serving.batching import Batcher
    from fastmf.serving.questions import Recommend

    served = Served.of(fastmf.Recommender(4).fit(clicks(60, 40)), Files("unused"))
    users = (3, 7, 3, 999, "ann", -1, 2**64 - 1)
    forms = ({}, {"n": 2}, {"allow": [3]}, {"unknown": "error"}, {"deny": ["x"]})
    questions = [Recommend(user=user, **form) for form in forms for user in users]
    batcher, sizes, answers = Batcher(), [], Recommend.answers

    def counting(some, served):
        sizes.append(len(some))
        return answers(some, served)

    monkeypatch.setattr(Recommend, "answers", staticmethod(counting))

    async def ask(question):
        try:
            return await batcher.answer(question, served)
        except (ValueError, LookupError) as error:
            return str(error)

    async def together():
        return await asyncio.gather(*map(ask, questions))

    assert asyncio.run(together()) == [asyncio.run(ask(question)) for question in questions]
    assert max(sizes) == 5
