"""Times the HTML page in Chromium at 1280x720, on the corpus's largest kernels.

    python tools/page_speed.py [COUNT]

Times are by the wall clock, until the browser has drawn two frames. Clicks are spread over the IR and the assembly, and
the slowest is shown. The exit status is 1 if a page takes more than a limit.
"""

import shutil
import sys
import tempfile
from pathlib import Path
from time import perf_counter

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

from browser import Browser  # noqa: E402

from dagisel import views  # noqa: E402

OPEN_LIMIT, CLICK_LIMIT = 2.0, 0.2  # seconds
CLICKS = 10  # in each pane


def timed(browser, action, *arguments):
    start = perf_counter()
    action(*arguments)
    browser.settle()
    return perf_counter() - start


def measure(browser, path):
    page = views.page(path.read_text(), "gfx1100", retarget=True)
    opening, clicks = timed(browser, browser.open, page), []
    for selector in ("[data-view=IR] .live", "[data-view=assembly] .live"):
        rows = browser.texts(selector)
        clicks += [timed(browser, browser.click, selector, row) for row in rows[:: len(rows) // CLICKS + 1]]
    name = path.parent.relative_to(ROOT / "tests/corpus")
    print(f"{name}: {len(page) / 1e6:.1f} MB, opens in {opening:.2f} s, answers a click in {max(clicks):.2f} s")
    return opening <= OPEN_LIMIT and max(clicks) <= CLICK_LIMIT


def main():
    files = sorted((ROOT / "tests/corpus").glob("*/*/*.ll"), key=lambda path: -path.stat().st_size)
    largest = [path for path in files if path.stem != "gfx1200"][: int(sys.argv[1]) if sys.argv[1:] else 4]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        browser = Browser(shutil.which("chromium") or "chromium-browser", Path(folder))
        try:
            browser.attach()
            return int(not all([measure(browser, path) for path in largest]))  # noqa: C419
        finally:
            browser.close()


if __name__ == "__main__":
    sys.exit(main())
