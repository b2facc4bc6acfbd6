"""Small trace.dat files for fuzz_tracedat: one as flightrec writes them, and one as trace-cmd does."""

import struct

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


def page(flags):
    event = struct.pack("<HHIHH4s", 7, 0, 11, 12, 4, b"abc")
    records = struct.pack("<I", 4 | 5 << 5) + event + struct.pack("<IHHIQ", 4, 4, 0, 11, 0xFFFF1004)
    records += struct.pack("<8I", 30, 1, 31, 2, 29 | 32, 4, 0, 20) + event
    return (struct.pack("<QQ", 1000, len(records) | flags) + records + struct.pack("<Q", 3)).ljust(PAGE, b"\0")


def trace(options):
    head = b"\x17\x08\x44tracing6\0\0\x08" + struct.pack("<I", PAGE)
    head += b"header_page\0" + sized(8, HEADER_PAGE) + b"header_event\0" + sized(8, b"")
    head += struct.pack("<I", 1) + sized(8, STACK) + struct.pack("<I5sI", 1, b"demo", 1) + sized(8, EVENT)
    head += sized(4, b"ffff1000 T first\n") + sized(4, b"") + sized(8, b"11 helper\n") + struct.pack("<I", 2)
    head += b"options  \0" + b"".join(struct.pack("<H", key) + sized(4, data) for key, data in options.items())
    head += b"\0\0flyrecord\0" + struct.pack("<4Q", 4 * PAGE, 2 * PAGE, 6 * PAGE, PAGE)
    return head.ljust(4 * PAGE, b"\0") + page(0) + page(3 << 30) + page(1 << 31)


def seeds(folder):
    threads = struct.pack("<HB", 1, 0) + b"".join(struct.pack("<QII", at, 11, at) + b"a\0b\0" for at in (0, 2000))
    (folder / "ours").write_bytes(trace({7: b"1000\0", 0x4652: threads}))
    (folder / "foreign").write_bytes(trace({1: b"0x10\0", 14: struct.pack("<IIQ", 3, 1, 0)}))
