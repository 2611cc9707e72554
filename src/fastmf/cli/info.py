"""`fastmf info`."""

import click

import fastmf
from fastmf.cli.command import INPUT, Command


@click.command(cls=Command)
@click.argument("model_file", metavar="[MODEL|STORE]", required=False, type=INPUT)
def info(model_file: str | None) -> None:
    """Describe this installation, a model file or a store."""
    from fastmf._kernels import ISA, instruction_sets
    from fastmf._system.threads import thread_count
    from fastmf.data.store.store import is_store

    if model_file is None:
        facts = {
            "version": fastmf.__version__,
            "instruction set": f"{ISA} (this CPU runs {', '.join(instruction_sets())})",
            "threads": str(thread_count(None)),
        }
    elif is_store(model_file):
        facts = {"store": fastmf.read(model_file).summary()}
    else:
        from fastmf.models.facts import model_facts

        model = fastmf.load(model_file)
        facts = model_facts(model)
        recalled = model.layout and model.layout.options.given()
        if recalled:
            facts["columns"] = " ".join(f"--{name} {value!r}" for name, value in recalled.items())
    for name, value in facts.items():
        click.echo(f"{name}: {value}")
