-- Any usual symptom, for when you do not know what to look for.
-- Each symptom is a rule with limits of its own, so a frequent one cannot use up a rare one's.
local limit = param("limit", "2s") -- The longest that a request may take
local path = param("path", { "*" }) -- Which paths
local except = param("except", {}) -- Paths to leave out, such as /health,/poll*
local errors = param("errors", 5) -- How many failed requests within a minute
local lock = param("lock", "1s") -- The longest wait for a lock
local busy = param("busy", "90") -- The percent of a core that one thread may use
local hold = param("hold", "10s") -- For how long it may use more
local pause = param("pause", "500ms") -- The longest GC pause
local memory = param("memory", "90%") -- The most memory: a size, or a share of what the process may use

span("http.request", { path = path, except = { path = except } })
  :slower(limit)
  :snapshot({ name = "triage-slow-request", reason = "{method} {path} took longer than " .. limit })

span("http.request", { path = path, status = "5*", except = { path = except } })
  :by("pid")
  :count(errors, "1m")
  :snapshot({
    name = "triage-failing-requests",
    reason = errors .. " failed requests within 1m, the last {status} for {method} {path}",
  })

on("process.crash"):snapshot({ name = "triage-crash", reason = "{process} (pid {pid}) ended: {cause}" })

span("dotnet.contention")
  :slower(lock)
  :snapshot({ name = "triage-lock", reason = "thread {tid} of {process} waited longer than " .. lock .. " for a lock" })

metric("process.busiest_thread")
  :above(busy, hold)
  :snapshot({ name = "triage-busy-thread", reason = "thread {tid} of {process} used {value}% of a core" })

span("dotnet.gc.pause")
  :slower(pause)
  :snapshot({ name = "triage-gc-pause", reason = "a GC paused {process} for longer than " .. pause })

metric("process.memory")
  :above(memory)
  :snapshot({ name = "triage-memory", reason = "{process} holds {value} bytes, more than " .. memory })
