"""airmend summarize"""

from pathlib import Path

import click

from airmend.cli.reading import counting_rows, text_settings
from airmend.cli.settings import EXISTING_FILE, POLLUTANT_NAME, TARGET_FILE, Command, setting
from airmend.inputs.options import ReadOptions
from airmend_models.pollutants import POLLUTANTS


@click.command(cls=Command)
@click.argument("files", metavar="RECORDS...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@setting("--stations", type=EXISTING_FILE, help="A table of stations, whose timezone or position sets their days.")
@setting("--output", "-o", type=TARGET_FILE, required=True, help="A .csv, .parquet or .jsonl table, or an .html page.")
@setting("--html", "html_path", type=TARGET_FILE, help="Also write the page, with calendars, to this .html file.")
@setting("--limit", type=float, help="Count the days whose mean is over this.  [default: the pollutant's daily limit]")
@setting("--pollutant", "wanted", type=POLLUTANT_NAME, help="The one to take, if the records are of several.")
@text_settings
def summarize(
    files: tuple[Path, ...],
    stations: Path | None,
    output: Path,
    html_path: Path | None,
    limit: float | None,
    wanted: str | None,
    reading: ReadOptions,
) -> None:
    """Give each station's annual figures, from measurements alone and with fills."""
    from airmend.batch.output_files import SUFFIXES, check_target, table_writer, write_text
    from airmend.batch.summary import annual, page
    from airmend.inputs.files import list_files

    sources = [path for path in list_files(files) if not (stations and path.samefile(stations))]
    inputs = [*sources, *filter(None, [stations])]
    check_target(output, inputs, (*SUFFIXES, ".html"))
    if html_path:
        check_target(html_path, inputs, (".html",))
    with counting_rows() as advance:
        summary = annual.summarize(sources, stations, reading, POLLUTANTS[wanted] if wanted else None, limit, advance)
    targets = list(filter(None, (output, html_path)))
    for target in targets:
        if target.suffix.lower() == ".html":
            write_text(target, page.render(summary))
        else:
            with table_writer(target) as write:
                write(summary.table)
    written = f"Wrote {len(summary.table):,} station-years of {summary.pollutant.label}"
    click.echo("\n".join([*summary.notes, f"{written} to {' and '.join(map(str, targets))}"]), err=True)
