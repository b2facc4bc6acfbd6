-- What is to be explained: that which each firing's evidence shows, or else the worst that the recording does.
local model = require("analysers.library.model")
local profile = require("analysers.library.profile")
local records = require("analysers.library.records")
local threads = require("analysers.library.threads")

local symptoms = {}

---@class Symptom: Subject
---@field type "slow"|"failure"|"crash"|"exception"|"log"|"cpu"|"memory"|"none"
---@field name string What it is called at the start of a sentence.
---@field record Record? The span, exit, exception or log entry.
---@field is_callee boolean? It is explained for a caller on another host.
---@field records Record[] The same, with its like.

local SAME_TIME = 1e-6
local MOST = 4
-- With no rule to say what is too long, these do.
local TOO_LONG = { ["http.request"] = 2, ["dotnet.contention"] = 1, ["dotnet.gc.pause"] = 0.2, ["disk.io"] = 1 }
local BUSY_SHARE, BUSY_SECONDS = 0.8, 2
local NAMES = { ["dotnet.gc.pause"] = "A GC pause", ["disk.io"] = "A disk request" }

---@param record Record
---@return boolean
function symptoms.has_failed(record)
  local status = tonumber(record.fields.status)
  return record.fields.error ~= nil or status ~= nil and (status >= 500 or status < 0 or status == 429)
end

---@param type string
---@param record Record
---@param alike? Record[]
---@return Symptom
local function about(type, record, alike)
  return {
    type = type,
    name = model.process(record.pid),
    from = record.from,
    to = record.to,
    pid = record.pid,
    tid = record.tid,
    request = record.request,
    record = record,
    records = alike or { record },
  }
end

---@param span Record
---@return Symptom
local function slow(span)
  local request = span.kind ~= "dotnet.gc.pause" and span.request
  -- A thread that a request starts goes on under that request's name.
  local longer = request and math.max(records.length(span), records.length(request))
  if request and request.pid and records.overlap(span, request) >= longer / 2 then span = request end
  local symptom = about("slow", span)
  if span.kind == "http.request" then
    symptom.name, symptom.request, symptom.tid = span.name .. model.place(span.pid), span, nil
  else
    symptom.request = nil
    symptom.name = NAMES[span.kind] and (NAMES[span.kind] .. model.place(span.pid))
      or ("Thread %s of %s"):format(span.tid or "?", symptom.name)
  end
  return symptom
end

