-- The .NET garbage collector stops a process for too long.
-- The scheduler is recorded too, which shows whether the collector had a CPU.
local limit = param("limit", "200ms") -- The longest pause, from suspension to restart

span("dotnet.gc.pause")
  :slower(limit)
  :snapshot({ reason = "a GC paused {process} for longer than " .. limit })
