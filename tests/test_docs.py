"""The manual's links lead somewhere, its commands are well formed, and its quick examples run."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.main import get_command

from geo import api
from geo.cli.main import app

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]

# These download, train, or need data or a cluster that the example leaves to the reader.
SLOW = re.compile(
    r"collect|download|train|bench|demo|hybrid|backbone|county|--model|--gpx|--cluster|london|lyon"
    r"|colorado|gardens|gtsrb|show (net|activations)"
)


def blocks(language):
    text = "".join(page.read_text() for page in PAGES)
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands():
    lines = "".join(blocks("sh")).replace("\\\n", " ").splitlines()
    words = (shlex.split(line.removeprefix("uv run "), comments=True) for line in lines)
    return sorted({shlex.join(line[1:]) for line in words if line[:1] == ["geo"]})


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = api.demo(tmp_path_factory.mktemp("demo"), places=6).folder
    shutil.copy(folder / "panorama" / "north.jpg", folder / "photo.jpg")
    shutil.copytree(folder / "panorama", folder / "more")
    shutil.copytree(folder / "revisits", folder / "trip")
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


@pytest.mark.parametrize("line", commands())
def test_a_command_is_well_formed(line):
    command, words = get_command(app), shlex.split(line)
    while hasattr(command, "get_command"):
        command = command.get_command(None, words.pop(0))
    assert not command.make_context("geo", words).args


@pytest.mark.parametrize("line", [line for line in commands() if not SLOW.search(line)])
def test_a_quick_command_runs(line, demo, monkeypatch, capsys):
    monkeypatch.chdir(demo)
    assert not app(shlex.split(line), standalone_mode=False)
    assert any(capsys.readouterr())


@pytest.mark.parametrize("number", range(len(blocks("python"))))
def test_python_compiles_and_runs_if_quick(number, demo, monkeypatch):
    monkeypatch.chdir(demo)
    source, names = blocks("python")[number], {}
    code = compile(source, "the docs", "exec")
    exec(
        "\n".join(re.findall("^(?:from|import) .*", source, re.M)) if SLOW.search(source) else code,
        names,
    )
    assert len(names) > 1
