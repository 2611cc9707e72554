"""The benchmark's command."""

from itertools import product
from pathlib import Path

import click

from bench.datasets import SOURCES
from bench.harness import Case, show
from bench.suites import SUITES

PEERS = ("numpy", "cmfrec", "libmf", "surprise", "myfm", "implicit", "irspack", "faiss")
SUMMARIES = "\b\n" + "\n".join(f"{name:10} {function.__doc__}" for name, (function, *_) in SUITES.items())


@click.command(epilog=SUMMARIES, context_settings={"show_default": True})
@click.argument("suites", metavar="SUITE...", nargs=-1, required=True, type=click.Choice(SUITES))
@click.option("--data", multiple=True, type=click.Choice(SOURCES), help="Repeatable. [default: by suite]")
@click.option("--rank", "ranks", multiple=True, default=[32], help="Repeatable.")
@click.option(
    "--peer", "peers", multiple=True, default=PEERS, type=click.Choice([*PEERS, "none"]), help="Repeatable."
)
@click.option("--threads", default=2, type=click.IntRange(1))
@click.option("--epochs", default=5, type=click.IntRange(2), help="Where time per epoch is measured.")
@click.option("--libmf", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Its mf-train.")
@click.option("--search", is_flag=True, help="Tune again, and record the settings in bench/tuned.json.")
def main(suites, data, ranks, **settings):
    """Run fastmf and the peers that are installed, each in a fresh process, and print Markdown tables."""
    probe = Case("tiny", ranks[0], **settings)
    if absent := [peer for peer in probe.peers if peer != "none" and not probe.has(peer)]:
        click.echo(f"Not present, so left out: {', '.join(absent)}", err=True)
    for name in suites:
        suite, usual_data, ranked = SUITES[name]
        for dataset, rank in product(data or usual_data, ranks if ranked else ranks[:1]):
            case = Case(dataset, rank, **settings)
            for title, rows in suite(case):
                show(f"{name} ({case.key if ranked else dataset}, {case.threads} threads): {title}", rows)


if __name__ == "__main__":
    main()
