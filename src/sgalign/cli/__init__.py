"""The `sgalign` command. Each subcommand is a thin module that imports its work late."""

import io
import sys
from importlib import import_module

import click

from sgalign.cli.common import note
from sgalign.errors import SgalignError

COMMANDS = ("demo", "align", "mosaic", "locate", "changes", "inspect", "prepare", "eval", "score", "train", "report")
EXIT_NO_ALIGNMENT = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130


class _Commands(click.Group):
    """Finds `sgalign NAME` as `command` in the module `sgalign.cli.NAME`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"sgalign.cli.{cmd_name}").command if cmd_name in COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="sgalign")
def app() -> None:
    """Align 3D scene graphs, and benchmark the methods that do.

    \b
      sgalign demo
      sgalign align monday.ply friday.ply --report fit.html
      sgalign prepare 3RScan --out bench && sgalign eval bench --method geometric --out run

    Exit status: 0 done, 1 no trustworthy alignment, 2 bad input.
    """


def main(arguments: list[str] | None = None) -> None:
    """Run a command, showing any refusal as one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # labels come in any script, terminals in any encoding
    try:
        sys.exit(app.main(arguments, prog_name="sgalign", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        sys.exit(EXIT_BAD_INPUT)
    except click.Abort:
        sys.exit(EXIT_INTERRUPTED)
    except MemoryError:
        _refuse("out of memory; thin the maps, or use fewer workers")
    except click.ClickException as error:
        _refuse(error.format_message())
    except (SgalignError, OSError) as error:
        _refuse(str(error))


def _refuse(message: str) -> None:
    note(" ".join(message.splitlines()))
    sys.exit(EXIT_BAD_INPUT)
