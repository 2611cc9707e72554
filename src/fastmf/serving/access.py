"""Who may ask. A model tells who saw what, so it is open only to this machine or to a token."""

import hmac
import ipaddress
import re
from dataclasses import dataclass

MIN_TOKEN = 16


def is_loopback(host: str) -> bool:
    """No name is looked up, since a name can be made to point anywhere."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True, repr=False)
class Access:
    host: str = "127.0.0.1"  # the address to listen on
    token: str | None = None

    def __post_init__(self) -> None:
        if self.token is None and not is_loopback(self.host):
            raise ValueError(
                f"a model is personal data, so listening on {self.host!r} needs a token: "
                "give --token-file, or set FASTMF_TOKEN"
            )
        if self.token is not None and not re.fullmatch(f"[!-~]{{{MIN_TOKEN},}}", self.token):
            raise ValueError(f"the token must have at least {MIN_TOKEN} ASCII characters, and no spaces")

    def accepts_host(self, header: str) -> bool:
        """A web page can reach loopback under its own site's name, which the Host header then shows."""
        if not is_loopback(self.host):
            return True
        name = re.sub(r":\d+$", "", header)
        return is_loopback(name.removeprefix("[").removesuffix("]"))

    def accepts_authorization(self, header: str) -> bool:
        if self.token is None:
            return True
        scheme, _, given = header.partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self.token.encode())
