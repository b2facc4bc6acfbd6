-- What an analyser is given: one symptom, the account of its time, and a way to report.
local account = require("analysers.library.account")
local model = require("analysers.library.model")
local records = require("analysers.library.records")
local words = require("analysers.library.words")

---@class Finding
---@field kind string
---@field culprit string?
---@field confidence "high"|"medium"|"low"
---@field share number?
---@field summary string
---@field details (string|false|nil)[]? Further sentences. It may have holes.
---@field advice string?
---@field evidence Record[]?
---@field replaces string[]? Kinds of finding that this one explains better.
---@field is_users boolean? Set by the caller of a user's analyser.
---@field call Record? A call to follow to another host,
---@field is_the_call boolean? and whether that call is all that the finding says.
---@field clause string? Its summary as it follows the name of a request on another host.
---@field pid integer? Where its cause lies, if not in the symptom's process.
---@field doubts string[]? Kinds of finding that may be only its effects.

---@class Case: Symptom
---@field account table<string|integer, Part>
---@field findings Finding[]
---@field missing string[]
---@field has_crossed boolean? A finding was followed to another host.
---@field order number?
local Case = {}
Case.__index = Case

local TELLING_SHARE, MOST_SHARE = 0.2, 0.5
local LEAST_WORK = 0.1 -- Seconds. A sample or two can fall on anything.
local CONFIDENCES = { high = true, medium = true, low = true }
local OWN_STATES =
  { ["http.client"] = "call", ["db.query"] = "query", ["disk.io"] = "file", ["dotnet.gc.pause"] = "gc" }

---@param symptom Symptom
---@return Case
function Case.open(symptom)
  local case = setmetatable(symptom --[[@as Case]], Case)
  case.findings, case.missing, case.account = {}, {}, {}
  local state = case.type == "slow" and OWN_STATES[case.record.kind]
  if state then
    case.account[1] = { state = state, seconds = case:length(), share = 1, records = case.records, is_sure = true }
    case.account[state] = case.account[1]
  elseif case.type == "slow" or case.type == "failure" then
    case.account = account.of(case)
  end
  return case
end

---@return number
function Case:length() return records.length(self) end

---The part of a slow symptom's time that was spent in a state, if it is enough to matter.
---@param state string
---@return Part?
function Case:part(state)
  local part = self.account[state]
  return self.type == "slow" and part and part.share >= TELLING_SHARE and part or nil
end

---Whether a slow symptom computed far more than its like takes in all. Nil when nothing says what is usual.
---@return boolean?
function Case:did_more_work()
  local usual, running = model.usual(self.record).median, self.account.running
  return usual and running ~= nil and running.seconds > math.max(3 * usual, LEAST_WORK)
end

---The process's records of one kind that touch the symptom's time, or the `earlier` seconds before it.
---@param kind string
---@param earlier? number
---@return Record[]
function Case:during(kind, earlier)
  return model.during(kind, { from = self.from - (earlier or 0), to = self.to, pid = self.pid })
end

---Those that are known to belong to the symptom's request.
---@param kind string
---@return Record[]
function Case:own(kind)
  return records.where(self:during(kind), function(record) return self.request and record.request == self.request end)
end

---"2.4 s of its 2.5 s"
---@param seconds number
---@return string
function Case:spent(seconds)
  local some, all = words.duration(seconds), words.duration(self:length())
  return some == all and all or ("%s of its %s"):format(some, all)
end

---A span of another provider is followed on its first thread, which it may have left.
---@param part Part
---@param share? number In place of the part's.
---@return "high"|"medium"
function Case:confidence(part, share)
  local is_sure = part.is_sure and not self.record.kind:find("/")
  return is_sure and (share or part.share) >= MOST_SHARE and "high" or "medium"
end

---@param finding Finding
function Case:report(finding)
  if type(finding) ~= "table" or type(finding.kind) ~= "string" or type(finding.summary) ~= "string" then
    error("report needs a table with the texts `kind` and `summary`", 2)
  elseif not CONFIDENCES[finding.confidence] then
    error('a finding\'s confidence is "high", "medium" or "low"', 2)
  elseif finding.share ~= nil and (type(finding.share) ~= "number" or finding.share ~= finding.share) then
    error("a finding's share is a number from 0 to 1", 2)
  end
  for _, list in ipairs({ "details", "evidence", "replaces", "doubts" }) do
    if type(finding[list] or {}) ~= "table" then error(("a finding's %s is a list"):format(list), 2) end
  end
  self.findings[#self.findings + 1] = finding
end

---Says what the recording lacks, and how to record it.
---@param sentence string
function Case:lacks(sentence) self.missing[#self.missing + 1] = tostring(sentence) end

return Case
