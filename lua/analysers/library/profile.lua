-- Which code the samples and the allocations point to, against the time before.
local model = require("analysers.library.model")
local records = require("analysers.library.records")

local profile = {}

local SHORTEST_HISTORY = 1

---@param record Record
---@return string?
function profile.code(record) return record.method or records.callee(record) end

---@class Rise: Group
---@field rate number Weight a second, in the period.
---@field before number? The same before it, if there is history.

---The groups of a period's samples or allocations, with that whose rate rose most first. Where nothing rose, the
---heaviest is first.
---@param kind string
---@param period {from: number, to: number, pid: integer?, tid: integer?}
---@param key? fun(record: Record): any
---@return Rise[]
function profile.rises(kind, period, key)
  key = key or profile.code
  local history, earlier = { from = model.input.first, to = period.from, pid = period.pid }, {}
  local has_history = records.length(history) >= SHORTEST_HISTORY
  for _, group in ipairs(records.group(model.during(kind, history), key)) do
    earlier[group.key] = group.weight
  end
  local its = records.where(
    model.during(kind, period),
    function(each) return each.tid == (period.tid or each.tid) end
  )
  local groups = records.group(its, key) --[[@as Rise[] ]]
  for _, group in ipairs(groups) do
    group.rate = group.weight / math.max(records.length(period), 1e-9)
    group.before = has_history and (earlier[group.key] or 0) / records.length(history) or nil
  end
  local function rise(group) return group.rate - (group.before or 0) end
  local risen = records.best(groups, function(group) return rise(group) >= groups[1].rate / 4 and rise(group) end)
  for index, group in ipairs(groups) do
    if group == risen then table.insert(groups, 1, table.remove(groups, index)) end
  end
  return groups
end

---@param rise Rise
---@return boolean
function profile.is_routine(rise) return rise.before ~= nil and rise.rate < 1.5 * rise.before end

---The last time up to `to` that a thread, or a process, was far less busy than then; nil if it never was.
---@param period {from: number, to: number, pid: integer?, tid: integer?} When it is known to have been busy.
---@return number?
function profile.onset(period)
  local seconds = {}
  for _, sample in ipairs(model.during("sample", { from = -math.huge, to = period.to, pid = period.pid })) do
    local back = math.floor(period.to - sample.from)
    if sample.tid == (period.tid or sample.tid) then seconds[back] = (seconds[back] or 0) + sample.weight end
  end
  local back = 0
  while (seconds[back + 1] or 0) > 0.7 * (seconds[0] or math.huge) do
    back = back + 1
  end
  local onset = math.min(period.from, period.to - back - 1)
  return onset > model.input.first + 0.5 and onset or nil
end

---@class Growth
---@field from number
---@field to number
---@field pid integer?
---@field bytes number
---@field size number
---@field is_managed boolean? Whether the managed heap grew as much, if that is known.
---@field sites Rise[] Those that allocated enough to be the cause.

---The rise in a process's memory up to `to`.
---@param pid integer?
---@param to number
---@return Growth?
function profile.growth(pid, to)
  local readings = model.readings("process.memory", { from = -math.huge, to = to, pid = pid })
  local function size(reading) return reading.fields.value end
  local peak = records.best(readings, size)
  if not peak then return nil end
  local low = records.best(readings, function(each) return each.from <= peak.from and -size(each) end) or peak
  local bytes = size(peak) - size(low)
  local start = records.best(
    readings,
    function(each) return each.from <= peak.from and size(each) <= size(low) + bytes / 10 and each.from end
  ) or low
  local growth = { from = start.from, to = peak.from, pid = pid, bytes = size(peak) - size(start), size = size(peak) }
  growth.sites = records.where(
    profile.rises("dotnet.allocation", growth),
    function(site) return site.weight >= growth.bytes / 3 and not profile.is_routine(site) end
  )
  local heaps = model.during("dotnet.heap", { from = growth.from, to = model.input.last, pid = pid })
  local largest = records.best(heaps, function(heap) return heap.weight end)
  if largest then growth.is_managed = largest.weight >= growth.bytes / 3 end
  return growth
end

return profile
