-- The garbage collector's pauses, and the code that brought them about.
local account = require("analysers.library.account")
local model = require("analysers.library.model")
local profile = require("analysers.library.profile")
local records = require("analysers.library.records")
local words = require("analysers.library.words")

local LOOK_BACK = 2

---@param pause Record
---@return string?
local function find_collecting_method(pause)
  local period = { from = pause.from - 0.01, to = pause.to, pid = pause.pid }
  local function is_its(record) return record.tid == pause.tid end
  return records.commonest(records.where(model.during("gc.trigger", period), is_its), "method")
    or records.commonest(records.where(model.during("sample", pause), is_its), "method")
end

---@param case Case
---@param reason string?
---@param pause Record
---@return string? culprit
---@return string clause
---@return boolean is_clear
local function find_cause(case, reason, pause)
  if reason == "heap" then return nil, ", which flightrec asked for to list the heap", true end
  if reason == "induced" then
    local method = find_collecting_method(pause)
    return method, (", which %s asked for"):format(method or "a call of GC.Collect"), method ~= nil
  end
  local site = profile.rises(
    "dotnet.allocation",
    { from = math.min(case.from, case.to - LOOK_BACK), to = case.to, pid = case.pid }
  )[1]
  if not site then
    case:lacks(
      "No allocations with stacks, which show what fills the heap. Record them with -s causes.record=allocations."
    )
    return nil, "", false
  end
  return site.key,
    ("; %s had allocated %s of %s%s"):format(
      site.key,
      words.size(site.weight),
      records.commonest(site, "name"),
      reason == "large allocation" and ", as large objects" or ""
    ),
    site.share >= 0.6
end

---A process that is busy collecting is explained by the collector too.
---@param case Case
---@return Part?
local function pauses_of(case)
  if case.type ~= "cpu" then return case:part("gc") end
  local part = account.of({ from = case.from, to = case.to, pid = case.pid, tid = -1 }).gc
  return part.share >= 0.5 and part or nil
end

---@param case Case
return function(case)
  local part = pauses_of(case)
  if not part then return end
  local group = records.group(part.records, function(pause) return pause.fields.reason or "" end, records.length)[1]
  local longest = records.best(group, records.length) --[[@as Record]]
  local culprit, clause, is_clear = find_cause(case, group.key, longest)
  local heap = records.best(case:during("dotnet.heap", LOOK_BACK), function(each) return each.from end)
  local is_one = case.record and case.record.kind == "dotnet.gc.pause"
  case:report({
    kind = "gc",
    culprit = culprit,
    confidence = is_clear and part.share >= 0.5 and "high" or "medium",
    share = part.share,
    summary = is_one and ("%s was paused for %s by a garbage collection%s."):format(
      model.process(case.pid),
      words.duration(part.seconds),
      clause
    ) or ("%s was paused for %s by %s%s."):format(
      case.name,
      case:spent(part.seconds),
      words.count(#part.records, "garbage collection"),
      clause
    ),
    details = {
      longest.fields.generation and ("The longest took %s, for generation %s%s."):format(
        words.duration(records.length(longest)),
        longest.fields.generation,
        heap and (" of a heap of %s"):format(words.size(heap.weight)) or ""
      ),
    },
    advice = group.key == "induced" and "Remove the call of GC.Collect."
      or group.key == "heap" and "Collect the heap only where that pause does no harm."
      or group.key == "large allocation" and "Reuse those buffers, as with ArrayPool."
      or "Allocate less there, or keep less alive.",
    evidence = { longest },
    replaces = case.type == "cpu" and { "cpu" } or nil,
  })
end
