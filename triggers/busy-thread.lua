-- One thread keeps a core busy, as in an endless loop.
-- On a machine with many cores, high-cpu does not see this.
local limit = param("limit", "90") -- In percent of one core
local hold = param("hold", "10s") -- For how long
local every = param("every", "1s") -- The time between samples

metric("process.busiest_thread", { every = every })
  :by("pid")
  :above(limit, hold)
  :snapshot({ reason = "thread {tid} of {process} used {value}% of a core" })
