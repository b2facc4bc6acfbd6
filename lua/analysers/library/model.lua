-- What the logs show, as agent/analysis/model.c sends it: records of each kind, in time order.
local records = require("analysers.library.records")

local NONE, MOST_THROWS_BETWEEN = {}, 100

---@class Model
---@field input {pid: integer?, first: number, last: number, gaps: string[]}
---@field firings {at: number, evidence: table[]}[]
local model = { firings = {} }

local frames, stacks, by_kind, requests, usual = {}, {}, {}, {}, {}
local hosts, processes, calls = {}, {}, {}

local takers = {}

---@param frame Frame
function takers.frames(frame) frames[#frames + 1] = frame end

---@param stack table
function takers.stacks(stack)
  for depth, index in ipairs(stack) do
    stack[depth] = frames[index]
    stack.method = stack.method or frames[index].own and frames[index].name or nil
  end
  stacks[#stacks + 1] = stack
end

---@param record table
function takers.records(record)
  record.stack = stacks[record.stack] or NONE
  record.method, record.to, record.fields = record.stack.method, record.to or record.from, record.fields or NONE
  record.name, record.weight = record.name or "", record.weight or 1
  if record.kind == "http.request" and record.request then requests[record.request] = record end
  record.host = model.host(record.pid)
  -- Among several hosts, what belongs to no process comes under a pid that stands for its host.
  if processes[record.pid] and not processes[record.pid].own_pid then record.pid = nil end
  local list = by_kind[record.kind] or {}
  by_kind[record.kind], list[#list + 1] = list, record
end

---@param entry table
function takers.usual(entry) usual[("%s %s %s"):format(entry.pid, entry.kind, entry.name)] = entry end

---@param process table
function takers.processes(process) processes[process.pid] = process end

---@param host Host
function takers.hosts(host) hosts[#hosts + 1] = host end

---@param call table
function takers.calls(call) calls[#calls + 1] = call end

---@param part {list: string, items: table[]}
function model.add(part)
  for _, item in ipairs(part.items) do
    takers[part.list](item)
  end
end

---An exception that a library throws after an await has none of the application's frames, until it is thrown again.
local function name_throwers()
  local throws, index = model.all("throw"), 1
  for _, exception in ipairs(model.all("dotnet.exception")) do
    while throws[index] and throws[index].from < exception.from do
      index = index + 1
    end
    for later = index, exception.method and 0 or math.min(#throws, index + MOST_THROWS_BETWEEN) do
      local throw = throws[later]
      local is_same_work = throw.request == exception.request and (throw.request or throw.tid == exception.tid)
      if is_same_work and throw.method and throw.name == exception.name and throw.from < exception.from + 1 then
        local inner = { table.unpack(exception.stack) }
        exception.method, exception.stack = throw.method, table.move(throw.stack, 1, #throw.stack, #inner + 1, inner)
        break
      end
    end
  end
end

local function match_calls()
  local function key(pid, tid, time) return ("%s %s %a"):format(pid, tid, time) end
  local by_start = {}
  for _, kind in ipairs(calls[1] and { "http.client", "http.request" } or {}) do
    for _, record in ipairs(model.all(kind)) do
      by_start[kind .. key(record.pid, record.tid, record.from)] = record
    end
  end
  for _, each in ipairs(calls) do
    local from, to = table.unpack(each.ends)
    local call = by_start["http.client" .. key(from.pid, from.tid, from.time)]
    each.request = by_start["http.request" .. key(to.pid, to.tid, to.time)]
    if call and each.request then call.match = each end
  end
end

---A request that the model has no record of still shows that something was not another's.
---@param rest table
function model.complete(rest)
  model.input, model.firings = rest.input, rest.firings
  for _, list in pairs(by_kind) do
    for _, record in ipairs(list) do
      local id = record.request
      if id and not requests[id] then
        requests[id] =
          { kind = "http.request", name = "a request", from = record.from, to = record.to, fields = NONE }
      end
      record.request = requests[id]
      if record.kind == "turn" then record.request.is_tied = true end
    end
  end
  name_throwers()
  match_calls()
  for _, walk in ipairs(records.where(model.all("heap"), function(each) return tonumber(each.fields.seconds) end)) do
    local period = { from = walk.to - walk.fields.seconds, to = walk.to, pid = walk.pid }
    for _, pause in ipairs(model.during("dotnet.gc.pause", period)) do
      if pause.fields.reason == "induced" then pause.fields.reason = "heap" end
    end
  end
end

---@param kind string
---@return Record[]
function model.all(kind) return by_kind[kind] or NONE end

---@return string[]
function model.kinds()
  local kinds = {}
  for kind in pairs(by_kind) do
    kinds[#kinds + 1] = kind
  end
  table.sort(kinds)
  return kinds
end

---Those of one kind that touch a period, in its process if it has one.
---@param kind string
---@param period {from: number, to: number, pid: integer?}
---@return Record[]
function model.during(kind, period)
  return records.where(
    model.all(kind),
    function(record)
      return record.to >= period.from and record.from <= period.to and (not period.pid or record.pid == period.pid)
    end
  )
end

---The readings of a metric that cover a period. Each is of the interval before it.
---@param name string
---@param period {from: number, to: number, pid: integer?}
---@return Record[]
function model.readings(name, period)
  return records.where(model.all("metric"), function(record)
    local is_its = record.pid == period.pid or not record.pid and record.host == model.host(period.pid)
    return record.name == name and is_its and record.from > period.from and record.from <= period.to + 1
  end)
end

---@param name string
---@param period {from: number, to: number, pid: integer?}
---@return number?
function model.mean(name, period)
  local readings, sum = model.readings(name, period), 0
  for _, reading in ipairs(readings) do
    sum = sum + reading.fields.value
  end
  return readings[1] and sum / #readings
end

---Of all that had this record's process, kind and name: how many, the first's time, and for spans that ended before the
---firing their median, if there were enough.
---@param record Record
---@return {count: integer, first: number, median: number?}
function model.usual(record)
  return usual[("%s %s %s"):format(record.pid, record.kind, record.name)] or { count = 1, first = record.from }
end

---@param pid integer?
---@return Host
function model.host(pid) return hosts[processes[pid] and processes[pid].host or 1] end

---" on web-1 in container app of pod shop-7", as far as each says something.
---@param pid integer?
---@return string
function model.place(pid)
  local host = model.host(pid)
  local name = host.container:find("^%x+$") and host.container:sub(1, 12) or host.container -- An id, as Docker cuts it.
  local container = name ~= "" and (" in container " .. name) or ""
  local pod = host.pod ~= "" and ((container == "" and " in pod " or " of pod ") .. host.pod) or ""
  return (hosts[2] and host.name ~= host.pod and (" on " .. host.name) or "") .. container .. pod
end

---@param pid integer?
---@return string
function model.process(pid)
  local process = processes[pid] or { name = "", own_pid = pid }
  local name = hosts[2] and process.name:sub(1, -#model.host(pid).name - 2) or process.name
  if not process.own_pid then return "The process" .. model.place(pid) end
  return (name ~= "" and ("%s (pid %d)"):format(name, process.own_pid) or ("Process " .. process.own_pid))
    .. model.place(pid)
end

return model
