"""Windows' constants, and the blocks that the calls take, as they are laid out on x86-64."""

import struct
import uuid
from dataclasses import astuple, dataclass

from harness import etl_files as etl

INVALID_FUNCTION, PATH_NOT_FOUND, ACCESS_DENIED, INVALID_HANDLE, BAD_LENGTH, NOT_SUPPORTED = 1, 3, 5, 6, 24, 50
INVALID_PARAMETER, DISK_FULL, INSUFFICIENT_BUFFER, BAD_PATHNAME, ALREADY_EXISTS = 87, 112, 122, 161, 183
MORE_DATA, ARITHMETIC_OVERFLOW, NOT_FOUND, CANCELLED, NO_SYSTEM_RESOURCES = 234, 534, 1168, 1223, 1450
TIMEOUT, LOG_FILE_FULL, GUID_NOT_FOUND, INSTANCE_NOT_FOUND, CLOSE_PENDING = 1460, 1502, 4200, 4201, 7007

SEQUENTIAL, CIRCULAR, APPEND, NEW_FILE, MILLISECOND_TIMER = 0x1, 0x2, 0x4, 0x8, 0x10
PREALLOCATE, REAL_TIME, BUFFERING, PRIVATE, SIZE_IN_KB = 0x20, 0x100, 0x400, 0x800, 0x2000
PAGED, SYSTEM_LOGGER, INDEPENDENT, ONE_BUFFER = 0x01000000, 0x02000000, 0x08000000, 0x10000000
STOP_ON_SHUTDOWN, PERSIST_ON_SHUTDOWN = 0x00400000, 0x00800000
TRACED_GUID = 0x20000

QUERY, STOP, UPDATE, FLUSH = range(4)
DISABLE, ENABLE, CAPTURE_STATE = range(3)
FILTER_ARGUMENTS, FILTER_HANDLE, FILTER_PID, FILTER_EVENT_ID = 0, 0x80000002, 0x80000004, 0x80000200
FILTER_EXECUTABLE, FILTER_STACKS = 0x80000008, 0x80001000
PROPERTY_STACK = 0x4
STACK_TRACING, SAMPLING_INTERVAL = 3, 5
INFINITE = 0xFFFFFFFF
CONSUME_REAL_TIME, CONSUME_RAW_TIME, CONSUME_RECORDS = 0x100, 0x1000, 0x10000000

PROCESSES, THREADS, IMAGES, DISK_IO, FILE_NAMES, SAMPLES = 0x1, 0x2, 0x4, 0x100, 0x200, 0x01000000
SYSTEM_CONTROL = uuid.UUID("9e814aad-3204-11d2-9a82-006008a86939")
LOST_EVENTS = uuid.UUID("6a399ae0-4bc6-4de9-870b-3657f8947e7e")
KERNEL_RUNDOWN = uuid.UUID("3b9c9951-3480-4220-9377-9c8e5184f5cd")
HEAP = uuid.UUID("222962ab-6180-4b88-a825-346b75f2a24a")
LONGEST_NAME = 1024

