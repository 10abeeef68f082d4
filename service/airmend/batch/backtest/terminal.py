"""A report as tables in the terminal."""

from collections.abc import Iterable, Mapping

from rich import box
from rich.console import Console
from rich.table import Table

from airmend.batch.backtest.scores import INCUMBENTS, Scores
from airmend.batch.backtest.trial import AIRMEND, LINEAR
from airmend.batch.backtest.wording import COLUMNS, METHODS, SPLITS, STAGES, VIRTUAL_COLUMNS, Wording, difference

SHOWN = ("mae", "rmse", "r2", "nmb", "fe", "filled", "missed", "false")
SHORT_NAMES = {LINEAR: "linear"}


def _table(first: str, others: Iterable[str], rows: Mapping[str, list[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    table.add_column(first, no_wrap=True)
    for title in others:
        table.add_column(title, justify="right", overflow="fold")
    for method, cells in rows.items():
        table.add_row(SHORT_NAMES.get(method, method), *cells, style="bold" * method.startswith(AIRMEND))
    return table


def show(report: Scores) -> None:
    console, wording = Console(markup=False, highlight=False), Wording(report)

    def show_measures(title: str, methods: Scores, keys: tuple[str, ...]) -> None:
        rows = {method: [wording.figure(scores, key) for key in keys] for method, scores in methods.items()}
        console.print(f"\n{title}", style="bold cyan")
        console.print(_table("", (COLUMNS[key].title for key in keys), rows))

    console.print(wording.what_was_hidden(), end="\n\n")
    for method in wording.methods("settled"):
        console.print(f"{method}: {METHODS[method]}")
    for stage, title in STAGES.items():
        methods = wording.methods(stage)
        show_measures(title, {method: scores["all"] for method, scores in methods.items()}, SHOWN)
        for split, words in SPLITS.items():
            maes = {
                method: [wording.figure(group, "mae") for group in scores[split].values()]
                for method, scores in methods.items()
            }
            console.print("", _table(f"MAE by {words}", methods[AIRMEND][split], maes))
    if report["virtual"]:
        show_measures("Virtual stations", wording.virtual_rows(), VIRTUAL_COLUMNS)
        console.print(wording.about_virtual())

    exceedances = report["live"][AIRMEND]["all"]["exceedances"]
    console.print(
        f"\nErrors are in {wording.pollutant.unit}. Missed and False count hours on the wrong side of "
        f"{report['settings']['exceedance']:g}; {exceedances:,} were really over it.\n"
    )
    for stage, incumbent in INCUMBENTS.items():
        ours, theirs = report[stage][AIRMEND]["all"], report[stage][incumbent]["all"]
        console.print(f"{stage.title()} error against {incumbent}: {difference(ours['mae'], theirs['mae'])}")
    live, settled = (report[stage][AIRMEND]["all"] for stage in STAGES)
    if live["coverage"] is not None:
        coverages = f"{wording.figure(live, 'coverage')} live, {wording.figure(settled, 'coverage')} settled"
        console.print(f"Coverage of the 90% intervals: {coverages}")
    console.print("\n".join(report["verdict"]), style="bold")
