import json
import re
import shlex
from pathlib import Path

import pytest


def test_the_version_is_the_projects(lamina):
    lists = Path(__file__).parents[2] / "CMakeLists.txt"
    version = re.search(r"project\(lamina VERSION (\S+)", lists.read_text())[1]
    assert lamina("--version").stdout == f"lamina {version}\n"


def test_every_command_has_examples_that_use_its_own_options(lamina):
    listing = lamina("--help").stdout.split("SUBCOMMANDS:")[1].split("\n\n")[0]
    commands = re.findall(r"^  (\S+)", listing, re.MULTILINE)
    assert {"convert", "verify", "batch"} <= set(commands)

    for command in commands:
        usage, footer = lamina(command, "--help").stdout.split("Examples:\n")
        examples = re.findall(rf"^  lamina {command} (.+)", footer, re.MULTILINE)
        assert examples, command
        known = set(re.findall(r"(?<!\S)--?[a-z][a-z0-9-]*", usage))
        for example in examples:
            used = {word for word in shlex.split(example) if re.match(r"--?[a-z]", word)}
            assert {word.split("=")[0] for word in used} <= known, example


@pytest.mark.parametrize(
    ("command", "statuses"),
    [("convert", "0123"), ("verify", "023"), ("batch", "012"), ("inspect", "02"), ("cost", "02")],
)
def test_a_command_lists_only_its_own_exit_statuses(lamina, command, statuses):
    footer = lamina(command, "--help").stdout.split("Exit status:\n")[1]
    assert re.findall(r"^  (\d)  \w", footer, re.MULTILINE) == list(statuses)


def test_the_manual_describes_every_option_of_convert(lamina):
    manual = (Path(__file__).parents[2] / "docs/converting.md").read_text()
    rows = " ".join(re.findall(r"(?m)^\| (`--.*?) \|", manual))
    options = json.loads(lamina("describe").stdout)["options"]["convert"]
    assert "strict" in options
    assert [name for name in options if not re.search(f"`--{name}[ `]", rows)] == []
