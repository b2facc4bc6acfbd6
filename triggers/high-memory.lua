-- A process holds too much memory.
local limit = param("limit", "2GB") -- Its resident size, or a share of what it may use, such as 80%
local hold = param("hold", "0") -- For how long; 0 fires on one sample
local every = param("every", "1s") -- The time between samples

metric("process.memory", { every = every })
  :by("pid")
  :above(limit, hold)
  :snapshot({ reason = "{process} holds {value} bytes, more than " .. limit })
