"""The arguments and options that several commands share, and how their values are read."""

from pathlib import Path
from typing import Annotated, Any

import typer

from audit.errors import InputError


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


def flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


ProtocolPath = Annotated[Path, typer.Argument(metavar="PROTOCOL", help="The protocol's YAML file.")]
Out = Annotated[Path | None, option("DIR", "The results folder.  [default: reports/<name>]")]
Roots = Annotated[
    list[str] | None, option("NAME=DIR", "Where a dataset, probe or external set is. Repeatable.")
]
Device = Annotated[str, option("NAME", "auto, cpu, mps, cuda, or some GPUs: cuda:0,cuda:2.")]
Jobs = Annotated[int | None, option("N", "Trials at once: on the CPU, or on each GPU. Changes no result.")]
Amend = Annotated[str | None, option("REASON", "Record a change to the locked protocol, and why.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder of results.")]
Inputs = Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Images, folders of them, or tables.")]
Candidate = Annotated[str, option("NAME", "Whose checkpoints to use.", "--candidate")]
Dataset = Annotated[str | None, option("NAME", "The dataset that it was trained on, if it has several.")]
Seed = Annotated[int | None, option("N", "One seed.  [default: all, averaged]")]
Label = Annotated[str | None, option("COL", "The table's column of classes.", "--label")]
PathColumn = Annotated[str | None, option("COL", "The table's column of image paths.", "--path")]
Id = Annotated[str | None, option("COL", "The table's column of row names, which is no feature.", "--id")]
Group = Annotated[
    str | None, option("COL", "The table's column of patients, or `folder`: each class's subfolders.")
]
GroupRegex = Annotated[str | None, option("RE", "Its first capture in a file name is the group.")]
NearCopies = Annotated[
    bool, typer.Option(" /--no-near-copies", help="Look for identical files only.", show_default=False)
]
Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="Class folders, a table of images or features, an .npz, or sklearn:digits."
    ),
]
Fractions = Annotated[
    str | None, option("A,B,C,D", "Shares of train, val, cal and test.  [default: 65,10,5,20]")
]
Folds = Annotated[int | None, option("K", "Cross-validation: each row is test in one of K folds.")]
SplitSeed = Annotated[int, option("N", "Seed of the split.")]
KeepSplits = Annotated[bool, flag("--keep-splits", "Keep the data's own train, val and test.")]
DropLeaks = Annotated[bool, flag("--drop-leaks", "With --keep-splits: leave out what leaks.")]
Private = Annotated[bool, flag("--private", "Keep file names out of the manifest.")]
Classes = Annotated[str | None, option("A,B,...", "Keep only these classes.")]


def given(values: dict[str, Any]) -> dict[str, Any]:
    """The rest are left to the command's own defaults."""
    return {name: value for name, value in values.items() if value is not None}


def spreads(pairs: list[str] | None) -> dict[str, float]:
    try:
        return {pair.rpartition("=")[0]: float(pair.rsplit("=", 1)[1]) for pair in pairs or []}
    except (ValueError, IndexError):
        raise InputError("--spread: give ENDPOINT=SD, such as --spread macro_f1=0.015.") from None


def roots(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or []:
        if not all(pair.partition("=")):
            raise InputError(f"--root {pair}: give NAME=DIR, such as --root breast=/data/breast.")
    return dict(pair.split("=", 1) for pair in pairs or [])
