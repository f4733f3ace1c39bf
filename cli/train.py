"""``physiotrust train`` and ``evaluate``."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from physiotrust.cli import ablate, common, predict
from physiotrust.cli import training_options as shared
from physiotrust.errors import ConfigError

if TYPE_CHECKING:
    from physiotrust.analysis.tables.options import TrainOptions
    from physiotrust.models.validation.results import Results

app = typer.Typer()


@app.command()
@shared.with_shared_options
@shared.with_helper
def train(
    options: "TrainOptions",
    table: shared.Table,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The model file. The report goes beside it.")
    ],
    schemes: Annotated[
        list[str] | None,
        typer.Option(
            "--scheme",
            metavar=shared.SCHEME,
            help="What to hold out; can be repeated [default: all three; for paper, lotops].",
        ),
    ] = None,
    splits: shared.Splits = 10,
    repeats: shared.Repeats = 50,
    compare: shared.Compare = None,
    as_json: common.Json = False,
) -> None:
    """Validate a model, fit it on all rows, and write it with a report."""
    options = replace(
        options,
        schemes=shared.names(schemes),
        splits=splits,
        repeats=repeats,
        compare=shared.names(compare),
    )
    shared.check_output(output, table)
    if output.suffix.lower() == ".html":
        raise ConfigError(f"{output} would be the report's name. End the model's in .json.")

    from physiotrust.analysis.training import train_table
    from physiotrust.tabular import read_table

    frame = read_table(table)
    with common.progress_bars() as progress:
        trained = train_table(frame, options, progress)
    report, model = trained.write(output), trained.model
    if as_json:
        each = {name: target.validation for name, target in model.targets.items()}
        files = {"model": output, "report": report, "model_version": model.version}
        flags = {"simulated": model.simulated, "servable": model.servable}
        first = next(iter(each.values()))
        common.print_json(first | files | flags | {"verdict": model.verdict, "targets": each})
        return
    for results in trained.results:
        replication = () if model.servable else ("table2", "table3", "table4")
        _print_tables(results, (*replication, "accuracy", "gains", "peers", "methods"))
    print(f"{model.verdict}\n\nModel {model.version}: {output}\nReport: {report}")


@app.command()
@shared.with_shared_options
@shared.with_helper
def evaluate(
    options: "TrainOptions",
    table: shared.Table,
    scheme: Annotated[
        str | None,
        typer.Option(
            metavar=shared.SCHEME,
            help="What to hold out [default: all three, led by new session, else new person].",
        ),
    ] = None,
    ratings_every: Annotated[
        int, typer.Option(min=0, help="Reveal every Nth held-out rating after its row; 0 none.")
    ] = 0,
    splits: shared.Splits = 10,
    repeats: shared.Repeats = 50,
    compare: shared.Compare = None,
    as_json: common.Json = False,
) -> None:
    """Score the served value and its interval on held-out data, beside the baselines."""
    options = replace(
        options,
        schemes=(scheme,) if scheme else (),
        splits=splits,
        repeats=repeats,
        compare=shared.names(compare),
    )

    from physiotrust.analysis.training import evaluate_table
    from physiotrust.tabular import read_table

    frame = read_table(table)
    with common.progress_bars() as progress:
        found = evaluate_table(frame, options, ratings_every, progress)
    if as_json:
        each = {results.data.target: results.evaluation() for results in found}
        common.print_json(next(iter(each.values())) | {"targets": each})
        return
    for results in found:
        _print_tables(results, ("accuracy", "gains", "errors", "methods"))
        print(results.verdict)


app.command()(predict.predict)
app.command()(ablate.ablate)


def _print_tables(results: "Results", wanted: tuple[str, ...]) -> None:
    from physiotrust.models.reports import sensors
    from physiotrust.models.reports.tables import build_table

    for name in wanted:
        if (table := build_table(results, name)) is not None:
            rows = table.shown().itertuples(index=False)
            number = f"The trust paper's Table {table.in_paper}. " if table.in_paper else ""
            title = f"{results.data.target}: {number}{table.title}"
            common.print_table(title, list(table.frame), rows)
    for note in results.notes():
        print(f"{results.data.target}: {note}\n")
    if results.links is not None:
        print(f"{results.data.target}: Do my sensors help? {sensors.answer(results)}\n")
