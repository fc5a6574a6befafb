"""Reading a page as a person would."""

_DRAWN = """view => {
    const chart = Chart.getChart(view.firstChild);
    return chart.data.datasets.map(({label, data}) => [label, data.map((p) => p.x ? p.y : p)]);
}"""


def chart(page, name):
    return page.get_by_role("img", name=name).first


def lines(page, name):
    """The values that the chart whose description holds `name` has drawn, by line."""
    drawn = chart(page, name).evaluate(_DRAWN)
    return {label: [value for value in values if value is not None] for label, values in drawn}


def marks(page, name):
    script = "view => Chart.getChart(view.firstChild).config.options.marks.all.map(m => m.label)"
    return chart(page, name).evaluate(script)


def span(page, name):
    """The seconds that a time chart covers."""
    script = "view => { const {x} = Chart.getChart(view.firstChild).scales; return x.max - x.min }"
    return chart(page, name).evaluate(script)


def tooltip(page, name, ts):
    """What the pointer reads at that time."""
    view = chart(page, name)
    x = view.evaluate("(v, ts) => Chart.getChart(v.firstChild).scales.x.getPixelForValue(ts)", ts)
    view.hover(position={"x": x, "y": 20})
    body = "v => Chart.getChart(v.firstChild).tooltip.body?.flatMap((each) => each.lines)"
    return page.wait_for_function(body, arg=view.element_handle()).json_value()


def card(page, title):
    return page.locator("section.card", has=page.get_by_role("heading", name=title, exact=True))


def confirm(page, verb):
    page.get_by_role("dialog").get_by_role("button", name=verb).click()


def sign_in(page, token):
    page.get_by_label("Operator token").fill(token)
    page.keyboard.press("Enter")
