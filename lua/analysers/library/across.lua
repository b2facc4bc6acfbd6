-- Follows a call to the request that it was on another host, and explains that in its turn.
local model = require("analysers.library.model")
local records = require("analysers.library.records")
local symptoms = require("analysers.library.symptoms")
local words = require("analysers.library.words")

local across = {}

local RANKS = { low = 1, medium = 2, high = 3 }
local MOST_HOPS = 8

---@param call Record
---@return string
local function describe_match(call)
  local match = call.match --[[@as Match]]
  local ours, theirs = model.host(call.pid), model.host(match.request.pid)
  local means = match.by == "trace" and "trace context" or "address, path and time"
  if not ours.error or not theirs.error then
    return ("The call was matched by %s. The clocks are taken to agree."):format(means)
  end
  local offset = theirs.offset - ours.offset
  return ("The call was matched by %s. The clock of %s %s that of %s, to within %s."):format(
    means,
    theirs.name,
    offset == 0 and "agrees with"
      or ("is %.3f s %s"):format(math.abs(offset), offset > 0 and "ahead of" or "behind"),
    ours.name,
    words.duration(ours.error + theirs.error)
  )
end

---The other side's finding becomes the case's, and the call only the way to it.
---@param case Case
---@param finding Finding
---@param cause Finding
---@param clause string
local function adopt(case, finding, cause, clause)
  local call = finding.call --[[@as Record]]
  local match = call.match --[[@as Match]]
  local details = { ("%s waited %s for that call."):format(case.name, case:spent(records.overlap(call, case))) }
  if case.type ~= "slow" or case.is_callee then details = {} end
  for index = 1, 12 do
    details[#details + 1] = (cause.details or {})[index] or nil
  end
  details[#details + 1] = describe_match(call)
  finding.summary = case.type == "slow" and ("%s waited for %s"):format(case.name, clause)
    or ("%s failed with status %s after it called %s"):format(case.name, case.record.fields.status, clause)
  finding.confidence = records.best(
    { finding.confidence, cause.confidence, match.confidence },
    function(each) return -RANKS[each] end
  ) --[[@as "low"]]
  finding.kind, finding.culprit, finding.advice, finding.details = cause.kind, cause.culprit, cause.advice, details
  finding.share, finding.pid = (finding.share or 1) * (cause.share or 1), cause.pid or match.request.pid
  finding.evidence = { call, match.request, table.unpack(cause.evidence or {}) }
end

---@param case Case
---@param explain fun(symptom: Symptom, hops: integer): Finding?, string[] The first finding, and what is missing.
---@param hops integer That led to this case.
function across.follow(case, explain, hops)
  if hops >= MOST_HOPS then return end
  for _, finding in ipairs(records.where(case.findings, function(each) return each.call end)) do
    local call = finding.call --[[@as Record]]
    local request = call.match and call.match.request
    local name = request and (request.name .. model.place(request.pid))
    local symptom = request and symptoms.behind(call, request)
    local cause, missing, told
    if symptom then
      cause, missing = explain(symptom, hops + 1)
      table.move(missing, 1, #missing, #case.missing + 1, case.missing)
    end
    local clause = ("%s, %s"):format(name, cause and (cause.clause or cause.summary))
    if cause and finding.is_the_call then
      adopt(case, finding, cause, clause)
    elseif cause then
      told = "That call was " .. clause
    elseif symptom then
      told = ("That call was %s. Its recording does not show the cause."):format(name)
    elseif request then
      told = ("That call was %s, which took only %s. The rest went on the way, or before the server began it."):format(
        name,
        words.duration(records.length(request))
      )
    end
    if told then
      finding.details = finding.details or {}
      finding.details[11], finding.details[12] = told, describe_match(call)
    end
    case.has_crossed = case.has_crossed or request ~= nil
  end
end

return across
