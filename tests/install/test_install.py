"""Each way to install lamina, tried in a scratch folder once its sources and build are deleted."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
URL = ROOT.as_uri()
VERSION = re.search(r"project\(lamina VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]

# What is installed must find its libraries, ONNX Runtime, dot and its workers with no help.
BARE = {"PATH": "/nonexistent"}

PYTHON_PROGRAM = """
import importlib.metadata, pathlib, sys
import lamina

package = pathlib.Path(lamina.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert (package / "py.typed").exists()
lamina.convert("digits.onnx", "from-python", verify=True)
print(importlib.metadata.version("lamina"))
"""


@pytest.fixture(autouse=True)
def samples(tmp_path):
    shutil.copy(ROOT / "samples/digits.onnx", tmp_path)
    shutil.copytree(ROOT / "samples/consumer", tmp_path / "consumer")


@pytest.fixture
def check_command(shell, tmp_path):
    def check(program):
        assert bytes(ROOT / "build") not in program.read_bytes()
        assert shell(program, "--version", env=BARE) == f"lamina {VERSION}\n"
        report = shell(program, "convert", "digits.onnx", "-o", "one", "--verify", env=BARE)
        assert "Verified: equal to ONNX Runtime" in report
        shell(program, "draw", "digits.onnx", "-o", "digits.svg", env=BARE)
        assert "<svg" in (tmp_path / "digits.svg").read_text()
        shell(program, "batch", "digits.onnx", "-o", "many", "--verify", env=BARE)
        assert (tmp_path / "many/digits.layers.json").exists()

    return check


@pytest.fixture
def check_python(shell, tmp_path):
    def check(python):
        assert shell(python, "-c", PYTHON_PROGRAM, env=BARE) == f"{VERSION}\n"
        assert (tmp_path / "from-python/digits.layers.json").exists()

    return check


@pytest.fixture
def check_consumer(shell, tmp_path):
    """Build and run the sample project. Give the commands that its build could have run."""

    def check(*settings, **where):
        build = tmp_path / "consumer-build"
        configure = ["-S", "consumer", "-B", build, "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Release"]
        # The launcher knows nothing of modules.
        configure += ["-DCMAKE_CXX_SCAN_FOR_MODULES=OFF", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
        shell("cmake", *configure, *settings, **where)
        shell("cmake", "--build", build, **where)

        headers = shell("ninja", "-C", build, "-t", "deps", "CMakeFiles/consumer.dir/main.cpp.o")
        assert "/lamina/lamina.hpp" in headers
        assert not re.findall(
            r"/include/(?:onnx|google|absl|H5|hdf5|eigen|fmt|nlohmann).*", headers
        )
        commands = json.loads((build / "compile_commands.json").read_text())
        (own,) = [entry for entry in commands if entry["file"].endswith("/consumer/main.cpp")]
        assert not re.findall(r" -(?:W|D(?!NDEBUG))\S*", own["command"])

        program = shutil.move(build / "consumer", tmp_path / "program")
        shutil.rmtree(build)
        assert shell(program, "digits.onnx", "from-cpp", env=BARE).endswith(" is verified\n")
        return commands

    return check


def test_cmake_install(shell, tmp_path, check_command, check_consumer):
    shell("git", "clone", URL, "source")
    shell("cmake", "-S", "source", "-B", "source/build", "-G", "Ninja", "-DLAMINA_BUILD_TESTS=OFF")
    shell("cmake", "--build", "source/build")
    shell("cmake", "--install", "source/build", "--prefix", "staged")
    shutil.rmtree(tmp_path / "source")
    prefix = (tmp_path / "staged").rename(tmp_path / "moved prefix")

    check_command(prefix / "bin/lamina")
    check_consumer(f"-DCMAKE_PREFIX_PATH={prefix}")


def test_fetch_content(check_consumer):
    commands = check_consumer(f"-DLAMINA_GIT_URL={URL}")

    # By their objects, since the files that join a folder's sources lie in the build.
    folders = {
        entry["output"].split("/lamina-build/")[1].split("/")[0]
        for entry in commands
        if "/lamina-build/" in entry["output"]
    }
    assert "sdk" in folders
    assert not folders & {"tests", "samples", "benchmarks"}
    assert not [entry["file"] for entry in commands if " -W" in entry["command"]]


def test_pip(shell, tmp_path, check_command, check_python):
    # A layer over the environment, which thus stays as it is.
    shell(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", "layer")
    python = tmp_path / "layer/bin/python"
    offline = ["--no-index", "--no-cache-dir"]
    shell(python, "-m", "pip", "install", "--no-build-isolation", *offline, f"git+{URL}")

    check_command(tmp_path / "layer/bin/lamina")
    check_python(python)


def test_conda_package(shell, tmp_path, activated, check_command, check_python, check_consumer):
    channel, prefix = tmp_path / "dist", tmp_path / "environment"
    shell(ROOT / "dev", "package", channel)
    assert len(list(channel.glob(f"linux-64/lamina-{VERSION}-*.conda"))) == 1
    tools = ["micromamba", "mamba", "conda", *map(activated.get, ("MAMBA_EXE", "CONDA_EXE"))]
    tool = next(name for name in tools if name and shutil.which(name))
    channels = ["--override-channels", "-c", channel.as_uri(), "-c", "conda-forge"]
    shell(tool, "create", "--yes", "--prefix", prefix, *channels, "lamina")

    assert bytes(Path(sys.prefix)) not in (prefix / "bin/lamina").read_bytes()
    check_command(prefix / "bin/lamina")
    check_python(prefix / "bin/python")
    # This environment lends only its tools, so the package must bring all that CMake looks for.
    check_consumer(
        f"-DCMAKE_PREFIX_PATH={prefix}",
        f"-DCMAKE_IGNORE_PREFIX_PATH={sys.prefix}",
        env={"PATH": activated["PATH"], "CXX": "g++"},
    )
    shutil.rmtree(prefix)  # pytest would keep it
