"""Pointing at plots, and measuring what the browser shows."""

PIXEL = """(plot, [x, y]) => {
    const {xaxis, yaxis} = plot._fullLayout, box = plot.getBoundingClientRect();
    return [box.left + xaxis._offset + xaxis.d2p(x), box.top + yaxis._offset + yaxis.d2p(y)];
}"""
WIDTHS = (1366, 700, 420)
OVERLAPS = """() => {
    const parts = [".xtick text", ".ytick text", ".g-xtitle text", ".g-ytitle text", ".cbaxis text"];
    const labels = document.querySelectorAll([...parts, ".legend > *", "nav a", "figcaption", "h2", "h3"].join());
    const boxes = [...labels].map((label) => ({text: label.textContent, box: label.getBoundingClientRect()}));
    const meet = (a, b) => a.left < b.right && b.left < a.right && a.top + 1 < b.bottom && b.top + 1 < a.bottom;
    const pairs = boxes.flatMap((a, at) => boxes.slice(0, at).filter((b) => meet(a.box, b.box)).map((b) => [a, b]));
    const outside = boxes.filter(({box}) => box.left < 0 || box.right > innerWidth).map((each) => [each]);
    return [...pairs, ...outside].map((each) => each.map(({text}) => text));
}"""
CUT_CELLS = """(frame) => [...frame.querySelectorAll("th, tr:nth-child(-n + 30) td")].filter((cell) => {
    const [own, room] = [cell, frame].map((each) => each.getBoundingClientRect());
    return own.right > Math.min(room.right, innerWidth) || cell.scrollWidth > cell.clientWidth + 1;
}).map((cell) => cell.textContent)"""
FITTED = """() => [...document.querySelectorAll(".js-plotly-plot")].every((x) => x.layout.width === x.clientWidth)"""


def settle(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def resize(page, width):
    page.set_viewport_size({"width": width, "height": 900})
    settle(page)
    assert page.evaluate(FITTED)


def cut_cells(page):
    """The cells that a reader who scrolls down the page would not see whole."""
    cut = []
    for frame in page.locator(".scroll").all():
        frame.evaluate("(frame) => frame.scrollIntoView()")
        settle(page)
        settle(page)
        cut += frame.evaluate(CUT_CELLS)
    return cut


def draw_every_map(page):
    page.evaluate("dispatchEvent(new Event('beforeprint'))")


def point_at(page, selector, x, y):
    plot = page.locator(selector).first
    plot.scroll_into_view_if_needed()
    plot.locator(".nsewdrag").wait_for()
    settle(page)
    page.mouse.move(*plot.evaluate(PIXEL, [x, y]))


def shown_range(page, selector, axis):
    """Of a log axis."""
    return [10**end for end in page.locator(selector).first.evaluate(f"plot => plot.layout.{axis}.range")]


def trace(page, selector, name):
    return page.locator(selector).first.evaluate("(plot, name) => plot.data.find((x) => x.name === name)", name)


def is_on_top(locator):
    """Whether both its ends can be seen and clicked."""
    return locator.evaluate("""(node) => {
        const {left, right, top, bottom} = node.getBoundingClientRect();
        return [left + 2, right - 2].every((x) => node.contains(document.elementFromPoint(x, (top + bottom) / 2)));
    }""")
