"""Requests for users' lists that arrive together are answered by one call.

None waits for company. But when the server falls behind, several arrive at each turn of its loop, and a
list then costs a third of what it costs alone: that is how it catches up.
"""

import asyncio

from fastmf.serving.answers import Listing
from fastmf.serving.questions import Recommend
from fastmf.serving.served import Served

Waiting = list[tuple[Recommend, asyncio.Future[Listing]]]


class Batcher:
    def __init__(self) -> None:
        self._waiting: dict[tuple[Served, str], Waiting] = {}

    def answer(self, question: Recommend, served: Served) -> asyncio.Future[Listing]:
        question.check_user(served)  # Here, so that one request's fault is not the others'.
        loop = asyncio.get_running_loop()
        # No one integer type holds both a negative id and one of 64 bits.
        key = served, question.model_dump_json(exclude={"user"}) + "-" * question.user.startswith("-")
        if key not in self._waiting:
            self._waiting[key] = []
            loop.call_soon(self._answer_all, key)
        future = loop.create_future()
        self._waiting[key].append((question, future))
        return future

    def _answer_all(self, key: tuple[Served, str]) -> None:
        waiting = [(question, future) for question, future in self._waiting.pop(key) if not future.done()]
        try:
            answers = Recommend.answers([question for question, _ in waiting], key[0])
        except Exception as error:  # Each request raises it as its own.
            for _, future in waiting:
                future.set_exception(error)
        else:
            for (_, future), answer in zip(waiting, answers, strict=True):
                future.set_result(answer)
