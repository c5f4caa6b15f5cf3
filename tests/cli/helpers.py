from pathlib import Path

from click.testing import CliRunner

from rjax.cli import rjax as commands


def run(*arguments, status=0):
    result = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def refusal(*arguments):
    """The one line that a mistake ends in."""
    result = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code != 0, result.output
    assert result.output.splitlines()[-1].startswith("Error: ")
    return result.output.splitlines()[-1]


def contents(folder):
    """Every file under a folder, hidden ones too, with its bytes."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
