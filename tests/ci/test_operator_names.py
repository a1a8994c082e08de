"""The check of operators' names that `./dev lint` runs."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[2] / ".ci/operator_names.py"
MANUAL = "| operator | becomes |\n|---|---|\n| Add, Sub | a sum |\n| Gelu (com.microsoft) | it |\n"


def check(root, third_file, manual=MANUAL):
    files = {
        "docs/operators.md": manual,
        "converters/entry.cpp": 'entry("Add");',
        "converters/idiom.cpp": 'pattern("Add");',
        "converters/pass.cpp": third_file,
    }
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    done = subprocess.run([sys.executable, CHECK, root], capture_output=True, text=True)
    return done.returncode, done.stdout


@pytest.mark.parametrize("code", ['is("Sub")', '// as in "Add"', 'manual("as Add and Sub")'])
def test_other_operators_comments_and_sentences_pass(tmp_path, code):
    assert check(tmp_path, code) == (0, "operator names: 0 faults\n")


@pytest.mark.parametrize("code", ['is("Add")', 'is("Sub|Add")', 'is("com.microsoft:Gelu Add")'])
def test_a_third_file_that_names_an_operator_fails(tmp_path, code):
    status, output = check(tmp_path, code)
    assert status == 1
    assert "Add is named in converters/entry.cpp, converters/idiom.cpp, converters/pass" in output


def test_a_manual_without_operators_fails(tmp_path):
    assert check(tmp_path, "", manual="")[0] == 1
