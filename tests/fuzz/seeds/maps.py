"""Lines of /proc/PID/maps, and the ends of .NET methods."""

MAPS = """\
1000-2000 r--p 00000000 fe:00 77 /opt/shop/shop
2000-5000 r-xp 00001000 fe:00 77 /opt/shop/shop (deleted)
4000-8000 r-xs 00000000 00:01 9 /memfd:doublemapper (deleted)
7000-9000 rwxp 00000000 00:00 0
a000-b000 r-xp 00000000 00:00 0 [vdso]
"""


def seeds(folder):
    (folder / "maps").write_text(MAPS)
    (folder / "small").write_bytes(bytes(24) + bytes.fromhex("4883c408 5b 415f c3"))
    (folder / "loop").write_bytes(bytes(10) + bytes.fromhex("488d7db0 be1b000000 e800000000 4881c490000000 5d c3"))
