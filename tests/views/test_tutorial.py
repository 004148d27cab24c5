"""Runs the tutorial's commands and its Python, and looks for the output that it shows."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from oracles import ROOT, tool

from dagisel.cli.main import main

PAGE = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def loosely(line):
    """Register numbers and the lines of rules and of assembly may move."""
    return re.sub(
        r"(?<=rules:)\d+|(?<=assembly line )\d+|(?<=\b[sv])(\d+|\[\d+:\d+\])", "N", re.sub(r" +!", " !", line)
    )


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    (tmp_path / "docs" / "pictures").mkdir(parents=True)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("session", blocks("console"), ids=lambda session: session.split("\n")[0][-40:])
def test_commands(session, capsys):
    for step in session.split("$ ")[1:]:
        command, *shown = step.splitlines()
        program, *words = shlex.split(command)
        if program == "echo":
            text, _, file = words
            Path(file).write_text(text + "\n")
            continue
        if command.endswith(".svg"):
            tool("dot")
        assert program == "dagisel" and main(words) == 0
        printed = [loosely(line) for line in capsys.readouterr().out.splitlines()]
        assert [line for line in shown if line != "..." and loosely(line) not in printed] == []
        assert "-o" not in words or Path(words[-1]).stat().st_size


def test_python(capsys):
    exec("".join(blocks("python")), {})
    assert "v_fma_f32" in capsys.readouterr().out


def test_the_kernel_and_the_pictures_are_the_real_ones():
    assert blocks("llvm")[0] in Path("examples/tutorial.ll").read_text()
    pictures = re.findall(r"\]\((pictures/\S+svg)\)", PAGE)
    assert pictures and all((ROOT / "docs" / name).exists() and f"-o docs/{name}" in PAGE for name in pictures)
