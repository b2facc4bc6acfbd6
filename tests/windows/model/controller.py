"""The controller's calls: their rules, limits and error codes. Each takes the caller's blocks and changes them."""

import struct
import uuid
from dataclasses import replace

from harness import etl_files as etl
from windows.model import win32
from windows.model.session import Session
from windows.model.win32 import Properties, Refusal, require

MOST_SESSIONS, MOST_SYSTEM_LOGGERS, MOST_SESSIONS_OF_A_PROVIDER = 64, 8 - 2, 8
KERNEL_LOGGER = "nt kernel logger"
HEAP_PIDS, HEAP_STACKS = 2, 3
OPEN_FILES = 0x10
FILE_MODES = win32.SEQUENTIAL | win32.CIRCULAR | win32.APPEND | win32.NEW_FILE
EXCLUSIONS = {
    win32.CIRCULAR: win32.SEQUENTIAL | win32.APPEND | win32.NEW_FILE,
    win32.BUFFERING: FILE_MODES | win32.REAL_TIME,
    win32.REAL_TIME: win32.APPEND | win32.PRIVATE,
    win32.SYSTEM_LOGGER: win32.PAGED,
    win32.INDEPENDENT: win32.PRIVATE,
    win32.STOP_ON_SHUTDOWN: win32.PERSIST_ON_SHUTDOWN,
}


def check_mode(etw, asked, file_name):
    for mode, excluded in EXCLUSIONS.items():
        require(not (asked.mode & mode and asked.mode & excluded), win32.INVALID_PARAMETER)
    require(asked.max_file_size or not asked.mode & (win32.CIRCULAR | win32.PREALLOCATE), win32.INVALID_PARAMETER)
    require(etw.unconfirmed.millisecond_timer or not asked.mode & win32.MILLISECOND_TIMER, win32.INVALID_PARAMETER)
    require(not asked.mode & (win32.PRIVATE | win32.APPEND | win32.NEW_FILE), win32.NOT_SUPPORTED)
    require(file_name or (asked.mode & (win32.REAL_TIME | win32.BUFFERING)), win32.BAD_PATHNAME)
    require(file_name or not asked.mode & FILE_MODES, win32.BAD_PATHNAME)


def check_file(etw, file_name, size):
    path = etw.unix_path(file_name)
    require(all(str(other.path).lower() != str(path).lower() for other in etw.sessions.values()), win32.BAD_PATHNAME)
    require(etw.free_disk >= size + (200 << 20), win32.DISK_FULL)


def check_rights(etw, mode):
    require(etw.rights == "administrator" or (etw.rights and not mode & win32.SYSTEM_LOGGER), win32.ACCESS_DENIED)


def check_room(etw, name, asked):
    for other in etw.sessions.values():
        require(other.name.lower() != name.lower() and other.guid.bytes_le != asked.guid, win32.ALREADY_EXISTS)
    if name.lower() in etw.lingering:
        etw.lingering.remove(name.lower())
        raise Refusal(win32.ALREADY_EXISTS)
    loggers = sum(bool(other.mode & win32.SYSTEM_LOGGER) for other in etw.sessions.values())
    require(len(etw.sessions) < MOST_SESSIONS, win32.NO_SYSTEM_RESOURCES)
    require(loggers < MOST_SYSTEM_LOGGERS or not asked.mode & win32.SYSTEM_LOGGER, win32.NO_SYSTEM_RESOURCES)


def read_extensions(block, asked):
    """Flags that have their top bit set lead to a list of items, each a row of numbers."""
    if asked.enable_flags >> 16 != 0x80FF:
        return {}
    at, items = asked.enable_flags & 0xFFFF, {}
    require(at + 4 <= asked.size, win32.INVALID_PARAMETER)
    words, count = struct.unpack_from("<HH", block, at)
    require(at + 4 * words <= asked.size, win32.INVALID_PARAMETER)
    rest = struct.unpack_from(f"<{words - 1}I", block, at + 4)
    for _ in range(count):
        size = rest[0] & 0xFFFF
        items[rest[0] >> 16], rest = rest[1:size], rest[size:]
    require(not rest, win32.INVALID_PARAMETER)
    return items


