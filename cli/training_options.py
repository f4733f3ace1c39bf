"""The options that ``train``, ``evaluate`` and ``ablate`` share, listed once."""

import gc
import inspect
import os
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from physiotrust.cli import common
from physiotrust.errors import ConfigError
from physiotrust.models.training.methods import DEFAULT, METHODS

if TYPE_CHECKING:
    from physiotrust.analysis.tables.options import TrainOptions

Command = Callable[..., None]
Table = Annotated[Path, typer.Argument(help="One row for each epoch: CSV or Parquet.")]
SCHEME = "lotops|session|participant"
Splits = Annotated[
    int, typer.Option(help="Splits of each scheme. Up to 40 people are left out one at a time.")
]
Repeats = Annotated[int, typer.Option(help="Cross-validated LASSO runs in each of two rounds.")]
Compare = Annotated[
    list[str] | None,
    typer.Option(metavar="a,b", help="Further methods to validate on the same splits."),
]


def _options(
    targets: Annotated[
        list[str] | None,
        typer.Option(
            "--target",
            metavar="NAME",
            help="The rating to estimate [default: trust]. Repeat it for several, each with its "
            "own bounds and method if need be: workload=1:10:ordinal.",
        ),
    ] = None,
    bounds: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LOW HIGH", help="The rating scale [default: the study's, else 0 1]."),
    ] = None,
    features: Annotated[
        list[str] | None,
        typer.Option(
            metavar="a,b,eeg.*",
            help="Columns or glob patterns, in any case. Needed unless 'extract' wrote the table.",
        ),
    ] = None,
    outcome: Annotated[
        str | None,
        typer.Option(
            metavar="COL",
            help="How well the automation did on each row (0 to 1), known before the row's rating.",
        ),
    ] = None,
    outcome_after: Annotated[
        str | None,
        typer.Option(metavar="COL", help="The same, but learned only after the row's rating."),
    ] = None,
    protocol: Annotated[
        str,
        typer.Option(
            metavar="live|paper",
            help="live uses only what the service would know; paper replicates, and is not served.",
        ),
    ] = "live",
    method: Annotated[
        str,
        typer.Option(
            metavar="|".join([*METHODS, "NAME"]),
            help="How features are chosen. NAME is a linear regressor of your own.",
        ),
    ] = DEFAULT,
    test_participants: Annotated[
        int | None, typer.Option(min=1, help="Hold out this many people at random in each split.")
    ] = None,
    groups: Annotated[
        list[str] | None,
        typer.Option("--group", metavar="NAME=a,b*", help="Put features in a group. Repeatable."),
    ] = None,
    sensors: Annotated[
        list[str] | None, typer.Option(metavar="a,b", help="Further groups that count as sensors.")
    ] = None,
    forced: Annotated[
        list[str] | None,
        typer.Option(metavar="a,b", help="Features that stepwise and ordinal models always keep."),
    ] = None,
    study: common.StudyFile = None,
    seed: common.Seed = 0,
    jobs: common.Jobs = None,
    scheduler: common.Scheduler = None,
) -> "TrainOptions":
    from physiotrust.analysis.tables.options import TrainOptions
    from physiotrust.study import load_study

    by_name = {}
    for text in groups or ():
        name, _, patterns = text.partition("=")
        if not (name.strip() and names([patterns])):
            raise ConfigError(f"Cannot read --group {text!r}. Write it as eye=pupil_*,blinks.")
        by_name[name.strip()] = names([patterns])
    return TrainOptions(
        targets=names(targets) or ("trust",),
        bounds=bounds,
        features=names(features),
        outcome=outcome,
        outcome_after=outcome_after,
        protocol=protocol,
        method=method,
        test_participants=test_participants,
        groups=by_name,
        sensors=names(sensors),
        forced=names(forced),
        study=load_study(study),
        seed=seed,
        jobs=jobs,
        scheduler=scheduler,
    )


def with_shared_options(command: Command) -> Command:
    """Give a command the shared options, which reach it as its first argument."""
    shared = inspect.signature(_options).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @wraps(command)
    def run(**given: Any) -> None:
        command(_options(**{name: given.pop(name) for name in shared}), **given)

    # Typer reads a command's options from its signature and annotations.
    parameters = [*own, *shared.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def with_helper(command: Command) -> Command:
    """Load the fitting code in a second process, while the command loads its own."""

    @wraps(command)
    def run(options: "TrainOptions", **given: Any) -> None:
        from physiotrust import parallel
        from physiotrust.models.validation.warmup import warm_up

        gc.set_threshold(1_000_000)  # more objects than a small training ever holds
        alone = options.jobs or options.scheduler or os.cpu_count() == 1
        with nullcontext() if alone else parallel.helper(warm_up):
            command(options, **given)

    return run


def names(given: list[str] | None) -> tuple[str, ...]:
    """The items of an option that may be repeated, or separated by commas."""
    return tuple(name for text in given or () for name in map(str.strip, text.split(",")) if name)


def check_output(output: Path, *inputs: Path) -> None:
    """Refuse a name that would fail, or destroy an input, before any work is spent."""
    if output.is_dir():
        raise ConfigError(f"{output} is a folder. Give -o the name of a file.")
    if output.resolve() in (path.resolve() for path in inputs):
        raise ConfigError(f"{output} is an input of this command. Give -o another name.")
    folder = next(parent for parent in output.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise ConfigError(f"Cannot write in {folder}. Give -o a path in a writable folder.")
