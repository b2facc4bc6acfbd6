"""Making the three files that leave a machine, and looking through every byte of them."""

import base64
import gzip
import re
import zipfile

from harness.program import flightrec

OUTPUTS = {"pack": "zip", "report": "html", "export": "json"}


def share(source, folder, *options, status=0):
    """Returns the pack's path, and the content of all that was written, by name."""
    folder.mkdir(exist_ok=True)
    written = {}
    for command, extension in OUTPUTS.items():
        path = folder / f"out.{extension}"
        flightrec(command, source, "-o", path, *options, status=status)
        written[path.name] = path.read_bytes()
    with zipfile.ZipFile(folder / "out.zip") as archive:
        archive.extractall(folder / "unpacked")
        written |= {name: archive.read(name) for name in archive.namelist()}
    for name in ("out.html", "report.html"):
        for packed in re.findall(rb"H4sI[\w+/=]+", written[name]):
            written[name] += gzip.decompress(base64.b64decode(packed))
    return folder / "out.zip", written


def spellings(text):
    plain = [text.encode(encoding) for encoding in ("utf-8", "utf-16-le", "utf-16-be")]
    return plain + [each.hex().encode() for each in plain] + [text.encode("unicode_escape").replace(b"\\x", b"\\u00")]


def places_of(text, written):
    forms = spellings(text)
    return {name for name, content in written.items() if text in name or any(form in content for form in forms)}


def leaks(texts, written):
    return {text: places for text in texts if (places := places_of(text, written))}


def outline(events):
    """What cleaning must never change."""
    keys = ("time", "provider", "event", "pid", "tid", "process", "activity", "stack")
    return [[*map(event.get, keys), list(event["fields"])] for event in events]
