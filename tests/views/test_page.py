"""The HTML page in headless Chromium, driven over its DevTools pipe with real mouse events."""

import json
import os
import select
import shutil
import subprocess

import pytest
from oracles import tool
from test_views import AWKWARD, SAXPY, TWO_KERNELS

from dagisel import views

PANES = ["IR", *views.STAGES, "assembly"]
FLAGS = (
    "--headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking --disable-component-update "
    "--disable-dev-shm-usage --window-size=1900,1000 --remote-debugging-pipe"
).split()


class Browser:
    def __init__(self, program, folder):
        self.folder = folder
        # Chromium reads commands from descriptor 3 and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *FLAGS]
        command += [f"--user-data-dir={folder / 'profile'}", "--host-resolver-rules=MAP * ~NOTFOUND"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.unread = b""
        self.events = []
        self.session = {}

    def attach(self):
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self.call(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], 60)[0], "Chromium does not answer"
            data = os.read(self.process.stdout.fileno(), 1 << 16)
            assert data, "Chromium has exited"
            self.unread += data
        message, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self.process.stdin.write(
            json.dumps({"id": 1, "method": method, "params": params} | self.session).encode() + b"\0"
        )
        while "id" not in (message := self.receive()):
            pass
        return message["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, page):
        path = self.folder / f"page{len(list(self.folder.iterdir()))}.html"
        path.write_text(page, encoding="utf-8")
        self.events.clear()
        self.url = path.as_uri()
        self.call("Page.navigate", url=self.url)
        while not self.evaluate(f"location.href == {json.dumps(self.url)} && document.readyState == 'complete'"):
            self.receive()

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.textContent)")

    def click(self, selector, text=""):
        x, y = self.evaluate(
            f"{{ const e = [...document.querySelectorAll({json.dumps(selector)})]"
            f".find(e => e.textContent.includes({json.dumps(text)}));"
            "e.scrollIntoView({block: 'center', inline: 'start'}); const box = e.getBoundingClientRect();"
            "[box.left + Math.min(20, box.width / 2), box.top + box.height / 2] }"
        )
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def assert_quiet(self):
        requests = {request["request"]["url"] for request in self.seen("Network.requestWillBeSent")}
        assert requests - {"data:,"} == {self.url}
        assert self.seen("Runtime.exceptionThrown") == self.seen("Log.entryAdded") == []

    def close(self):
        self.process.stdin.close()  # which ends Chromium
        try:
            self.process.wait(10)
        finally:
            self.process.kill()
            self.process.stdout.close()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not installed")
    browser = Browser(program, tmp_path_factory.mktemp("browser"))
    try:
        browser.attach()
        yield browser
    finally:
        browser.close()


def test_a_click_lights_every_pane_and_names_the_rule(browser):
    browser.open(views.page(SAXPY, "gfx1100"))
    browser.click("#IR [data-keys]", "%product = ")
    lit = {pane: " ".join(browser.texts(f"#{pane} .rows .lit")) for pane in PANES}
    assert all("fmul" in lit[pane] for pane in PANES[:4]) and all("v_fma" in lit[pane] for pane in PANES[4:])
    assert "contract_add (targets/select.rules:" in browser.texts("#account")[0]
    browser.click("#assembly [data-keys]", "global_store_b32")
    assert ["store float %sum" in text for text in browser.texts("#IR .lit")] == [True]
    browser.click("header input[value=built]")
    assert browser.evaluate("document.getElementById('built').offsetWidth") == 0
    browser.assert_quiet()


def test_a_node_in_a_picture_can_be_clicked(browser):
    tool("dot")
    browser.open(views.page(SAXPY, "gfx1100"))
    browser.click("#combined button")
    browser.click("#combined g[data-keys]", "shl")
    assert "%first = mul" in browser.texts("#IR .lit")[0] and "times_power_of_two" in browser.texts("#account")[0]
    browser.assert_quiet()


def test_names_stay_text(browser):
    browser.open(views.page(AWKWARD, "gfx1100", name="<u>.ll"))
    assert browser.texts("img, i, u, b b") == [] and len(browser.texts("script")) == 1
    browser.click("#built .rows [data-keys]", "workitem")
    assert r'%"<img src=x>\22{}\0A" is divergent' in browser.texts("#account")[0]
    browser.assert_quiet()


def test_a_function_that_fails_keeps_its_early_stages():
    page = views.page(TWO_KERNELS, "gfx1100", function="first")
    assert "= fadd t1, t1" in page and "fadd on fp128 is not supported" in page
