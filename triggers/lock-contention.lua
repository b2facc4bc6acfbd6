-- A .NET thread waits too long for a lock, or is deadlocked.
local limit = param("limit", "500ms") -- The longest wait

span("dotnet.contention")
  :slower(limit)
  :snapshot({ reason = "thread {tid} of {process} waited longer than " .. limit .. " for a lock" })
