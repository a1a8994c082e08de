import json
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / ".ci/tidy.py"
FIRST = '#include "shared.hpp"\n\nint first() { return other::shared(); }\n'


def tidy(folder, second, *options):
    sources = {"first.cpp": FIRST, "second.cpp": second}
    (folder / "shared.hpp").write_text("#pragma once\nnamespace other {\nint shared();\n}\n")
    commands = []
    for name, text in sources.items():
        (folder / name).write_text(text)
        command = f"g++ -std=c++20 -o objects/{name}.o -c {name}"
        commands.append({"command": command, "file": str(folder / name)})
    (folder / "compile_commands.json").write_text(json.dumps(commands))
    words = [sys.executable, SCRIPT, folder, *options]
    return subprocess.run(words, capture_output=True, text=True, check=False)


def test_a_finding_in_joined_files_names_its_own_file_and_line(tmp_path):
    done = tidy(tmp_path, '#include "shared.hpp"\n\nnamespace unused = other;\n')
    assert done.returncode == 1
    assert f"{tmp_path}/second.cpp:3:11: error" in done.stdout
    assert "misc-unused-alias-decls" in done.stdout


def test_what_has_passed_is_checked_again_only_when_it_changes(tmp_path):
    second = FIRST.replace("first", "second")
    for text, count in [(second, 1), (second, 0), (second + "\n", 1)]:
        done = tidy(tmp_path, text)
        assert done.returncode == 0, done.stdout
        assert f"checking {count} of 1 units" in done.stdout


def test_files_apart_show_a_missing_include(tmp_path):
    done = tidy(tmp_path, "int second() { return other::shared(); }\n", "--apart")
    assert done.returncode == 1
    assert "undeclared identifier 'other'" in done.stdout
