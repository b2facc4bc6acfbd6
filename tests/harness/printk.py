"""Writes a trace.dat of trace_printk's events, for a 32-bit or a 64-bit kernel, that trace-cmd reads too."""

import struct

from harness.tracedat import sized

PAGE = 4096
COMMON = """format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;
\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;

"""


def field(declaration, offset, size):
    return f"\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:0;\n"


def printk_file(long_size):
    word = "Q" if long_size == 8 else "I"
    base = 0xFFFFFFFF81000000 if long_size == 8 else 0xC0100000
    ip, second = field("unsigned long ip", 8, long_size), 8 + long_size
    formats = {
        ("print", 5): ip + field("char buf[]", second, 0) + '\nprint fmt: "%ps: %s", (void *)REC->ip, REC->buf\n',
        ("bprint", 6): ip + field("const char * fmt", second, long_size) + field("u32 buf[]", second + long_size, 0)
        + '\nprint fmt: "%ps: %s", (void *)REC->ip, REC->fmt\n',
        ("bputs", 14): ip + field("const char * str", second, long_size)
        + '\nprint fmt: "%ps: %s", (void *)REC->ip, REC->str\n',
    }
    calls = [
        (r"cpu=%d load=%ld bytes=%llu mask=%#06x 100%%\n", struct.pack(f"<i{word.lower()}QI", -3, 7, 1 << 40, 0xAB)),
        (r"%s took %5u| at %lx\n", b"sda1\0\0\0\0" + struct.pack(f"<I{word}", 12, base)),
        (r"from %ps and %pS\n", struct.pack(f"<2{word}", base + 0x104, base + 0x10)),
    ]
    records = [(6, struct.pack(f"<{word}", base + 0x900 + 64 * n) + packed) for n, (_, packed) in enumerate(calls)]
    records += [(14, struct.pack(f"<{word}", base + 0x800)), (5, b"plain text\n\0")]
    texts = [(base + 0x900 + 64 * n, text) for n, (text, _) in enumerate(calls)] + [(base + 0x800, r"no arguments\n")]
    data = b""
    for kind, rest in records:
        body = struct.pack(f"<HHI{word}", kind, 0, 11, base + 0x20) + rest
        body += bytes(-len(body) % 4)
        data += struct.pack("<I", len(body) // 4 | 1000 << 5) + body
    page = field(" u64 timestamp", 0, 8) + field(" local_t commit", 8, long_size)
    page += field(" char data", second, PAGE - second)
    head = b"\x17\x08\x44tracing6\0\0" + struct.pack("<BI", long_size, PAGE)
    head += b"header_page\0" + sized(8, page.encode()) + b"header_event\0" + sized(8, b"") + struct.pack("<I", 3)
    for (name, number), text in formats.items():
        head += sized(8, f"name: {name}\nID: {number}\n{COMMON}{text}".encode())
    symbols = f"{base:x} T first\n{base + 0x100:x} T second\n{base + 0x200:x} T last\n"
    head += bytes(4) + sized(4, symbols.encode()) + sized(4, "".join(f'{a:#x} : "{t}"\n' for a, t in texts).encode())
    head += sized(8, b"11 helper\n") + struct.pack("<I", 1) + b"flyrecord\0" + struct.pack("<QQ", PAGE, PAGE)
    return head.ljust(PAGE, b"\0") + (struct.pack(f"<Q{word}", 10**9, len(data)) + data).ljust(PAGE, b"\0")
