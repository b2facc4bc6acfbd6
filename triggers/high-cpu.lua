-- A process uses nearly all the CPU that it may.
-- 100 is its container's or job's quota, or else all of its CPUs.
local limit = param("limit", "90") -- In percent
local hold = param("hold", "3s") -- For how long; 0 fires on one sample
local every = param("every", "1s") -- The time between samples

metric("process.cpu", { every = every })
  :by("pid")
  :above(limit, hold)
  :snapshot({ reason = "{process} used {value}% of its CPU quota" })
