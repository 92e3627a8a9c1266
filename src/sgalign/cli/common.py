"""What the commands share: options, loading, and printing that leaves users' text as text."""

from __future__ import annotations

import json
import math
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sgalign.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from sgalign.scene import Scene

Command = Callable[..., Any]

OUTPUT = click.Path(dir_okay=False, path_type=Path)
UNITS = click.Choice(["m", "cm", "mm", "ft", "us-ft", "in"])
AXES = {"x": (1.0, 0.0, 0.0), "y": (0.0, 1.0, 0.0), "z": (0.0, 0.0, 1.0)}
PAGE_SUFFIXES = (".html", ".htm")
COMPILATION_NOTICE = "compiling the aligner for this machine; this happens once and takes about ten seconds"
# Control codes, direction overrides, line breaks and the stand-ins for undecodable file names.
_UNPRINTABLE_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp"}

# Unset options leave Settings' own defaults, which `--help` cannot afford to import.
_SETTINGS_OPTIONS: dict[str, dict[str, Any]] = {
    "voxel_m": {"type": float, "help": "Working resolution for clouds, in metres.  [default: from the data]"},
    "centre_noise_m": {
        "type": float,
        "help": "How far an object's centre shifts between maps without points, in metres.  [default: from the data]",
    },
    "min_confidence": {"type": float, "help": "Withhold a pose less likely than this to be right."},
    "effort": {"type": float, "help": "Multiplies how long the search goes on while no pose is decisive."},
    "top_k": {"type": int, "help": "Matches per object that feed registration, for methods that only rank."},
    "synonyms": {"is_flag": True, "help": "Compare labels by meaning (needs the 'text' extra)."},
}
_LOAD_OPTIONS: dict[str, dict[str, Any]] = {
    "instance_field": {
        "multiple": True,
        "metavar": "NAME",
        "help": "The field or column that holds object ids, or 'none'. Repeat it where the files differ.",
    },
    "label_field": {"multiple": True, "metavar": "NAME", "help": "Likewise, the one that holds classes."},
    "units": {"type": UNITS, "help": "The units of the files' coordinates.  [default: as the file says, or m]"},
    "columns": {"metavar": "NAMES", "help": "Names for the columns of a table without a header, as id,score,x,y,z."},
    "format": {
        "metavar": "NAME",
        "help": "Read the files as this suffix (ply, csv and so on), or as a table of 'points' or of 'objects'.",
    },
}


def _gathered(options: dict[str, dict[str, Any]], name: str, build: Callable[..., Any]) -> Callable[[Command], Command]:
    """A decorator that adds `options` to a command, which receives `build(**those given)` as `name`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> Any:
            values = {key: arguments.pop(key) for key in options}
            given = {key: value for key, value in values.items() if value is not None and value != ()}
            return command(**arguments, **{name: build(**given)})

        for key, details in reversed(options.items()):
            click.option(f"--{key.replace('_', '-')}", key, **details)(run)
        return run

    return decorate


def _settings(**given: Any) -> Any:
    from sgalign.settings import Settings

    return Settings(**given)


settings_options = _gathered(_SETTINGS_OPTIONS, "settings", _settings)
"""The command receives `settings`, a Settings."""
load_options = _gathered(_LOAD_OPTIONS, "loading", dict)
"""The command receives `loading`, the keywords for `load` and `load_scenes`."""


def report_option(shows: str) -> Callable[[Command], Command]:
    """The command receives `report`. The suffix is required, or `--report *.ply` would write over the first map."""

    def checked(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
        if path is not None and path.suffix.lower() not in PAGE_SUFFIXES:
            raise InputError(f"{path}: --report writes a page; end the name with .html")
        return path

    text = f"Write a page that shows {shows} in 3D."
    return click.option("--report", type=OUTPUT, callback=checked, metavar="F.html", help=text)


def up_option(scenes: str) -> Callable[[Command], Command]:
    """The command receives `up`, a direction or None."""
    return click.option("--up", callback=_direction, metavar="AXIS", help=f"The vertical in {scenes}: z, -y or 0,0,1.")


def _direction(context: click.Context, option: click.Parameter, text: str | None) -> tuple[float, ...] | None:
    if text is None:
        return None
    if (axis := text.lower().lstrip("+-")) in AXES:
        return tuple(-value if text.startswith("-") else value for value in AXES[axis])
    try:
        vector = tuple(map(float, text.replace(",", " ").split()))
    except ValueError:
        vector = ()
    if len(vector) != 3 or not 0 < math.hypot(*vector) < math.inf:
        raise click.BadParameter(f"{text!r} is no direction; give an axis such as z or -y, or three numbers as 0,0,1")
    return vector


def load_scenes(
    paths: Iterable[str | Path],
    loading: dict[str, Any],
    outputs: Sequence[str | Path | None] = (),
    own_units: Sequence[str | None] = (),
) -> list[Scene]:
    """Read every path before any work starts, and refuse an output that would replace a file they came from.

    `own_units` are those of the first paths, where given. The readers' notes go to stderr.
    """
    from sgalign.io import read
    from sgalign.io.atomic import protect_inputs

    own = {position: {"units": units} for position, units in enumerate(own_units) if units}
    files = [(path, read(path, **loading | own.get(position, {}))) for position, path in enumerate(paths)]
    protect_inputs(outputs, [source for path, loaded in files for source in (path, *loaded.files)])
    paths_by_note: dict[str, list[str | Path]] = {}
    for path, loaded in files:
        for text in loaded.notes:
            paths_by_note.setdefault(text, []).append(path)
        if loaded.units != "m":
            paths_by_note.setdefault(f"converted from {loaded.units}; all results are in metres", []).append(path)
        if loaded.scene.dropped:
            note(f"{path}: dropped {counted(loaded.scene.dropped, 'row')} without finite coordinates")
    for text, (first, *others) in paths_by_note.items():
        note(f"{first} and {len(others)} more: {text}" if others else f"{first}: {text}")
    return [loaded.scene for _, loaded in files]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: object) -> str:
    """One line in which nothing can steer a terminal: such characters are shown as escapes."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _UNPRINTABLE_CATEGORIES else c for c in str(text))


def note(text: str) -> None:
    click.echo(f"sgalign: {printable(text)}", err=True)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, allow_nan=False))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Aligned columns that are never wrapped or shortened, since a shortened id is a wrong one."""
    from rich.cells import cell_len

    lines = [[printable(cell) for cell in row] for row in (headers, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    if title:
        click.secho(printable(title), bold=True)
    for number, line in enumerate(lines):
        cells = [cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        click.secho(f"  {'  '.join(cells)}".rstrip(), bold=number == 0 or None)


def print_pose(T: np.ndarray) -> None:
    """Far from the origin, a rounded rotation moves points by metres; such a pose is shown with more digits."""
    decimals = 6 + max(0, len(f"{abs(T[:3, 3]).max():.0f}") - 2)
    cells = [[f"{value:z.{decimals}f}" for value in row] for row in T.tolist()]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  " + "  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)))


@contextmanager
def announce_compilation() -> Iterator[None]:
    """Say so on stderr if numba starts to compile inside this block. Loading from its cache says nothing."""
    from numba.core import event

    class Announcer(event.Listener):
        announced = False

        def on_start(self, started: event.Event) -> None:
            if not self.announced and started.data["dispatcher"].py_func.__module__.startswith("sgalign."):
                self.announced = True
                note(COMPILATION_NOTICE)

        def on_end(self, ended: event.Event) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield
