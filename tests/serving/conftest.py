"""Servers on 127.0.0.1, each on a free port and ended with its test."""

import http.client
import json
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import pytest

from fastmf.serving.access import Access
from fastmf.serving.served import Files, Watcher


@dataclass
class Client:
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/"

    def send(self, path, body=None, method=None, **headers):
        """The status, and the JSON or else the bytes."""
        if isinstance(body, dict):
            body = json.dumps(body)
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)) as connection:
            connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
            response = connection.getresponse()
            content, self.headers = response.read(), response.headers
        is_json = response.getheader("content-type") == "application/json"
        return response.status, json.loads(content) if is_json else content

    def __call__(self, path, body=None):
        status, answer = self.send(path, body)
        assert status == 200, answer
        return answer

    def items(self, path, body=None):
        return [entry["item"] for entry in self(path, body)["items"]]


@contextmanager
def running(files, access):
    from fastmf.serving.app import listen, server

    running_server = server(Watcher(files, say=lambda line: None), access)
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=running_server.run, args=([listener],))
        thread.start()
        try:
            yield Client(listener.getsockname()[1])
        finally:
            running_server.should_exit = True
            thread.join()


@pytest.fixture
def extra():
    for name in ("starlette", "uvicorn", "pydantic"):
        pytest.importorskip(name, reason=f"the extra 'serve' is not installed: there is no {name}")


@pytest.fixture
def serve(extra, tmp_path, monkeypatch):
    """Saves a model as m, in the working folder, and serves it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fastmf.serving.app.LOOK_SECONDS", 0.01)
    with ExitStack() as servers:

        def serve(model, access=None, **files):
            model.save("m")
            return servers.enter_context(running(Files("m", **files), access or Access()))

        yield serve


@pytest.fixture
def until():
    def until(condition):
        deadline = time.monotonic() + 20
        while not (result := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return result

    return until
