"""`report.html`: one page that opens offline, runs no script and names no subject.

Each design's package exports `contents(result)`, which says in words and figures what the result holds.
"""

import re
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from riskset.designs.result import Result
from riskset.report.formats import printable, rows_of
from riskset.report.page.chapters import Manifest, chapters_of, contents_of
from riskset.report.page.charts import Chart
from riskset.report.page.diagrams import LETTER, LINE, WIDTH, Diagram
from riskset.report.page.tables import bounded
from riskset.report.page.words import signed

_CODE = re.compile(r"`` (.+?) ``|`([^`]+)`")


def page_files(result: Result, manifest: Manifest, passed: bool) -> dict[str, str]:
    """The page and its figures, by their paths in the output folder."""
    templates, contents = _templates(), contents_of(result)
    chapters = chapters_of(result, contents, manifest, passed)
    figures: dict[str, str] = {}
    for block in (block for chapter in chapters for block in chapter.blocks):
        if isinstance(block, Diagram):
            figures[block.name] = templates.get_template("diagram.svg").render(diagram=block)
        elif isinstance(block, Chart):
            # An audit has no charts, and is spared the second that this import takes.
            from riskset.report.page.draw import draw

            figures[block.name] = draw(block)
    page = templates.get_template("page.html").render(
        title=result.study.title or Path(result.study.document.file).stem,
        kind=f"{contents.design} \N{MIDDLE DOT} {'report' if result.built else 'audit'}",
        chapters=chapters,
        figures={name: Markup(svg) for name, svg in figures.items()},
    )
    return {f"figures/{name}.svg": svg for name, svg in figures.items()} | {"report.html": page}


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "marked": _marked,
        "signed": signed,
        "bounded": bounded,
        "rows": rows_of,
        "kind": lambda x: type(x).__name__,
    }
    templates.globals |= {"WIDTH": WIDTH, "LETTER": LETTER, "LINE": LINE}
    return templates


def _shown(value: object) -> object:
    """Whatever a template prints passes through here, and is then escaped."""
    return value if isinstance(value, Markup) else f"{value:.1f}" if isinstance(value, float) else printable(value)


def _marked(text: str) -> Markup:
    """Escaped, with what is in backticks set as code."""
    safe = str(escape(printable(text).replace("->", "\N{NO-BREAK SPACE}\N{RIGHTWARDS ARROW} ")))
    return Markup(_CODE.sub(lambda found: f"<code>{found[1] or found[2]}</code>", safe))
