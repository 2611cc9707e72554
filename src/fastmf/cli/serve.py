"""`fastmf serve`."""

import gc
import os
import sys
from contextlib import suppress
from pathlib import Path

import click

from fastmf.cli import names, options
from fastmf.cli.command import INPUT, Command, say


@click.command(cls=Command)
@options.model
@click.option("--port", type=click.IntRange(0, 65535), default=8000, metavar="N", help="[default: 8000]")
@click.option(
    "--host",
    default="127.0.0.1",
    metavar="ADDRESS",
    help="Any but loopback needs a token. [default: 127.0.0.1]",
)
@click.option(
    "--token-file",
    type=INPUT,
    metavar="FILE",
    help="The token that clients must send. [default: $FASTMF_TOKEN]",
)
@names.option
@options.rules
@options.groups
def serve(
    model_file: str,
    port: int,
    host: str,
    token_file: str | None,
    name_files: tuple[str, ...],
    allow: Path | None,
    deny: Path | None,
    groups: str | None,
    per_group: int | None,
) -> None:
    """Answer over HTTP, with an explorer at /.

    The model, the names and the rules are read again whenever their files change.
    """
    from fastmf._system.threads import blas_limit
    from fastmf.serving.access import Access
    from fastmf.serving.served import Files, Watcher

    token = (
        os.environ.get("FASTMF_TOKEN") if token_file is None else Path(token_file).read_text("utf-8").strip()
    )
    access = Access(host, token)
    try:
        from fastmf.serving.app import listen, server
    except ImportError as error:
        raise ImportError(f"serving needs {error.name}: pip install 'pyfastmf[serve]'") from error

    with blas_limit(1), listen(host, port) as listener, suppress(KeyboardInterrupt):
        watcher = Watcher(Files(model_file, name_files, allow, deny, groups, per_group), say)
        ready = server(watcher, access)
        # Neither the search for garbage nor a reload on its thread may hold a request up for long.
        gc.freeze()
        sys.setswitchinterval(0.0005)
        address = f"[{host}]" if ":" in host else host
        say(f"serving {model_file} at http://{address}:{listener.getsockname()[1]}/")
        ready.run([listener])
