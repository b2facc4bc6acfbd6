-- What the script asks the agent for.
local host = require("host")
local Keyed = require("keyed")

local subscriptions = {}

---@class Source
---@field kind "on"|"span"|"metric"|"tail"
---@field name string
---@field every integer?
---@field line integer
---@field info SourceInfo
---@field provider string? What to turn on, as for --provider, where the script says.

---As the agent is told of them; a subscription's id is its position, from 0.
---@type table[]
subscriptions.all = {}
subscriptions.wants_activity_ids = false
---Whether a rule waits for an event of the application's own, which anything may hold up.
subscriptions.awaits_event = false

local EXIT_REMEMBERED = 60 * 1000000000
---@type table<string, integer>
local shared = {}
---@type Keyed?
local exits
local latest_exit = math.mininteger

---Rules share a derived source, and so its state. Otherwise each has its own, so that they run in their order.
---@param source Source
---@param match table[]? Conditions for the agent to test.
---@return integer id
function subscriptions.add(source, match)
  local identity = source.info.is_derived and string.format("%s %d %s", source.kind, source.every or 0, source.name)
  if shared[identity] then return shared[identity] end
  local id = host.subscribe(source.kind, source.name, source.every)
  subscriptions.all[id + 1] = {
    kind = source.kind,
    name = source.name,
    every = source.every,
    line = source.line,
    provider = source.provider,
    match = match or {},
    matches = {}, -- Of the rules that share a derived source, so that it can turn on less.
  }
  if identity then shared[identity] = id end
  return id
end

---@param rule Rule
---@param retire fun(pid: integer, time: integer)
function subscriptions.on_exit(rule, retire)
  local info = assert(host.describe("on", "process.gone"))
  local id = subscriptions.add({ kind = "on", name = "process.gone", line = rule.line, info = info })
  local known = exits or Keyed.new()
  exits = known
  host.listen(id, rule.index, false, function(event, time)
    local pid = event.pid
    if pid == 0 then return end
    known:expire(time - EXIT_REMEMBERED)
    known:put(pid, time, true)
    latest_exit = math.max(latest_exit, time)
    retire(pid, time)
  end)
end

---Whether an event is from a process whose exit has already been run, as happens when its stream was delayed.
---@param pid integer?
---@param time integer
---@return boolean
function subscriptions.has_exited(pid, time)
  if time >= latest_exit or not exits then return false end
  return select(2, exits:get(pid)) > time
end

return subscriptions
