import click
import pytest
from click.testing import CliRunner

from airmend.cli.settings import Command, setting


@click.command(cls=Command)
@setting("--grace", "grace_s", type=float, default=1.0)
def show(grace_s):
    click.echo(grace_s)


def run(tmp_path, toml, *options, **variables):
    (tmp_path / "airmend.toml").write_text(toml)
    return CliRunner().invoke(show, ["--config", str(tmp_path / "airmend.toml"), *options], env=variables)


def test_an_option_beats_a_variable_which_beats_the_file(tmp_path):
    assert run(tmp_path, "").output == "1.0\n"
    assert run(tmp_path, "grace = 2").output == "2.0\n"
    assert run(tmp_path, "grace = 2", AIRMEND_GRACE="3").output == "3.0\n"
    assert run(tmp_path, "grace = 2", "--grace", "4", AIRMEND_GRACE="3").output == "4.0\n"


def test_one_file_serves_every_command(tmp_path):
    assert run(tmp_path, 'broker = "127.0.0.1:9092"\nsteps = 5\ngrace = 2').output == "2.0\n"


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("grase = 2", "no such setting as grase"),
        ("grace: 2", "not TOML"),
        ("grace = [2]", "grace"),
        ('grace = "x"', "grace"),
    ],
)
def test_a_wrong_file_names_the_cause(tmp_path, toml, cause):
    done = run(tmp_path, toml)
    assert done.exit_code == 2
    assert cause in done.output
