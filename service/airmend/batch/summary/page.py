"""The summary as a page. Its script draws a few calendars at a time, so that any network's page opens."""

from base64 import b64encode
from hashlib import sha256

import polars as pl

from airmend.batch.pages import render_page
from airmend.batch.summary.annual import Summary
from airmend.batch.summary.calendars import KEYS


def render(summary: Summary) -> str:
    names = pl.col("station").replace_strict(summary.names, default=None, return_dtype=pl.String)
    rows = summary.table.join(summary.calendars, KEYS, "left", maintain_order="left").with_columns(name=names)
    script = render_page("summary.js")
    return render_page(
        "summary.html",
        summary=summary,
        stations=rows["station"].n_unique(),
        years=sorted(set(rows["year"])),
        without_calendar=rows["calendar"].null_count(),
        columns=rows.drop("pollutant", "limit").to_dict(as_series=False),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
