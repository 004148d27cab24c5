"""Headless Chromium at 1280x720, driven over its DevTools pipe with real mouse and key events."""

import base64
import json
import os
import select
import subprocess

FLAGS = (
    "--headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking --disable-component-update "
    "--disable-dev-shm-usage --remote-debugging-pipe"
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
        self.call("Emulation.setDeviceMetricsOverride", width=1280, height=720, deviceScaleFactor=1, mobile=False)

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
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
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

    def press(self, key, code):
        for kind in ("rawKeyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code)

    def pick(self, selector, text):
        """An option of a menu, whose list a headless browser does not show."""
        self.evaluate(
            f"{{ const menu = document.querySelector({json.dumps(selector)}); menu.value = {json.dumps(text)};"
            "menu.dispatchEvent(new Event('change')) }"
        )

    def settle(self):
        self.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def in_view(self, selector):
        """The texts of the elements that the reader can see whole."""
        self.settle()
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].filter(e => {{"
            "const box = e.getBoundingClientRect();"
            "return [[box.left + 6, box.top + 3], [box.right - 6, box.bottom - 3]]"
            ".every(point => e.contains(document.elementFromPoint(...point))) }).map(e => e.textContent)"
        )

    def screenshot(self):
        self.settle()
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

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
