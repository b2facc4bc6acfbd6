"""Small trace.dat files: as flightrec writes them, and as trace-cmd does in each version and compression."""

import struct

from harness.printk import printk_file
from harness.tracedat import PAGE, page, version_6, version_7


def seeds(folder):
    threads = struct.pack("<HB", 1, 0) + b"".join(struct.pack("<QII", at, 11, at) + b"a\0b\0" for at in (0, 2000))
    ours = [(7, b"1000\0"), (0x4652, threads)]
    foreign = [(1, b"0x10\0"), (2, b"CPU: 0\ndropped events: 2\n\0"), (14, struct.pack("<IIQ", 3, 1, 0))]
    (folder / "printk").write_bytes(printk_file(8))
    (folder / "ours").write_bytes(version_6(ours))
    (folder / "foreign").write_bytes(version_6(foreign))
    instances = [(PAGE, {0: [page(), page(3 << 30)], 3: [page(1 << 31)]}), (2 * PAGE, {1: [page(size=2 * PAGE)]})]
    for compression, options in ("none", ours), ("zlib", foreign), ("zstd", foreign):
        (folder / compression).write_bytes(version_7(compression, instances, options))
