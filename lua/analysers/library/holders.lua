-- Follows a wait for a lock to its holder, and on from there.
local account = require("analysers.library.account")
local model = require("analysers.library.model")
local records = require("analysers.library.records")
local threads = require("analysers.library.threads")
local words = require("analysers.library.words")

local holders = {}

local LONGEST_CHAIN, LONGEST_HOLD, LEAST_SHARE = 16, 5, 0.02

---@class Holder: Subject
---@field wait Record The wait that names it.
---@field part Part What it mostly did meanwhile.
---@field chief Record? The record that shows this.
---@field method string?
---@field turns integer How many held the lock, one after another.

---@param wait Record
---@return integer?
local function owner_of(wait) return math.tointeger(wait.fields.owner) end

---The runtime names the holder when a wait begins. Another waiter may have had the lock since: then that is the holder,
---from the end of its own wait.
---@param wait Record
---@param period Subject
---@return Subject?
---@return integer turns
local function longest_turn(wait, period)
  local turns = { { tid = owner_of(wait), from = period.from, to = period.to, pid = period.pid } }
  local passed = records.where(
    wait.fields.lock and model.during("dotnet.contention", period) or {},
    function(other)
      return other ~= wait and other.fields.lock == wait.fields.lock and not other.open and other.to < period.to
    end
  )
  table.sort(passed, function(a, b) return a.to < b.to end)
  for _, other in ipairs(passed) do
    turns[#turns].to = other.to
    turns[#turns + 1] = { tid = other.tid, from = other.to, to = period.to, pid = period.pid }
  end
  return records.best(turns, function(turn) return turn.tid and records.length(turn) end), #turns
end

---A holder that had to wait for the lock itself has shown where it takes it.
---@param holder Holder
---@return string?
local function taken_in(holder)
  local lock = holder.wait.fields.lock
  local own = records.best(
    model.during("dotnet.contention", { from = holder.from - LONGEST_HOLD, to = holder.to, pid = holder.pid }),
    function(each)
      return lock and each.fields.lock == lock and each.tid == holder.tid and each.to <= holder.to and each.to
    end
  )
  return own and own.method
end

---@param wait Record
---@param within Subject
---@return Holder?
local function holder_of(wait, within)
  local period = { from = within.from, to = within.to, pid = within.pid }
  if wait.kind == "dotnet.contention" then
    period.from, period.to = math.max(wait.from, within.from), math.min(wait.to, within.to)
  end
  local holder, turns = longest_turn(wait, period)
  if not holder then return nil end
  ---@cast holder Holder
  local parts = account.of(holder)
  local known = records.best(
    parts,
    function(part) return part.state ~= "gc" and part.records[1] and part.share >= LEAST_SHARE and part.seconds end
  )
  holder.wait, holder.part, holder.turns = wait, known or parts.unknown, turns
  if holder.part.state == "runnable" and parts.running.records[1] then holder.part = parts.running end
  holder.chief, holder.method = account.chief(holder.part, holder), account.method(holder.part, holder)
  if not holder.method then
    holder.method = account.method(parts.wait, holder)
      or records.commonest(threads.sightings(holder), "method")
      or taken_in(holder)
  end
  return holder
end

---@param wait Record A wait for a lock, or a sighting of one.
---@param subject Subject
---@return Holder[] chain Each waits for the next.
---@return integer? cycle Where in the chain a cycle begins; 0 for the waiter itself.
function holders.follow(wait, subject)
  local chain, places = {}, { [wait.tid or 0] = 0 }
  local holder = holder_of(wait, subject)
  while holder and #chain < LONGEST_CHAIN do
    if places[holder.tid] then return chain, places[holder.tid] end
    chain[#chain + 1], places[holder.tid] = holder, #chain + 1
    holder = holder.part.state == "lock" and holder.chief and holder_of(holder.chief, holder) or nil
  end
  return chain
end

---@param holder Holder
---@return string
function holders.name(holder) return holder.method or ("thread " .. holder.tid) end

---A clause that completes "The holder was ...".
---@param holder Holder
---@return string?
function holders.doing(holder)
  local state, chief = holder.part.state, holder.chief
  if not chief then return nil end
  if chief.kind == "http.client" or chief.kind == "db.query" then
    local ending = chief.open and "had not answered after " or "took "
    return ("waiting for %s, which %s%s"):format(
      words.brief(chief.name),
      ending,
      words.duration(records.length(chief))
    )
  end
  if state == "connection" then return "waiting for a connection to " .. words.brief(chief.name) end
  if state == "running" or state == "runnable" then
    return "running" .. words.within(records.commonest(holder.part.records, records.callee))
  end
  if state == "lock" then return "waiting for another lock" end
  if chief.fields.file then return "blocked on " .. words.brief(chief.fields.file) end
  return "blocked" .. words.within(records.callee(chief))
end

return holders
