"""Fills a template that extends `page.html`: one file that needs no other."""

import jinja2

from policies.model.wording import span


def render_page(package: str, template: str, **values: object) -> str:
    """`template` lies in the `templates` folder of `package`. Every value is escaped."""
    loaders = [jinja2.PackageLoader(each) for each in (package, "simulator.report")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["span"] = span
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(template).render(values)