# For each kernel group: its GUID, the flag that turns it on, and the opcodes that have a flag of their own.
KERNEL_GROUPS = {
    etl.HEADER: ("68fdd900-4a3e-11d1-84f4-0000f80464e3", 0, {}),
    etl.DISK: ("3d6fa8d4-fe05-11d0-9dda-00c04fd7ba7c", DISK_IO, {12: 0x400, 13: 0x400, 15: 0x400}),
    etl.MEMORY: ("3d6fa8d3-fe05-11d0-9dda-00c04fd7ba7c", 0x1000, {32: 0x2000}),
    etl.PROCESS: ("3d6fa8d0-fe05-11d0-9dda-00c04fd7ba7c", PROCESSES, {10: IMAGES}),
    etl.FILE: (
        "90cbdc39-4a3e-11d1-84f4-0000f80464e3",
        0x04000000,
        {76: 0x02000000} | dict.fromkeys((0, 32, 35, 36), FILE_NAMES),
    ),
    etl.THREAD: ("3d6fa8d1-fe05-11d0-9dda-00c04fd7ba7c", THREADS, {36: 0x10, 50: 0x800}),
    etl.TCP: ("9a280ac0-c8e0-11d1-84e2-00c04fb998a2", 0x10000, {}),
    etl.UDP: ("bf3a50c5-a9c9-4988-a005-2df0b7c80f80", 0x10000, {}),
    etl.REGISTRY: ("ae53722e-c863-11d2-8659-00c04fa321a1", 0x20000, {}),
    etl.PROFILE: ("ce1dbfb4-137e-4da6-87b0-3f59aa102cbc", SAMPLES, {}),
    etl.HEAP: (str(HEAP), 0, {}),
    etl.IMAGE: ("2cb15d1d-5fc1-11d2-abe1-00a0c911f518", IMAGES, {}),
    etl.STACK: ("def2fe46-7bd6-4b80-bd94-f57fe20d0ce3", 0, {}),
}


class Refusal(Exception):
    """A call's Win32 error."""

    def __init__(self, code):
        super().__init__(code)
        self.code = code


def require(condition, code):
    if not condition:
        raise Refusal(code)


def kernel_guid(record):
    is_image_load = (record.group, record.opcode) == (etl.PROCESS, 10)
    return uuid.UUID(KERNEL_GROUPS[etl.IMAGE if is_image_load else record.group][0])


def kernel_flag(record):
    _, flag, exceptions = KERNEL_GROUPS.get(record.group, (None, 0, {}))
    return exceptions.get(record.opcode, flag)


def read_wide(data, offset=0):
    """None when the text has no end."""
    text, end, _ = bytes(data[offset:]).decode("utf-16-le", "replace").partition("\0")
    return text if end else None


@dataclass
class Properties:
    """EVENT_TRACE_PROPERTIES, which the session's name and its file's follow in one block."""

    LAYOUT = struct.Struct("<I4xQ8x16sII7I4x6IQII")

    size: int = 0
    handle: int = 0
    guid: bytes = bytes(16)
    clock: int = 0
    flags: int = 0
    buffer_kilobytes: int = 0
    min_buffers: int = 0
    max_buffers: int = 0
    max_file_size: int = 0
    mode: int = 0
    flush_timer: int = 0
    enable_flags: int = 0
    buffers: int = 0
    free_buffers: int = 0
    events_lost: int = 0
    buffers_written: int = 0
    log_buffers_lost: int = 0
    real_time_buffers_lost: int = 0
    writer_thread: int = 0
    file_offset: int = 0
    name_offset: int = 0

    @classmethod
    def read(cls, block):
        require(block, INVALID_PARAMETER)
        require(len(block) >= cls.LAYOUT.size, BAD_LENGTH)
        properties = cls(*cls.LAYOUT.unpack_from(block))
        require(properties.size >= cls.LAYOUT.size, BAD_LENGTH)
        for offset in properties.file_offset, properties.name_offset:
            require(offset == 0 or (cls.LAYOUT.size <= offset < properties.size and offset % 2 == 0), INVALID_PARAMETER)
        return properties

    def file_name(self, block):
        name = read_wide(block, self.file_offset) if self.file_offset else ""
        require(name is not None and len(name) <= LONGEST_NAME, INVALID_PARAMETER)
        return name

    def write(self, block, name, file_name):
        """False when a name does not fit before the other, or before the block's end."""
        self.LAYOUT.pack_into(block, 0, *astuple(self))
        fits = True
        for offset, text in (self.name_offset, etl.wide(name)), (self.file_offset, etl.wide(file_name)):
            end = offset + len(text)
            if offset and end > min(at for at in (self.name_offset, self.file_offset, self.size) if at > offset):
                fits = False
            elif offset:
                block[offset:end] = text
        return fits