def start_trace(etw, name, block):
    etw.begin_call("start_trace", name)
    asked = Properties.read(block)
    file_name = asked.file_name(block)
    require(name and len(name) <= win32.LONGEST_NAME and asked.name_offset, win32.INVALID_PARAMETER)
    require(replace(asked).write(bytearray(block), name, file_name), win32.BAD_LENGTH)
    require(asked.flags & win32.TRACED_GUID and asked.clock <= 3, win32.INVALID_PARAMETER)
    require(asked.guid != win32.SYSTEM_CONTROL.bytes_le or name.lower() == KERNEL_LOGGER, win32.INVALID_PARAMETER)
    if name.lower() == KERNEL_LOGGER:
        asked.mode |= win32.SYSTEM_LOGGER
    check_mode(etw, asked, file_name)
    check_rights(etw, asked.mode)
    check_room(etw, name, asked)
    extensions = read_extensions(block, asked)
    if file_name:
        check_file(etw, file_name, asked.max_file_size << (10 if asked.mode & win32.SIZE_IN_KB else 20))
    # Logger ids are reused, so a handle kept after its session has stopped may come to name another's.
    handle = min(set(range(2, MOST_SESSIONS + 3)) - {other.handle for other in etw.sessions.values()})
    session = etw.sessions[name] = Session(etw, name, handle, asked, file_name)
    set_kernel_flags(etw, session, asked.enable_flags)
    if session.guid == win32.HEAP:
        session.heap_pids = set(extensions.get(HEAP_PIDS, ()))
        session.stack_walks = {(win32.HEAP, hook & 0xFF) for hook in extensions.get(HEAP_STACKS, ()) if hook >> 8 == 16}
    session.describe(block, asked)
    return handle


def set_kernel_flags(etw, session, flags):
    if not session.mode & win32.SYSTEM_LOGGER:
        return
    added, session.enable_flags = flags & ~session.enable_flags, flags
    if added:
        etw.machine.run_down(session, added, at_end=False)


def find_session(etw, handle, name=None):
    require(handle or name, win32.INVALID_PARAMETER)
    for session in etw.sessions.values():
        if session.name.lower() == name.lower() if name else session.handle == handle:
            return session
    raise Refusal(win32.INSTANCE_NOT_FOUND)


def update(etw, session, asked, file_name):
    require(asked.flags & win32.TRACED_GUID, win32.INVALID_PARAMETER)
    require(not (asked.mode & win32.REAL_TIME and session.mode & win32.BUFFERING), win32.INVALID_PARAMETER)
    if file_name:
        require(file_name.lower() != session.file_name.lower(), win32.INVALID_PARAMETER)
        require(not session.mode & win32.BUFFERING, win32.INVALID_PARAMETER)
        check_file(etw, file_name, session.max_bytes)
        if session.last_call == "flush":
            etw.violations.append(f"{session.name} was flushed just before a switch, which can lose events")
        session.switch_file(file_name)
        if etw.unconfirmed.switch_adds_rundown:
            etw.machine.run_down(session, session.enable_flags, at_end=False)
    session.mode = session.mode & ~win32.REAL_TIME | asked.mode & win32.REAL_TIME
    session.flush_timer = asked.flush_timer or session.flush_timer
    session.max_buffers = max(asked.max_buffers or session.max_buffers, session.min_buffers)
    set_kernel_flags(etw, session, asked.enable_flags)


def flush(etw, session, file_name):
    if session.mode & win32.BUFFERING:
        require(file_name or session.file_name, win32.BAD_PATHNAME)
        check_file(etw, file_name or session.file_name, session.min_buffers * session.buffer_size)
        session.save_memory(file_name or session.file_name)
        return
    session.flush()
    if session.log and etw.unconfirmed.flush_updates_header:
        session.log.write_header(is_final=False)


