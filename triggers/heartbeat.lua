-- An event that should keep coming stops.
-- Any program can send one: flightrec emit App/Heartbeat
local event = param("event", "App/Heartbeat") -- PROVIDER/EVENT, or mark
local limit = param("limit", "30s") -- The longest silence

on(event)
  :missing(limit)
  :snapshot({ reason = "no " .. event .. " for " .. limit })
