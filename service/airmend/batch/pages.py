"""Reports as single HTML files, which load nothing."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

TEMPLATES = Environment(
    loader=PackageLoader("airmend.batch"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
TEMPLATES.filters["thousands"] = "{:,}".format
TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def render_page(template: str, **values: Any) -> str:
    return TEMPLATES.get_template(template).render(values)