def control_trace(etw, handle, name, block, code):
    require(code <= win32.FLUSH, win32.INVALID_PARAMETER)
    call = ("query", "stop", "update", "flush")[code]
    etw.begin_call(call, name or etw.name_of(handle))
    asked = Properties.read(block)
    session = find_session(etw, handle, name)
    check_rights(etw, session.mode)
    if code == win32.UPDATE:
        update(etw, session, asked, asked.file_name(block))
    elif code == win32.FLUSH:
        flush(etw, session, asked.file_name(block))
    elif code == win32.STOP:
        etw.stop(session.name)
    session.last_call = session.last_call if code == win32.QUERY else call
    require(session.describe(block, asked), win32.MORE_DATA)


def query_all_traces(etw, blocks):
    """Returns the status, since a count comes with an error too."""
    etw.begin_call("query_all_traces")
    require(0 < len(blocks) <= MOST_SESSIONS, win32.INVALID_PARAMETER)
    sessions = list(etw.sessions.values()) if etw.rights else []
    fits = [session.describe(block, Properties.read(block)) for session, block in zip(sessions, blocks)]
    return 0 if all(fits) and len(sessions) <= len(blocks) else win32.MORE_DATA, len(sessions)


def read_filters(etw, filters, enablement, hosts):
    require(len({kind for kind, _ in filters}) == len(filters), win32.INVALID_PARAMETER)
    for kind, data in filters:
        require(len(data) <= 1024, win32.INVALID_PARAMETER)
        if kind in (win32.FILTER_EVENT_ID, win32.FILTER_STACKS):
            require(kind == win32.FILTER_EVENT_ID or etw.unconfirmed.stack_filter, win32.INVALID_PARAMETER)
            require(len(data) >= 4, win32.INVALID_PARAMETER)
            wanted, count = struct.unpack_from("<?xH", data)
            require(0 < count <= 64 and len(data) >= 4 + 2 * count, win32.INVALID_PARAMETER)
            chosen = wanted, struct.unpack_from(f"<{count}H", data, 4)
            setattr(enablement, "ids" if kind == win32.FILTER_EVENT_ID else "stack_ids", chosen)
        elif kind == win32.FILTER_EXECUTABLE:
            require(win32.read_wide(data), win32.INVALID_PARAMETER)
            enablement.executables = set(win32.read_wide(data).lower().split(";"))
        elif kind == win32.FILTER_PID:
            require(0 < len(data) <= 32 and len(data) % 4 == 0, win32.INVALID_PARAMETER)
            enablement.pids = set(struct.unpack(f"<{len(data) // 4}I", data)) & {host.process.pid for host in hosts}
        elif kind == win32.FILTER_ARGUMENTS:
            enablement.arguments = data
        else:
            etw.violations.append(f"filter type {kind:#x} does not do what an ordinary provider needs")


def run_kernel_down(etw, session, code, match_any, filters):
    require(code == win32.CAPTURE_STATE and session.mode & win32.SYSTEM_LOGGER, win32.INVALID_PARAMETER)
    require(filters == [(win32.FILTER_HANDLE, struct.pack("<Q", session.handle))], win32.INVALID_PARAMETER)
    require(etw.unconfirmed.live_rundown != "refused", win32.INVALID_PARAMETER)
    if etw.unconfirmed.live_rundown == "works" and match_any in (1, 2):
        etw.machine.run_down(session, session.enable_flags & ~win32.FILE_NAMES, at_end=match_any == 2)


def enable(etw, session, provider, enablement):
    others = [other for other in etw.sessions.values() if provider in other.enabled and other is not session]
    known = session.enabled.get(provider)
    require(not known or known.level == enablement.level or etw.machine.hosts(provider), win32.INVALID_FUNCTION)
    if provider in etw.classic:
        for other in others:
            del other.enabled[provider]
    else:
        require(len(others) < MOST_SESSIONS_OF_A_PROVIDER, win32.NO_SYSTEM_RESOURCES)
    session.enabled[provider] = enablement