---@param requests Record[]
---@return Symptom
local function failure(requests)
  local alike = records.group(requests, "name")[1]
  local symptom = about("failure", alike[#alike], alike)
  symptom.name, symptom.request, symptom.tid = alike.key .. model.place(symptom.pid), alike[#alike], nil
  return symptom
end

---@param period {from: number, to: number, pid: integer?, tid: integer?}
---@return Symptom
local function busy(period)
  return {
    type = "cpu",
    name = model.process(period.pid),
    from = profile.onset(period) or period.tid and model.input.first or period.from,
    to = period.to,
    pid = period.pid,
    tid = period.tid,
    records = {},
  }
end

---@param pid integer?
---@return Symptom
local function memory(pid)
  local input = model.input
  return { type = "memory", name = model.process(pid), from = input.first, to = input.last, pid = pid, records = {} }
end

---The records that the evidence cites. A span is cited by its start or its stop.
---@param evidence table[]
---@return Record[]
local function cited(evidence)
  local found = {}
  for _, kind in ipairs(model.kinds()) do
    local named = records.where(
      evidence,
      function(event)
        return event.event == kind
          or kind:find("/") and kind:sub(1, #event.provider + 1) == event.provider .. "/"
          or kind == "process.exit" and (event.event == "process.crash" or event.event == "process.gone")
      end
    )
    for _, record in ipairs(named[1] and model.all(kind) or {}) do
      found[#found + 1] = records.best(named, function(event)
        local distance =
          math.min(math.abs(event.at - record.from), record.open and 1 or math.abs(event.at - record.to))
        return event.pid == record.pid and (distance < SAME_TIME or kind == "process.exit") and 0
      end) and record
    end
  end
  return found
end

---@param firing {at: number, evidence: table[]}
---@return Symptom?
local function of_metric(firing)
  local last = firing.evidence[#firing.evidence]
  local name = last and last.name or ""
  if
    name == "process.cpu"
    or name == "process.busiest_thread"
    or name == "host.cpu"
    or name == "process.throttled"
  then
    local from = firing.evidence[1].at - math.max(last.interval, 0.1)
    return busy({
      from = from,
      to = last.at,
      pid = last.pid,
      tid = name == "process.busiest_thread" and last.tid or nil,
    })
  elseif name == "process.memory" or name:find("heap%-size") then
    return memory(last.pid)
  end
end

---@param firing {at: number, evidence: table[]}
---@return Symptom?
local function of_firing(firing)
  local all = cited(firing.evidence)
  local last = records.best(
    all,
    function(record) return math.min(record.to, firing.at) + records.length(record) / 1e3 end
  )
  if not last then return of_metric(firing) end
  local alike = records.where(all, function(record) return record.kind == last.kind end)
  if last.kind == "process.exit" then return about("crash", last) end
  if last.kind == "dotnet.exception" then return about("exception", last, alike) end
  if last.kind == "dotnet.log" then return about("log", last, alike) end
  local function is_refused(request) return (tonumber(request.fields.status) or 0) >= 400 end
  if last.kind == "http.request" and is_refused(last) and last.to <= firing.at + SAME_TIME then
    return failure(records.where(alike, is_refused))
  end
  local longest = records.best(alike, records.length) --[[@as Record]]
  return records.length(longest) > 0 and slow(longest) or of_metric(firing)
end

---@param span Record
---@return number|false
local function slowness(span)
  local length, usual = records.length(span), model.usual(span).median
  local is_usual = span.fields.stream == true or span.kind == "http.request" and usual and length < 3 * usual
  return length >= TOO_LONG[span.kind] and not is_usual and length
end

---A thread that spun. One that always has, in a service that answers as usual, is doing its job.
---@param pid integer?
---@return Symptom?
local function find_spinning(pid)
  local samples = model.during("sample", { from = -math.huge, to = math.huge, pid = pid })
  for _, thread in ipairs(records.group(samples, "tid")) do
    local first, sum, last = 1, 0, nil
    for _, sample in ipairs(thread) do
      sum = sum + sample.weight
      while thread[first].from <= sample.from - BUSY_SECONDS do
        sum, first = sum - thread[first].weight, first + 1
      end
      last = sum >= BUSY_SHARE * BUSY_SECONDS and sample or last
    end
    local symptom = last and busy({ from = last.from - BUSY_SECONDS, to = last.from, pid = last.pid, tid = last.tid })
    if symptom and (profile.onset(symptom) or not model.during("http.request", symptom)[1]) then return symptom end
  end
end

---A thread that was waiting for a lock each time that it was seen, with no event: the wait is older than the log.
---@param pid integer?
---@return Symptom?
local function find_stuck(pid)
  for _, seen in ipairs(records.group(threads.sightings({ from = -math.huge, to = math.huge, pid = pid }), "tid")) do
    local period = { from = model.input.first, to = model.input.last, pid = seen[1].pid, tid = seen.key }
    local function is_its(record) return record.tid == seen.key end
    local locked = records.where(seen, function(each) return threads.state(each) == "lock" end)
    local has_run = records.where(model.during("sample", period), is_its)[1]
      or records.where(model.during("dotnet.contention", period), is_its)[1]
      or seen[1].fields.cpu ~= seen[#seen].fields.cpu
    if #locked == #seen and not has_run and (#seen > 1 or model.all("sample")[1] or seen[1].fields.owner) then
      period.kind, period.open, period.fields = "thread", true, {}
      return slow(period)
    end
  end
end

---@param pid integer?
---@return Symptom[]
local function search(pid)
  local found, always = {}, { from = -math.huge, to = math.huge, pid = pid }
  for _, kind in ipairs({ "http.request", "dotnet.contention", "dotnet.gc.pause", "disk.io" }) do
    local spans = records.where(model.during(kind, always), function(each) return each.fields.reason ~= "heap" end)
    local span = records.best(spans, slowness)
    found[#found + 1] = span and slow(span)
  end
  local failed = records.where(
    model.during("http.request", always),
    function(request) return (tonumber(request.fields.status) or 0) >= 500 end
  )
  found[#found + 1] = failed[1] and failure(failed)
  found[#found + 1] = find_stuck(pid)
  found[#found + 1] = find_spinning(pid)
  local leaking = records.group(model.during("unfreed", always), "pid")[1]
  found[#found + 1] = leaking and memory(leaking.key)
  return found
end

---What was wrong with the request behind a slow or failed call, named to follow a comma. Nil if nothing was.
---@param call Record
---@param request Record
---@return Symptom?
function symptoms.behind(call, request)
  local exit = model.during("process.exit", { from = request.from, to = call.to + 1, pid = request.pid })[1]
  local symptom = request.open and exit and about("crash", exit)
    or (tonumber(request.fields.status) or 0) >= 400 and symptoms.has_failed(call) and failure({ request })
    or records.overlap(request, call) >= records.length(call) / 2 and slow(request)
    or nil
  if symptom then
    symptom.name, symptom.is_callee = symptom.type == "crash" and "whose process" or "which", true
  end
  return symptom
end

---@return Symptom[]
function symptoms.find()
  local found, pid = {}, model.input.pid
  for _, firing in ipairs(model.firings) do
    found[#found + 1] = of_firing(firing)
  end
  local crash = records.best(
    model.during("process.exit", { from = -math.huge, to = math.huge, pid = pid }),
    function(exit) return (exit.fields.cause == "crash" or exit.fields.cause == "oom") and -math.abs(exit.from) end
  )
  local others = found[1] and {} or search(pid)
  found[#found + 1] = crash and about("crash", crash)
  table.move(others, 1, #others, #found + 1, found)

  local distinct, seen = {}, {}
  for _, symptom in ipairs(found) do
    local key = symptom.record or symptom.type
    if not seen[key] and #distinct < MOST then
      distinct[#distinct + 1], seen[key] = symptom, true
    end
  end
  return distinct
end

return symptoms
