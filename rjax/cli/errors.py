"""Ending what the user can put right in one line. Anything else is a bug, with a traceback."""

import csv
import errno
import io
import shlex
from collections.abc import Mapping

import click

from rjax.core.errors import InputError

_LESS_MEMORY = {"resize": ..., "frame_step": ..., "columns": ..., "memory": ...}
_EXHAUSTED = ("RESOURCE_EXHAUSTED", "Out of memory")  # XLA has no class of its own for this


class Commands(click.Group):
    """A group that ends a user's mistake with one line."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            error.ctx = None  # leaves out the usage text
            raise
        except Exception as error:
            command = self.commands.get(ctx.invoked_subcommand or "", self)
            if (line := _explain(error, command)) is None:
                raise
            raise click.ClickException(" ".join(line.splitlines())) from None


def _explain(error: Exception, command: click.Command) -> str | None:
    if isinstance(error, InputError):
        return with_remedy(error.cause, error.options, command)
    if isinstance(error, OSError) and error.errno != errno.EPIPE:  # click ends that one quietly
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    exhausted = isinstance(error, RuntimeError) and any(word in str(error) for word in _EXHAUSTED)
    if exhausted or isinstance(error, MemoryError):
        remedies = {name: value for name, value in _LESS_MEMORY.items() if _option(command, name)}
        return with_remedy("out of memory; work on less data at once", remedies, command)
    return None


def with_remedy(cause: str, options: Mapping[str, object], command: click.Command) -> str:
    """The cause, and each option that would settle it as `command` spells it."""
    flags = [flag for name, value in options.items() if (flag := _flag(command, name, value))]
    return f"{cause}: pass {' or '.join(flags)}" if flags else cause


def _option(command: click.Command, name: str) -> click.Option | None:
    options = (parameter for parameter in command.params if isinstance(parameter, click.Option))
    return next((option for option in options if option.name == name), None)


def _flag(command: click.Command, name: str, value: object) -> str | None:
    """How to pass `name=value`, with `...` for any value. None if the command cannot."""
    option = _option(command, name)
    if option is None:
        return None
    if option.is_flag:
        return next(iter(option.opts if value else option.secondary_opts), None)
    if value is ...:
        return f"{option.opts[0]} {option.make_metavar(click.get_current_context())}"
    return f"{option.opts[0]} {_typed(value)}"


def _typed(value: object) -> str:
    """A Python value as it is typed in a shell."""
    if value is False or value is None:
        return "none"
    if isinstance(value, tuple):
        value = "x".join(map(str, value))
    if isinstance(value, list):
        csv.writer(line := io.StringIO(), lineterminator="").writerow(value)
        value = line.getvalue()
    return shlex.quote(str(value))
