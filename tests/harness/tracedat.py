"""Writes small trace.dat files, for the fuzzer and for damage. Each page has two events."""

import struct
import zlib

PAGE = 256
HEADER_PAGE = b"field: local_t commit; offset:8; size:8; signed:1;\nfield: char data; offset:16; size:240; signed:0;\n"
STACK = b"name: kernel_stack\nID: 4\nfield:unsigned long caller[8]; offset:8; size:64; signed:0;\n"
EVENT = b"""name: tick
ID: 7
field:int common_pid; offset:4; size:4; signed:1;
field:__data_loc char[] path; offset:8; size:4; signed:0;
field:__rel_loc u16[] list; offset:8; size:4; signed:0;
field:const char * name; offset:8; size:8; signed:0;
field:__u8 saddr[4]; offset:12; size:4; signed:0;
field:int dfd; offset:8; size:8; signed:0;
print fmt: ""
"""


def sized(width, data):
    return len(data).to_bytes(width, "little") + data


def page(flags=0, size=PAGE):
    event = struct.pack("<HHIHH4s", 7, 0, 11, 12, 4, b"abc")
    records = struct.pack("<I", 4 | 5 << 5) + event + struct.pack("<IHHIQ", 4, 4, 0, 11, 0xFFFF1004)
    records += struct.pack("<8I", 30, 1, 31, 2, 29 | 32, 4, 0, 20) + event
    return (struct.pack("<QQ", 1000, len(records) | flags) + records + struct.pack("<Q", 3)).ljust(size, b"\0")


# What both versions hold, by the id of its section in version 7.
PARTS = {
    16: b"header_page\0" + sized(8, HEADER_PAGE) + b"header_event\0" + sized(8, b""),
    17: struct.pack("<I", 1) + sized(8, STACK),
    18: struct.pack("<I5sI", 1, b"demo", 1) + sized(8, EVENT),
    19: sized(4, b"ffff1000 T first\n"),
    20: sized(4, b""),
    21: sized(8, b"11 helper\n"),
}


def start(version):
    return b"\x17\x08\x44tracing%d\0\0\x08" % version + struct.pack("<I", PAGE)


def listed(options):
    return b"".join(struct.pack("<H", key) + sized(4, data) for key, data in options)


def version_6(options):
    head = start(6) + b"".join(PARTS.values()) + struct.pack("<I", 2) + b"options  \0" + listed(options)
    head += b"\0\0flyrecord\0" + struct.pack("<4Q", 4 * PAGE, 2 * PAGE, 6 * PAGE, PAGE)
    return head.ljust(4 * PAGE, b"\0") + page() + page(3 << 30) + page(1 << 31)


def zstd_frame(data):
    """One block, stored as it is."""
    return b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", len(data)) + (len(data) << 3 | 1).to_bytes(3, "little") + data


def block(compression, data):
    packed = zlib.compress(data) if compression == "zlib" else zstd_frame(data)
    return struct.pack("<II", len(packed), len(data)) + packed


def section(key, content, is_compressed=False):
    return struct.pack("<HHI", key, is_compressed, 0) + sized(8, content)


def version_7(compression, instances, options=()):
    """Each instance is a page size and {cpu: pages}. Compressed, each page is a block of its own."""
    is_compressed = compression != "none"
    head = start(7) + compression.encode() + b"\0" + b"1\0"
    body, options = bytearray(len(head) + 8), list(options)
    for key, content in PARTS.items():
        options.append((key, struct.pack("<Q", len(body))))
        body += section(key, block(compression, content) if is_compressed else content, is_compressed)
    tables = []
    for number, (size, cpus) in enumerate(instances):
        table = struct.pack("<Q", len(body)) + b"i%d\0local\0" % number + struct.pack("<II", size, len(cpus))
        content = b""
        for cpu, pages in cpus.items():
            data = b"".join(block(compression, each) if is_compressed else each for each in pages)
            table += struct.pack("<IQQ", cpu, len(body) + 16 + len(content), len(data))
            content += struct.pack("<I", len(pages)) * is_compressed + data
        tables.append((3, table))
        body += section(3, content, is_compressed)
    last = len(body)
    body += section(0, listed([*tables, (0, bytes(8))]))
    struct.pack_into(f"<{len(head)}sQ", body, 0, head, len(body))
    return bytes(body + section(0, listed([*options, (0, struct.pack("<Q", last))])))
