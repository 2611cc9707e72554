import json
import re
import signal
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import pytest
from click.testing import CliRunner

import fastmf
from fastmf.cli import main
from tests.samples import clicks


@pytest.fixture
def model_file(tmp_path, monkeypatch):
    monkeypatch.delenv("FASTMF_TOKEN", raising=False)
    fastmf.ImplicitALS(4, epochs=3).fit(clicks(60, 40)).save(tmp_path / "m")
    return str(tmp_path / "m")


@pytest.mark.skipif(sys.platform == "win32", reason="there is no Ctrl-C to send")
@pytest.mark.usefixtures("extra")
def test_the_command_serves_until_it_is_interrupted(model_file, tmp_path):
    (tmp_path / "token").write_text("a-token-of-some-length\n")
    options = ["--port", "0", "--token-file", tmp_path / "token"]
    command = [sys.executable, "-m", "fastmf", "serve", model_file, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)/", process.stderr.readline())[1])
            with closing(HTTPConnection("127.0.0.1", port, timeout=20)) as connection:
                headers = {"Authorization": "Bearer a-token-of-some-length"}
                connection.request("GET", "/recommend?user=3&n=2", headers=headers)
                assert len(json.load(connection.getresponse())["items"]) == 2
            process.send_signal(signal.SIGINT)
            assert (process.wait(20), process.stderr.read()) == (0, "")
        finally:
            process.kill()


def test_another_address_is_refused_before_anything_listens(model_file, monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda *args, **kwargs: pytest.fail("it went on to listen"))
    assert "needs a token" in CliRunner().invoke(main, ["serve", model_file, "--host", "0.0.0.0"]).stderr


def test_without_the_extra_the_message_says_what_to_install(model_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastmf.serving.app", None)
    assert "pyfastmf[serve]" in CliRunner().invoke(main, ["serve", model_file]).stderr
