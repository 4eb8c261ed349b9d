"""The `audit` command. It holds no logic, and imports a command only to run it."""

import errno
import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import audit
from audit import options
from audit.errors import InputError, LeakError, suggestion
from audit.options import flag, option

if TYPE_CHECKING:
    from audit.commands.run import RunResult
    from audit.commands.split import SplitResult
    from audit.decision.results import Results

FINDING, BAD_INPUT, TRIALS_FAILED = 1, 2, 3

# Plain help: loading rich would take longer than all the rest of `audit --help`.
app = typer.Typer(
    help="Find out whether a model earned its complexity.\n\n"
    "Exit codes: 0 done, 1 a finding (leak, drift, unmet --require), 2 bad input, 3 some trials failed.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    add_completion=False,
    no_args_is_help=True,
)


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put it.")] = Path("audit-demo"),
    device: options.Device = "auto",
    jobs: options.Jobs = None,
) -> None:
    """Audit six models on scikit-learn's digits, in a few minutes."""
    _show_run(audit.demo(folder, device=device, jobs=jobs))


@app.command()
def init(
    data: options.Data,
    label: options.Label = None,
    path: options.PathColumn = None,
    id: options.Id = None,
    group: options.Group = None,
    group_regex: options.GroupRegex = None,
    fractions: options.Fractions = None,
    folds: options.Folds = None,
    seed: options.SplitSeed = 0,
    keep_splits: options.KeepSplits = False,
    drop_leaks: options.DropLeaks = False,
    private: options.Private = False,
    near_copies: options.NearCopies = True,
    classes: options.Classes = None,
) -> None:
    """Split the data, and write a protocol to start from."""
    result = audit.init(**options.given(locals()))
    print(result.found)
    _show_split(result.split)
    protocol = result.protocol.as_posix()
    print(f"Wrote {protocol}. Read it, see the time with `audit plan {protocol}`, and then:")
    print(f"  audit run {protocol}")


@app.command()
def schema() -> None:
    """Print the JSON Schema of a protocol, for editors."""
    from audit.protocol.json_schema import schema_text

    print(schema_text(), end="")


@app.command()
def split(
    data: options.Data,
    output: Annotated[Path, option("M.csv", "The manifest to write.", "--output", "-o")],
    label: options.Label = None,
    path: options.PathColumn = None,
    id: options.Id = None,
    group: options.Group = None,
    group_regex: options.GroupRegex = None,
    fractions: options.Fractions = None,
    folds: options.Folds = None,
    seed: options.SplitSeed = 0,
    probe: Annotated[bool, flag("--probe", "An out-of-distribution probe; needs no labels.")] = False,
    external: Annotated[bool, flag("--external", "An external test set: labelled, and all test.")] = False,
    keep_splits: options.KeepSplits = False,
    drop_leaks: options.DropLeaks = False,
    private: options.Private = False,
    near_copies: options.NearCopies = True,
    classes: options.Classes = None,
) -> None:
    """Freeze a stratified, grouped split as a manifest."""
    _show_split(audit.split(**options.given(locals())))


@app.command()
def check(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...",
            help="Manifests, protocols, or your own split: a folder with train and test, or a table with a "
            "column of splits.  [default: manifests/]",
        ),
    ] = None,
    format: Annotated[str, option("NAME", "text, json or github.", "--format")] = "text",
    root: options.Roots = None,
    label: options.Label = None,
    path: options.PathColumn = None,
    id: options.Id = None,
    group: options.Group = None,
    group_regex: options.GroupRegex = None,
    near_copies: options.NearCopies = True,
) -> None:
    """Look for leaks, edited manifests and changed files."""
    from audit.leakage.output import FORMATS

    if format.lower() not in FORMATS:
        raise InputError(f"--format {format}: unknown. {suggestion(format, FORMATS)}")
    result = audit.check(
        *paths or [], roots=options.roots(root), label=label, path=path, id=id, group=group,
        group_regex=group_regex, near_copies=near_copies,
    )  # fmt: skip
    print(FORMATS[format.lower()](result))
    raise typer.Exit(0 if result.ok else FINDING)


@app.command()
def plan(
    protocol: options.ProtocolPath,
    out: options.Out = None,
    root: options.Roots = None,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
    spread: Annotated[
        list[str] | None,
        option("ENDPOINT=SD", "The SD over seeds of a difference, for the power. Repeatable."),
    ] = None,
    lock: Annotated[bool, flag("--lock", "Also lock the protocol, ahead of any training.")] = False,
    amend: options.Amend = None,
) -> None:
    """Validate, and show pending trials, expected time and seeds needed."""
    from audit.running.progress import duration

    result = audit.plan(
        protocol, out=out, roots=options.roots(root), device=device, jobs=jobs, lock=lock,
        spread=options.spreads(spread), amend=amend,
    )  # fmt: skip
    print(result.trials.to_string(index=False))
    if pending := result.trials["pending"].sum():
        fits = f" after {result.tuning_fits} tuning fits" if result.tuning_fits else ""
        time = f": up to about {duration(result.seconds)} on {result.where}" if result.where else ""
        print(f"{pending} trials are pending{fits}{time}.")
    print(*result.power, sep="\n")
    if lock:
        print(f"Locked in {result.folder}.")


