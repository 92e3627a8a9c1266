"""Fills a template and puts its styles and scripts inline, so that a page is one file that needs no network."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("sgalign.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def asset(name: str) -> str:
    return (files("sgalign.report") / "assets" / name).read_text(encoding="utf-8")


def render(template: str, scripts: Sequence[str], framed_scripts: Sequence[str] = (), **values: Any) -> str:
    """The page's text. Every value is escaped, and the browser is told to run `scripts` and nothing else.

    A page in a frame inherits that rule, so its scripts must be named too, as `framed_scripts`.
    """
    page = _TEMPLATES.get_template(template)
    hashes = map(_hash, [*scripts, *framed_scripts])
    text = page.render(style=asset("page.css"), scripts=scripts, script_hashes=hashes, **values)
    return text.encode(errors="replace").decode()  # a file's name need not be valid Unicode


def _hash(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
