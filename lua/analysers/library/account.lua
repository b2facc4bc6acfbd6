-- Where a request's or a thread's time went. Each instant is counted once, for the first state that claims it.
local model = require("analysers.library.model")
local records = require("analysers.library.records")
local threads = require("analysers.library.threads")

local account = {}

---@class Subject
---@field from number
---@field to number
---@field pid integer?
---@field request Record? Its work, on any thread;
---@field tid integer? or else one thread's.

---@class Part
---@field state string
---@field seconds number
---@field share number
---@field records Record[] What shows it.
---@field is_sure boolean The records are known to be the subject's. Otherwise they were on the thread that began it.

---A thread that blocks for a call has a wait too, so calls come before waits.
local CLAIMS = {
  { "gc", "dotnet.gc.pause" },
  { "running", "sample" },
  { "runnable", "cpu.wait" },
  { "lock", "dotnet.contention" },
  { "connection", "http.client.queue" },
  { "query", "db.query" },
  { "call", "http.client" },
  { "wait", "dotnet.wait" },
  { "file", "disk.wait" },
  { "file", "disk.io" },
}
local FEWEST_SAMPLES = 4
local AWAITED = { ["http.client.queue"] = true, ["db.query"] = true, ["http.client"] = true }
local STATES =
  { "running", "runnable", "lock", "wait", "call", "connection", "query", "file", "gc", "await", "unknown" }

