"""Filling in an HTML page that needs no other file and no network. Such pages extend `layout.html`."""

import base64
from typing import Any

import jinja2

from lightning_rl.utils.messages import printable


def render(template: str, **values: Any) -> bytes:
    """`template` is a path below `experiments`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lightning_rl.experiments", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = printable
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template(template).render(**values).encode()
