"""The manual's commands parse, those that need no GPU run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
import typer

import explorer
from explorer.cli.main import app, run
from explorer.sweep.specfile import read_spec
from tests.paths import ROOT

PAGES = {path.name: path for path in (*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md"))}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL)


def commands(text):
    lines = re.findall(r"^ *(?:- run: )?explorer (.+)$", text.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture
def _without_a_driver(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("explorer.api.devices.has_driver", lambda: False)


def test_every_command_in_the_manual_exists_with_its_flags():
    root, checked = typer.main.get_command(app), 0
    for path in PAGES.values():
        for words in commands(path.read_text(encoding="utf-8")):
            if words[0] in root.commands:  # else it is a sentence
                command = root.commands[words[0]]
                command = command.commands[words[1]] if words[0] == "sweep" else command
                known = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
                ours = words[: words.index("--")] if "--" in words else words
                assert {flag for word in ours for flag in re.findall(r"--[a-z-]+", word)} <= known, (path.name, words)
                checked += 1
    assert checked > 25


@pytest.mark.usefixtures("_without_a_driver")
def test_the_first_sweep_of_the_manual_runs():
    assert [run(words) for words in commands(blocks("sweeps.md", "sh")[0])] == [0, 0, 0]
    assert Path("runs/ten/report.html").is_file()


@pytest.mark.usefixtures("_without_a_driver")
def test_the_python_example_runs(capsys):
    exec(blocks("api.md", "python")[0], {})
    assert capsys.readouterr().out.splitlines()[-1] == "gemmSN"


def test_the_spec_example_reads(tmp_path):
    (tmp_path / "example.toml").write_text(blocks("sweeps.md", "toml")[0], encoding="utf-8")
    assert [grid.series for grid in read_spec(tmp_path / "example.toml").grids] == ["bf16"] * 2 + ["FP8, fast sums"] * 2


def test_every_public_name_is_in_the_manual():
    text = PAGES["api.md"].read_text(encoding="utf-8")
    assert [name for name in explorer.__all__ if name not in text and name != "__version__"] == []


def test_every_link_leads_to_a_file():
    links = [
        (path, x) for path in PAGES.values() for x in re.findall(r"\]\(([^)#:]+)[)#]", path.read_text(encoding="utf-8"))
    ]
    assert len(links) > 20
    assert [link for path, link in links if not (path.parent / link).exists()] == []
