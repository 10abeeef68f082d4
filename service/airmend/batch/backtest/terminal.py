"""A report as tables in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table

from airmend.batch.backtest.scores import INCUMBENTS, Scores
from airmend.batch.backtest.trial import AIRMEND, LINEAR
from airmend.batch.backtest.wording import COLUMNS, SPLITS, STAGES, difference, figure, method_summary, verdict

SHOWN = ("mae", "rmse", "r2", "nmb", "fe", "filled", "missed", "false")
SHORT_NAMES = {LINEAR: "linear"}


def _table(first: str, others: list[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    table.add_column(first, no_wrap=True)
    for title in others:
        table.add_column(title, justify="right", overflow="fold")
    return table


def show(report: Scores, unit: str) -> None:
    console = Console(markup=False, highlight=False)
    console.print(method_summary(report))
    for stage, title in STAGES.items():
        methods = report[stage]
        names = [SHORT_NAMES.get(method, method) for method in methods]
        overall = _table("", [COLUMNS[key].title for key in SHOWN])
        for name, scores in zip(names, methods.values(), strict=True):
            overall.add_row(name, *(figure(scores["all"], key) for key in SHOWN), style="bold" * (name == AIRMEND))
        console.print(f"\n{title}", style="bold cyan")
        console.print(overall)
        for split, words in SPLITS.items():
            groups = methods[AIRMEND][split]
            table = _table(f"MAE by {words}", list(groups))
            for name, scores in zip(names, methods.values(), strict=True):
                maes = (figure(group, "mae") for group in scores[split].values())
                table.add_row(name, *maes, style="bold" * (name == AIRMEND))
            console.print("", table)

    exceedances = report["live"][AIRMEND]["all"]["exceedances"]
    console.print(
        f"\nErrors are in {unit}. Missed and False count hours on the wrong side of "
        f"{report['settings']['exceedance']:g}; {exceedances:,} were really over it.\n"
    )
    for stage, incumbent in INCUMBENTS.items():
        ours, theirs = report[stage][AIRMEND]["all"], report[stage][incumbent]["all"]
        console.print(f"{stage.title()} error against {incumbent}: {difference(ours['mae'], theirs['mae'])}")
    live, settled = (report[stage][AIRMEND]["all"] for stage in STAGES)
    if live["coverage"] is not None:
        coverages = f"{figure(live, 'coverage')} live, {figure(settled, 'coverage')} settled"
        console.print(f"Coverage of the 90% intervals: {coverages}")
    console.print(verdict(report), style="bold")
