"""The README and the manual: their links, and the examples that need only the command."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MANUAL = sorted((ROOT / "docs").glob("*.md"))


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors_of(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    return [link for link in re.findall(r"\]\(([^)]*)\)", prose_of(page)) if "://" not in link]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def test_every_link_leads_somewhere():
    pages = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "samples/README.md", *MANUAL]
    links = [(page, link) for page in pages for link in links_of(page)]
    assert len(links) > len(pages)
    assert [f"{page.name}: {link}" for page, link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    table = (ROOT / "README.md").read_text().partition("## Documentation")[2]
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in table] == []


@pytest.mark.parametrize(
    "name", ["converting", "verification", "scoring", "batch", "graph-tools", "deploying", "probe"]
)
def test_a_page_can_be_followed_from_top_to_bottom(samples, program, tmp_path, name):
    """A block that needs a server or a cluster is marked as bash."""
    page = ROOT / f"docs/{name}.md"
    (tmp_path / "samples").symlink_to(samples)
    environment = os.environ | {"PATH": f"{program.resolve().parent}:{os.environ['PATH']}"}
    commands = ["bash", "-ec", "".join(blocks_of(page, "sh"))]
    printed = subprocess.check_output(commands, cwd=tmp_path, env=environment, text=True)
    assert printed
    if name == "converting":
        assert printed.startswith(blocks_of(page, "text")[0])


@pytest.fixture
def walk(samples, program, tmp_path):
    """Run the commands under a heading; give what they print, and what the README shows."""

    def walk(heading):
        section = (samples.parent / "README.md").read_text().partition(heading)[2]
        commands, shown = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[:2]
        (tmp_path / "samples").symlink_to(samples)
        (tmp_path / "build/bin").mkdir(parents=True)
        (tmp_path / "build/bin/lamina").symlink_to(program.resolve())
        return subprocess.check_output(["bash", "-ec", commands], cwd=tmp_path, text=True), shown

    return walk


def test_the_walk_from_a_model_to_a_prediction_works_as_written(walk, tmp_path):
    printed, shown = walk("## From a model to a prediction")
    assert "Verified: equal" in printed
    assert shown in printed
    assert "dlImportModelWeights" in (tmp_path / "out/load.sas").read_text()
    assert "<svg" in (tmp_path / "out/digits.html").read_text()


def test_the_walk_from_a_table_to_its_scores_works_as_written(walk, tmp_path):
    def rounded(text):
        """The last digits depend on the processor."""
        return re.sub(r"(\.\d{4})\d*", r"\1", text)

    printed, shown = walk("## From a table to its scores")
    assert "Verified: equal" in printed
    assert "and to your predictions" in printed
    assert rounded(shown) in rounded(printed)
    assert "copyVars={'id'}" in (tmp_path / "out/score.sas").read_text()