@app.command()
def run(
    protocol: options.ProtocolPath,
    out: options.Out = None,
    root: options.Roots = None,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
    pilot: Annotated[
        bool, flag("--pilot", "Try it out: no lock, no labels, and scores on val only.")
    ] = False,
    amend: options.Amend = None,
    shard: Annotated[
        str | None, option("I/N", "Train only this share of the trials, and do not decide.")
    ] = None,
    ray: Annotated[str | None, option("ADDRESS", "Train on this Ray cluster.")] = None,
) -> None:
    """Check, lock, train and decide. Repeat it to resume."""
    result = audit.run(
        protocol, out=out, roots=options.roots(root), device=device, jobs=jobs, pilot=pilot, amend=amend,
        shard=shard, ray=ray,
    )  # fmt: skip
    _show_run(result)


@app.command()
def decide(
    target: Annotated[
        Path, typer.Argument(metavar="[PROTOCOL or DIR]", help="A protocol, or a folder of results.")
    ] = Path("reports"),
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and fail if the tables differ.")
    ] = False,
    require: Annotated[str | None, option("PASS", "Fail unless every verdict is PASS.", "--require")] = None,
    candidate: Annotated[list[str] | None, option("NAME", "Require it only of this one. Repeatable.")] = None,
) -> None:
    """Regenerate the verdicts from stored predictions."""
    from audit.commands.decide import results_folders

    found = False
    for each in results_folders(target) if target.is_dir() else [target]:
        result = audit.decide(each, check=check, require=require, candidates=candidate or ())
        found |= bool(result.drift or result.unmet)
        if check:
            print("\n".join(result.drift) or f"{result.results.folder}: the tables match the predictions.")
        else:
            _show(result.results)
        for line in result.unmet:
            print(line, file=sys.stderr)
    raise typer.Exit(FINDING if found else 0)


@app.command()
def predict(
    folder: options.Folder,
    inputs: options.Inputs,
    candidate: options.Candidate,
    output: Annotated[Path, option("OUT.csv", "The table to write.", "--output", "-o")],
    dataset: options.Dataset = None,
    seed: options.Seed = None,
    device: options.Device = "auto",
) -> None:
    """Probabilities, uncertainty and a defer flag for new inputs."""
    table = audit.predict(
        folder, *inputs, candidate=candidate, output=output, dataset=dataset, seed=seed, device=device
    )
    print(f"Wrote {len(table):,} predictions to {output}. Deferred: {table['defer'].sum():,}.")


@app.command()
def explain(
    folder: options.Folder,
    inputs: options.Inputs,
    candidate: options.Candidate,
    output: Annotated[Path, option("OUTDIR", "The folder to write into.", "--output", "-o")],
    target: Annotated[
        str | None, option("NAME", "The class to explain.  [default: the predicted one]", "--class")
    ] = None,
    dataset: options.Dataset = None,
    seed: options.Seed = None,
    device: options.Device = "auto",
) -> None:
    """Evidence maps of images, or feature contributions of rows."""
    audit.explain(
        folder, *inputs, candidate=candidate, output=output, target=target, dataset=dataset, seed=seed,
        device=device,
    )  # fmt: skip
    print(f"Wrote the explanations to {output}. They show patients' data.")


def _show_split(result: "SplitResult") -> None:
    manifest = result.manifest
    if not manifest.is_probe:
        print(f"The first of {manifest.folds} folds:\n" if manifest.folds else "", end="")
        print(result.counts.rename_axis(index=None, columns=None).to_string())
    for note in result.notes:
        print(f"Note: {note}")
    if result.sheet:
        print(f"Note: The copies side by side, in a folder that git ignores: {result.sheet}")
    for warning in result.warnings:
        print(f"Warning: {warning}")
    sidecar = manifest.path.with_suffix(".json")
    print(f"Froze {len(manifest.rows):,} rows in {manifest.path}. Commit it with {sidecar}.")


def _show_run(result: "RunResult") -> None:
    if result.pilot is not None:
        from audit.report.pilot import pilot_table

        print(pilot_table(result.pilot))
    if result.results:
        _show(result.results)
    if result.failures:
        print(
            f"Trials or analyses that failed: {len(result.failures)}. Repeat the command to try them again.",
            file=sys.stderr,
        )
        raise typer.Exit(TRIALS_FAILED)


def _show(results: "Results") -> None:
    from rich.console import Console

    from audit.report.files import PAGE
    from audit.report.terminal import show

    show(results, Console())
    print(f"\nThe report, with figures: {results.folder / PAGE}")


def main() -> None:
    # `python -m audit` puts the working folder first, where a user's `candidates` would hide ours.
    if Path(sys.path[0]) == Path.cwd() != Path(audit.__path__[0]).parent:
        del sys.path[0]
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class's name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="audit")
    except (InputError, LeakError) as error:
        print(error, file=sys.stderr)
        sys.exit(FINDING if isinstance(error, LeakError) else BAD_INPUT)
    except OSError as error:
        fix = " Change its permissions, or work on a copy." * (error.errno in (errno.EACCES, errno.EROFS))
        print(f"{error.filename}: {error.strerror}.{fix}" if error.filename else error, file=sys.stderr)
        sys.exit(BAD_INPUT)
