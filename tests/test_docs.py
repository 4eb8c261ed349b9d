"""The examples and links of the README and of docs/."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import typer
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from audit.cli import app
from audit.protocol.analyses import ANALYSES
from audit.protocol.json_schema import schema_text

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text("utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
START = {"seeds": 3, "datasets": {"d": {"manifest": "d.csv"}}, "candidates": {"A": {"model": "simple"}}}


def examples(language):
    blocks = ((page, re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)) for page, text in PAGES.items())
    return [pytest.param(block, id=page.name) for page, own in blocks for block in own]


@pytest.mark.parametrize("block", examples("bash"))
def test_every_command_parses(block):
    commands = typer.main.get_command(app).commands
    for line in block.splitlines():
        if (words := shlex.split(line.partition(" > ")[0], comments=True))[:1] == ["audit"]:
            assert commands[words[1]].make_context(words[1], words[2:]).args == []


@pytest.mark.parametrize("block", [each for each in examples("yaml") if not each.values[0].startswith("# .")])
def test_every_piece_of_a_protocol_is_valid(block):
    piece = YAML(typ="safe", pure=True).load(block) or {}
    piece = {"analyses": piece} if piece.keys() & ANALYSES.keys() else piece
    Draft7Validator(json.loads(schema_text())).validate(START | {"reference": "A"} | piece)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / (name or page.name)).resolve()
        assert target.exists()
        headings = re.findall("^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)]


def test_the_readmes_verdicts_are_those_of_the_committed_tables():
    table = pd.read_csv(ROOT / "docs/ultrasound/decisions.csv").set_index(["candidate", "endpoint"])
    verdicts = pd.read_csv(ROOT / "docs/ultrasound/verdicts.csv").set_index("candidate")["verdict"]
    shown = re.findall(r"(?m)^(\S+) +([A-Z]+)\n((?:  .*\n)+)", PAGES[ROOT / "README.md"])
    assert len(shown) == 2
    for candidate, verdict, lines in shown:
        assert verdicts[candidate] == verdict
        for endpoint, *numbers, label in map(str.split, re.sub(r"[][,*]", "", lines).splitlines()):
            row = table.loc[candidate, endpoint]
            expected = row[["mean", "lower", "upper", "threshold"]].tolist()
            assert (list(map(float, numbers)), label) == (pytest.approx(expected, abs=5e-5), row["label"])
