"""The report as one HTML page that needs no other file and no network."""

import base64

import jinja2

from lightning_rl.experiments.report import statistics, text
from lightning_rl.experiments.report.escaping import printable
from lightning_rl.experiments.report.scores import Result


def make_page(results: list[Result], figures: list[dict[str, bytes]], notes: list[str], max_steps: int | None) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lightning_rl.experiments.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = printable
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    page = environment.get_template("page.html").render(
        results=results, figures=figures, notes=notes, max_steps=max_steps, text=text, statistics=statistics
    )
    return page.encode()
