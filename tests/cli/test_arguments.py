"""The command line's parser agrees with argparse, which writes its help, wherever llc's syntax does."""

import argparse

import pytest

from dagisel.cli.arguments import Arguments
from dagisel.cli.main import declared


@pytest.mark.parametrize(
    "line",
    ["compile", "compile a.ll -o - b.ll -O0 -j 3 --disable x --disable=y,z -mattr=-a -amdgpu-enable-vopd=false",
     "compile -time-passes --internalize - -amdhsa-code-object-version 5 -filetype=obj --max-vgprs=9 -mcpu=",
     "explain a.ll --line 3", "explain --function f a.ll %x", "rules", "rules --seed -1 a b", "update-checks a b",
     "check a.o --wave-size 64", "diff a.ll --vs=-O0", "dag a.ll --cfg", "run case --profile", "completion zsh"],
)  # fmt: skip
def test_the_same_values(line):
    name, *words = line.split()
    theirs = declared(name).add_to(argparse.ArgumentParser()).parse_intermixed_args(words)
    assert vars(declared(name).parse(words, Arguments())) == vars(theirs)


@pytest.mark.parametrize(
    ("line", "reason"),
    [("compile -o", "-o: expected one argument"), ("compile -o --stats", "-o: expected one argument"),
     ("compile --stats=1", "ignored explicit argument '1'"), ("compile -O=x", "'x' is not an integer"),
     ("compile -opt-bisect-limit=3", "unrecognized arguments: -opt-bisect-limit=3"), ("compile -O4", "invalid choice"),
     ("dag a.ll b.ll", "unrecognized arguments: b.ll"), ("update-checks", "required: FILE")],
)  # fmt: skip
def test_refusals(line, reason, capsys):
    name, *words = line.split()
    with pytest.raises(SystemExit, match="2"):
        declared(name).parse(words, Arguments())
    assert reason in capsys.readouterr().err


def test_words_after_two_dashes_are_files():
    assert declared("compile").parse(["--", "-O0", "-"], Arguments()).files == ["./-O0", "-"]
