"""What many tests share."""

import textwrap
from pathlib import Path

from typer.testing import CliRunner

from riskset_cli.main import app

ROOT = Path(__file__).parent.parent


def run(*arguments, columns=400):
    """The command line, in this process. A traceback fails the test."""
    return CliRunner().invoke(app, list(map(str, arguments)), env={"COLUMNS": str(columns)}, catch_exceptions=False)


def write_study(folder, text, name="study.yaml"):
    (folder / name).write_text(textwrap.dedent(text), encoding="utf-8")
    return folder / name


def row(result, analysis, quantity, **keys):
    """The one row of the estimates with these keys; those left out must be empty."""
    keys = {"term": None, "group": None, "time": None} | keys
    (found,) = (each for each in result.pick(analysis, quantity).to_dicts() if keys.items() <= each.items())
    return found


def used(monkeypatch, module, name):
    """The results of a function, as it is called."""
    function, results = getattr(module, name), []
    monkeypatch.setattr(module, name, lambda *given: results.append(function(*given)) or results[-1])
    return results
