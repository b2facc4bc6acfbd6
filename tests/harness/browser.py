"""Headless Chromium, driven through its DevTools protocol over a pair of pipes."""

import base64
import json
import os
import select
import subprocess

from harness.program import PATIENCE, require_tool, wait_until

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--remote-debugging-pipe",
]


class Browser:
    """One tab, for use in `with`. `errors` and `requests` are the page's since it was opened."""

    def __init__(self, profile):
        flags = [*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
        # Chromium reads commands from descriptor 3 and answers on 4.
        launch = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1 </dev/null', "sh", require_tool("chromium")]
        self.process = subprocess.Popen([*launch, *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.unread, self.last_id, self.session = b"", 0, {}
        self.errors, self.requests = [], []
        tab = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=tab, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.stdin.close()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self.process.stdout.close()

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "Chromium does not answer"
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        method, details = message.get("method"), message.get("params")
        if method == "Network.requestWillBeSent":
            self.requests.append(details["request"]["url"])
        elif method in ("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening"):
            self.errors.append(details)
        elif method == "Runtime.consoleAPICalled" and details["type"] in ("error", "warning"):
            self.errors.append(details)
        return message

    def call(self, method, **parameters):
        self.last_id += 1
        request = {"id": self.last_id, "method": method, "params": parameters, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self.receive()).get("id") != self.last_id:
            pass
        assert "error" not in message, message
        return message["result"]

    def open(self, url, dark=False, width=1280, height=900):
        self.errors, self.requests = [], []
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.call("Emulation.setEmulatedMedia", features=[scheme])
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.evaluate("window.isOldPage = true")
        self.call("Page.navigate", url=url)
        wait_until(lambda: self.evaluate("!window.isOldPage && document.readyState === 'complete'"), "the page")

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def on(self, selector, code):
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).{code}")

    def text(self, selector):
        return self.on(selector, "textContent")

    def press(self, key):
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key, text=key if len(key) == 1 else "")
        self.call("Input.dispatchKeyEvent", type="keyUp", key=key)

    def type(self, selector, text):
        self.on(selector, "focus()")
        self.on(selector, "select()")
        self.call("Input.insertText", text=text)

    def mouse(self, kind, x, y, **details):
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", x=x, y=y, **details)

    def box(self, selector):
        return self.on(selector, "getBoundingClientRect().toJSON()")

    def click_at(self, x, y):
        for kind in ("Moved", "Pressed", "Released"):
            self.mouse(kind, x, y, **{"button": "left", "clickCount": 1} if kind != "Moved" else {})
        self.wait_painted()

    def click(self, selector):
        """With the mouse, so that the focus moves too."""
        self.on(selector, "scrollIntoView({block: 'nearest'})")
        box = self.box(selector)
        self.click_at(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def choose(self, selector, value):
        self.on(selector, f"value = {json.dumps(value)}")
        self.on(selector, "dispatchEvent(new Event('change'))")
        self.wait_painted()

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map((each) => each.textContent)")

    def wait_painted(self):
        self.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def screenshot(self, path):
        self.wait_painted()
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