def enable_trace(etw, handle, provider, code, enablement, timeout=0, filters=()):
    require(provider and code <= win32.CAPTURE_STATE, win32.INVALID_PARAMETER)
    etw.begin_call(("disable", "enable", "capture_state")[code], etw.name_of(handle), provider)
    require(etw.name_of(handle), win32.INVALID_PARAMETER)
    session = find_session(etw, handle)
    check_rights(etw, session.mode)
    if provider == win32.SYSTEM_CONTROL:
        run_kernel_down(etw, session, code, enablement.match_any, list(filters))
        return
    if provider == win32.KERNEL_RUNDOWN:
        if code == win32.ENABLE and enablement.match_any & OPEN_FILES:
            etw.machine.list_files(session)
        return
    hosts = etw.machine.hosts(provider)
    read_filters(etw, filters, enablement, hosts)
    is_new, follows_enable = provider not in session.enabled, session.last_call == ("enable", provider)
    session.last_call = ("enable", provider) if code == win32.ENABLE else None
    if code == win32.ENABLE:
        enable(etw, session, provider, enablement)
    elif code == win32.DISABLE:
        enablement = session.enabled.pop(provider, enablement)
    else:
        require(hosts or not etw.unconfirmed.capture_state_needs_host, win32.GUID_NOT_FOUND)
        if etw.unconfirmed.capture_state_needs_enable and not follows_enable:
            return
    hosts = [host for host in hosts if enablement.covers(host.process)]
    for host in hosts:
        host.notify(session, code, enablement, is_new)
    if timeout:
        seconds = None if timeout == win32.INFINITE else timeout / 1000
        answered = etw.wait(lambda: not any(host.is_busy for host in hosts), seconds)
        if not answered:
            etw.timeouts.append(seconds)
        require(answered, win32.TIMEOUT)


def set_information(etw, handle, kind, data):
    entry_size = 24
    etw.begin_call("set_information", etw.name_of(handle))
    if kind == win32.SAMPLING_INTERVAL:
        require(len(data) == 8 and not handle and not any(data[:4]), win32.INVALID_PARAMETER)
        require(etw.rights == "administrator", win32.ACCESS_DENIED)
        before, etw.sampling_interval = etw.sampling_interval, min(max(*struct.unpack("<4xI", data), 1221), 10**7)
        etw.machine.write(etl.kernel(etl.PROFILE, 72, 2, struct.pack("<III", 0, etw.sampling_interval, before)))
        return
    require(kind == win32.STACK_TRACING, win32.NOT_SUPPORTED)
    session = find_session(etw, handle)
    require(session.mode & win32.SYSTEM_LOGGER, win32.INVALID_PARAMETER)
    require(len(data) % entry_size == 0 and len(data) <= 256 * entry_size, win32.BAD_LENGTH)
    session.stack_walks = {(uuid.UUID(bytes_le=guid), opcode) for guid, opcode in struct.iter_unpack("<16sB7x", data)}


def query_information(etw, handle, kind, data):
    etw.begin_call("query_information")
    require(kind == win32.SAMPLING_INTERVAL, win32.NOT_SUPPORTED)
    require(len(data) == 8 and not handle and not any(data[:4]), win32.INVALID_PARAMETER)
    return struct.pack("<II", 0, etw.sampling_interval)


def enumerate_guids(etw, kind, data):
    """TRACE_GUID_INFO: each registration of a provider, with the sessions that have it."""
    query_info, is_classic, is_only_enabled = 1, 1, 2
    etw.begin_call("enumerate_guids")
    require(kind == query_info and len(data) == 16, win32.INVALID_PARAMETER)
    provider = uuid.UUID(bytes_le=data)
    wishes = {one.handle: one.enabled[provider] for one in etw.sessions.values() if provider in one.enabled}
    instances = [host.process for host in etw.machine.hosts(provider)] or [None] * bool(wishes)
    require(instances, win32.GUID_NOT_FOUND)
    answer = struct.pack("<I4x", len(instances))
    for number, process in enumerate(instances, 1):
        rows = [
            struct.pack("<IBxHI4xQQ", 1, wish.level, handle, wish.properties, wish.match_any, wish.match_all)
            for handle, wish in wishes.items()
            if not process or wish.covers(process)
        ]
        step = 16 + 32 * len(rows) if number < len(instances) else 0
        owner = (process.pid, is_classic * (provider in etw.classic)) if process else (0, is_only_enabled)
        answer += struct.pack("<IIII", step, len(rows), *owner) + b"".join(rows)
    return answer
