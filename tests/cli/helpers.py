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
