import pytest

import fastmf
from fastmf.serving.access import Access
from tests.samples import clicks

MODEL = fastmf.ImplicitALS(4, epochs=3).fit(clicks(60, 40))
TOKEN = "a-token-of-some-length"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "shop.example", "localhost.example"])
def test_any_address_but_loopback_needs_a_token(host):
    with pytest.raises(ValueError, match="needs a token"):
        Access(host)
    assert not Access(host, TOKEN).accepts_authorization("")


@pytest.mark.parametrize("token", ["", "short", "with a space in the middle"])
def test_a_weak_token_is_refused(token):
    with pytest.raises(ValueError, match="at least 16"):
        Access(token=token)


def test_on_loopback_the_host_header_is_checked(serve):
    ask = serve(MODEL)
    for host in ("localhost", "LOCALHOST:80", "127.0.0.1:8000", "[::1]:8000", "[::1]"):
        assert ask.send("/health", Host=host)[0] == 200
    for host in ("shop.example", "localhost.example", "127.0.0.1.example:80", "shop.example:localhost", ""):
        for path in ("/", "/recommend?user=1"):
            assert ask.send(path, Host=host)[0] == 403
    ask.send("/recommend?user=1", Origin="http://shop.example")
    assert "access-control-allow-origin" not in ask.headers
    assert ask.headers["cache-control"] == "no-store"


def test_with_a_token_only_the_empty_page_is_open(serve):
    ask = serve(MODEL, Access("0.0.0.0", TOKEN))  # The rule of that address; the fixture binds 127.0.0.1.
    for path in ("/recommend?user=1", "/search", "/history?user=1", "/health", "/openapi.json"):
        for wrong in ("", TOKEN, "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer é"):
            assert ask.send(path, Authorization=wrong)[0] == 401
        assert ask.send(path, Authorization=f"Bearer {TOKEN}", Host="shop.example")[0] == 200
    assert ask.send("/")[0] == 200
