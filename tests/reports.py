"""For tests of the reports' pages."""

# Text that is under 11 px high, or that sticks out of its card or of the screen.
UNREADABLE = """
const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), found = [];
while (walker.nextNode()) {
  const text = walker.currentNode, range = new Range();
  range.selectNode(text);
  const box = range.getBoundingClientRect();
  if (!text.data.trim() || !box.width) continue;
  const room = (text.parentElement.closest(".card") ?? document.body).getBoundingClientRect();
  if (box.height < 11 || box.left < room.left || box.right > Math.min(room.right, screen.width)) found.push(text.data);
}
return found;
"""


def open_page(browser, path, width):
    """A narrow screen is a phone's."""
    size = {"width": width, "height": 900, "screenWidth": width, "screenHeight": 900}
    browser.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride", size | {"deviceScaleFactor": 1, "mobile": width < 500}
    )
    browser.get(path.as_uri())


def unreadable(browser):
    return browser.execute_script(UNREADABLE)
