"""A strict model of ETW, written from Microsoft's documents. docs/etw-model.md says what it does and does not show.

    with Etw(wine.prefix, cpus=4, unconfirmed=Unconfirmed(live_rundown="silent")) as etw:
        agent = wine.agent(folder, "--provider", "Acme", environment=etw.environment)
        etw.start_process("Orders.exe").event_source("Acme", {"Tick": {"n": int}}).write("Tick", n=1)
        snapshot = agent.snapshot()
        assert etw.violations == []

It enforces:
  starting   The properties block, excluded modes, names, files, disk space, rights and the limits on sessions.
  files      Real .etl files with a buffer for each CPU. Circular ones wrap. A timed flush writes whole buffers.
  updates    Every field applies, so flags left at 0 are switched off. A new file starts empty.
  providers  Level, keywords and filters by id, process, program and stack; 8 sessions each, and 1 for a classic one.
  manifests  They are sent when state is asked for, and to a new session. A dead process sends nothing.
  real time  Whole buffers arrive after their flush and a random delay. A full backlog stops the session's logging.
  rundown    Processes and open files on request; the machine's one rate of samples; the one heap session.
`violations` lists what Windows would let pass and the documents warn against. It has no private sessions, append or
new-file modes, memory pressure, file sharing modes or speed.

A test drives it with:
  start_process     A simulated process, with event sources, a runtime, disk requests and a heap; see also iis.py.
  at_once           Holds the clock, so that a quick operation is quick on a loaded machine too.
  replay            Writes a real trace's records now. Its EventSources then send their real manifests when asked.
  register          Installs a provider that TDH knows.
  report_event      Adds to the Application log.
  fail, heal        Fails a call, or with code None hangs it. Controls are named by what they do, such as "flush".
  start_foreign     Acts as another tool, as `stop` does.
  rights, free_disk, latency, holds_delivery   The conditions.
  sessions, calls, hanging, timeouts           What there is, what was asked, and what waited in vain.
"""

from windows.model.etw import Etw
from windows.model.unconfirmed import Unconfirmed

__all__ = ["Etw", "Unconfirmed"]