---Removes the periods from `free`. Both lists are in the order of their starts.
---@param free {from: number, to: number}[]
---@param periods {from: number, to: number}[]
---@return {from: number, to: number}[] left
---@return number seconds What was removed.
local function take(free, periods)
  local left, taken, index, reached = {}, 0, 1, -math.huge
  for _, gap in ipairs(free) do
    local at = math.min(math.max(gap.from, reached), gap.to)
    taken = taken + at - gap.from
    while periods[index] and periods[index].from < gap.to do
      local period = periods[index]
      if period.from > at then
        left[#left + 1], at = { from = at, to = period.from }, period.from
      end
      reached, index = math.max(reached, period.to), index + 1
      local stop = math.min(math.max(at, period.to), gap.to)
      taken, at = taken + stop - at, stop
    end
    if at < gap.to then left[#left + 1] = { from = at, to = gap.to } end
  end
  return left, taken
end

---With nothing to tie work to requests, a request is followed on its first thread, until that begins another.
---@param request Record
---@return Record
local function first_turn(request)
  local turn = { kind = "turn", from = request.from, to = request.to, pid = request.pid, tid = request.tid }
  for _, other in ipairs(model.during("http.request", request)) do
    if other.tid == request.tid and other.from > request.from then turn.to = math.min(turn.to, other.from) end
  end
  return turn
end

---A call goes on after its thread has turned to other work, so it counts only if the thread has blocked since.
---@param call Record
---@param subject Subject
---@return boolean
local function is_blocked_for(call, subject)
  for _, wait in ipairs(model.during("dotnet.wait", subject)) do
    local is_its = call.method and wait.method == call.method
      or wait.request == call.request and wait.from - call.from < 0.25
    if is_its and wait.tid == subject.tid and wait.from >= call.from and wait.from <= call.to then return true end
  end
  for _, seen in ipairs(threads.sightings(subject)) do
    local is_waiting = records.called(seen, "System.Net.", "Npgsql.", "SqlClient.", "TaskAwaiter", "Tasks.Task")
    local is_its = (seen.request or call.request) == call.request
    if is_waiting and is_its and call.from <= seen.from and seen.from <= call.to then
      return call.request ~= nil or call.method == nil or call.method == seen.method
    end
  end
  return false
end

---@param subject Subject
---@return Record[] turns When, and on which threads, it was at work.
---@return fun(record: Record): boolean is_its
local function follow(subject)
  local request = subject.request
  local turns = { { from = subject.from, to = subject.to, pid = subject.pid, tid = subject.tid } }
  if request and request.is_tied then
    turns = records.where(model.during("turn", subject), function(turn) return turn.request == request end)
  elseif request then
    turns = { first_turn(request) }
  end
  return turns,
    function(record)
      if record.kind == "dotnet.gc.pause" then return true end
      if request and (record.request or request.is_tied and record.kind ~= "disk.io") then
        return record.request == request
      end
      if not request and AWAITED[record.kind] then
        return record.tid == subject.tid and is_blocked_for(record, subject)
      end
      for _, turn in ipairs(turns) do
        if record.tid == turn.tid and record.from <= turn.to and (not request or record.from >= turn.from) then
          return true
        end
      end
      return false
    end
end

---A wait for a .NET lock is told twice.
---@param record Record
---@return boolean
local function is_within_contention(record)
  return record.kind == "dotnet.wait"
    and records.frame(record, "Monitor.Enter", "Monitor.TryEnter", "Monitor.ReliableEnter", "Threading.Lock.") ~= nil
end

---@param list Record[]
---@return {from: number, to: number}[]
local function periods_of(list)
  if not list[1] or list[1].kind ~= "sample" then return list end
  local periods = {}
  for index, sample in ipairs(list) do
    periods[index] = { from = sample.from - sample.weight, to = sample.from }
  end
  table.sort(periods, function(a, b) return a.from < b.from end)
  return periods
end

---@param subject Subject
---@return table<string|integer, Part> parts By state, and as a list with the longest first.
function account.of(subject)
  local parts, free, total = {}, { { from = subject.from, to = subject.to } }, math.max(records.length(subject), 1e-9)
  for index, state in ipairs(STATES) do
    parts[index] = { state = state, seconds = 0, share = 0, records = {}, is_sure = true, order = index }
    parts[state] = parts[index]
  end
  local unsure = {}
  local function credit(state, periods, shown_by)
    local part, left, seconds = parts[state], take(free, periods)
    free = left
    part.seconds, part.share = part.seconds + seconds, (part.seconds + seconds) / total
    local is_sure = true
    for _, record in ipairs(shown_by) do
      part.records[#part.records + 1] = record
      is_sure = is_sure and (state == "gc" or not subject.request or record.request == subject.request)
    end
    unsure[state] = (unsure[state] or 0) + (is_sure and 0 or seconds)
    part.is_sure = unsure[state] <= part.seconds / 10
  end

  local turns, is_its = follow(subject)
  for _, claim in ipairs(CLAIMS) do
    local its = records.where(
      model.during(claim[2], subject),
      function(record) return is_its(record) and not is_within_contention(record) end
    )
    credit(claim[1], periods_of(its), its)
  end
  local computing = #parts.running.records >= FEWEST_SAMPLES and records.commonest(parts.running.records, "method")
  -- What no event tells of a turn is taken to be as the thread was seen during it.
  for _, turn in ipairs(turns) do
    local seen = threads.sightings({
      from = math.max(turn.from, subject.from),
      to = math.min(turn.to, subject.to),
      pid = turn.pid,
      tid = turn.tid,
    })
    local busy = records.where(seen, function(each) return not threads.is_idle(each) end)
    local mostly = records.group(busy, function(each)
      -- The runtime stops a thread for a moment to look at it, in the midst of the code that it runs.
      local is_stopped = each.stack[1] and each.stack[1].own and each.method == computing
      return is_stopped and "runnable" or threads.state(each)
    end)[1]
    local is_unsampled = mostly and mostly.key == "runnable" and not model.all("sample")[1]
    credit(is_unsampled and "running" or mostly and mostly.key or "unknown", { turn }, mostly or {})
  end
  credit(subject.request and subject.request.is_tied and "await" or "unknown", { subject }, {})
  table.sort(parts, function(a, b) return a.seconds > b.seconds or a.seconds == b.seconds and a.order < b.order end)
  return parts
end

---The record that shows most of a part: its longest span, or else a sighting.
---@param part {records: Record[]}
---@param subject Subject
---@return Record
function account.chief(part, subject)
  return records.best(part.records, function(record) return records.overlap(record, subject) end) --[[@as Record]]
end

---The application's method in which a part was mostly spent.
---@param part Part
---@param subject Subject
---@return string?
function account.method(part, subject)
  local groups = records.group(
    part.records,
    "method",
    function(record) return record.kind == "sample" and record.weight or records.overlap(record, subject) + 1e-6 end
  )
  return groups[1] and groups[1].key or nil
end

return account
