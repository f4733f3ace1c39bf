"""``physiotrust ablate``."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from physiotrust.cli import common
from physiotrust.cli import training_options as shared
from physiotrust.errors import ConfigError

if TYPE_CHECKING:
    from physiotrust.analysis.tables.options import TrainOptions


@shared.with_shared_options
@shared.with_helper
def ablate(
    options: "TrainOptions",
    table: shared.Table,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="The HTML report [default: TABLE-ablation.html, here]."
        ),
    ] = None,
    over: Annotated[
        list[str] | None,
        typer.Option(
            metavar="a,b|all",
            help="The groups to try with and without; the rest always stay "
            "[default: the sensors if there are several, else all].",
        ),
    ] = None,
    scheme: Annotated[
        str | None,
        typer.Option(metavar=shared.SCHEME, help="What to hold out [default: 4 people in 14]."),
    ] = None,
    splits: Annotated[
        int | None, typer.Option(help="Shared splits [default: 10; 100 for stepwise and ordinal].")
    ] = None,
    repeats: shared.Repeats = 2,
    as_json: common.Json = False,
) -> None:
    """Try every subset of sensors or feature categories, and name the smallest that will do."""
    if splits is None:
        splits = 100 if options.recipe(options.choices()[0]).find().from_states_paper else 10
    options = replace(options, schemes=(scheme,) if scheme else (), splits=splits, repeats=repeats)
    output = output or Path(f"{table.stem}-ablation.html")
    shared.check_output(output, table)
    if output.suffix.lower() != ".html":
        raise ConfigError(f"The report is a web page. End {output} in .html.")

    from physiotrust.analysis.ablation import ablate_table
    from physiotrust.models.reports.ablation import write_ablation
    from physiotrust.tabular import read_table

    frame = read_table(table)
    with common.progress_bars() as progress:
        found = ablate_table(frame, options, shared.names(over), progress)
    write_ablation(found, output)
    if as_json:
        each = {ablation.data.target: ablation.summary() for ablation in found}
        common.print_json(next(iter(each.values())) | {"report": output, "targets": each})
        return
    for ablation in found:
        ranked = ablation.table()
        common.print_table(ablation.data.target, list(ranked), ranked.itertuples(index=False))
        for note in ablation.data.notes:
            print(f"{note}\n")
        print(f"{ablation.method_note()}\n\n{ablation.verdict()}\n")
    print(f"Report: {output}")
