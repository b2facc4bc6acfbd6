-- An entry appears in the Windows Event Log.
local log = param("log", "Application") -- Which log
local level = param("level", "error") -- Its level, or *; critical entries always count
local source = param("source", { "*" }) -- Who wrote it
local id = param("id", { "*" }) -- Its event ids
local pattern = param("pattern", "*") -- A glob for its message

on("eventlog/" .. log, { level = { level, "critical" }, source = source, id = id, message = pattern })
  :snapshot({ reason = "{source} {id}: {message}" })
