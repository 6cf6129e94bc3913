"""The `riskset` command. The library is imported inside each command, so that `--help` answers at once."""

from collections.abc import Callable
from typing import Annotated

import typer

from riskset_cli import audit, fit, init

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
_COMMANDS: list[Callable[..., None]] = [
    init.init,
    audit.audit,
    fit.build,
    fit.fit,
    audit.trace,
    audit.explain,
    audit.inputs,
    audit.schema,
]
for command in _COMMANDS:
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"riskset {version('riskset')}")
        raise typer.Exit


@app.callback()
def riskset(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Audit time indices, build risk sets and fit longitudinal models from one study file.

    \b
    To try it:
      riskset init --example heart
      riskset fit heart.yaml --out results

    \b
    Exit codes:
      0  done; warnings are allowed
      1  the audit found an error
      2  the command line, the study file or a data file cannot be used
      3  a model could not be fitted, or the data cannot support the question
    """
