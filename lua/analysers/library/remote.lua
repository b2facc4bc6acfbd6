-- What outgoing calls and queries have in common: they are slow, hung, failing, or too many.
local account = require("analysers.library.account")
local model = require("analysers.library.model")
local records = require("analysers.library.records")
local symptoms = require("analysers.library.symptoms")
local words = require("analysers.library.words")

local remote = {}

local MANY, RETRIES, MOSTLY = 10, 3, 0.7

---@class RemoteKind
---@field kind string The finding's.
---@field state string
---@field source string
---@field noun string
---@field nouns string
---@field advice {slow: string, many: string, failing: string}

---Calls and queries that differ only in numbers and quoted texts are the same.
---@param record Record
---@return string
local function shape(record) return (record.name:gsub("'[^']*'", "?"):gsub("%f[%w]%d+%f[%W]", "?")) end

---@param record Record
---@return string
local function outcome(record)
  local status = tonumber(record.fields.status) or 0
  return status > 0 and ("status %.0f"):format(status) or words.brief(record.fields.error or "no answer")
end

---Whether the client library threw it, and not the code that went on after the call.
---@param exception Record
---@return boolean
local function is_clients(exception)
  local found = records.called(exception, "System.Net.", "Npgsql.", "SqlClient")
    or exception.name:find("Cancel")
    or exception.name:find("Timeout")
  return found ~= nil
end

---The thread that blocks for a call shows which method made it.
---@param case Case
---@param record Record
---@return string?
local function caller(case, record)
  local blocked = records.where(
    case.account.wait and case.account.wait.records or {},
    function(wait) return wait.tid == record.tid and records.overlap(wait, record) > records.length(record) / 2 end
  )
  return record.method or records.commonest(blocked, "method")
end

---@param case Case
---@param part Part
---@param about RemoteKind
---@return Finding
local function explain_time(case, part, about)
  local group = records.group(part.records, shape, function(record) return records.overlap(record, case) end)[1]
  local chief, failed =
    account.chief({ records = group }, case), records.where(group, symptoms.has_failed)
  local name, usual, method = words.brief(chief.name), model.usual(chief).median, caller(case, chief)
  local finding = { kind = about.kind, culprit = method or name, share = part.share, evidence = { chief } }
  finding.call = chief
  local where = words.within(method)
  if #failed >= RETRIES and #failed >= #group / 2 then
    finding.share =
      math.max(part.share, records.overlap({ from = failed[1].from, to = group[#group].to }, case) / case:length())
    finding.summary = ("%s spent %s%s on %d tries of %s, which failed with %s."):format(
      case.name,
      case:spent(finding.share * case:length()),
      where,
      #group,
      name,
      outcome(failed[#failed])
    )
    finding.advice, finding.replaces, finding.call = about.advice.failing, { "await", "wait" }, failed[#failed]
  elseif #group >= MANY and records.length(chief) < group.weight / 2 then
    finding.summary = ("%s spent %s%s on %s, %s each on average: %s."):format(
      case.name,
      case:spent(part.seconds),
      where,
      words.count(records.weight(group), about.noun, about.nouns),
      words.duration(group.weight / records.weight(group)),
      name
    )
    finding.advice, finding.replaces = about.advice.many, part.share > 1 / 3 and { "await" } or nil
  else
    finding.summary = ("%s waited %s%s for %s%s."):format(
      case.name,
      case:spent(part.seconds),
      where,
      name,
      chief.open and ", which had not answered"
        or symptoms.has_failed(chief) and ", which failed with " .. outcome(chief)
        or ""
    )
    finding.details =
      { usual and usual < records.length(chief) / 3 and ("It usually takes %s."):format(words.duration(usual)) }
    finding.advice, finding.is_the_call = about.advice.slow, true
  end
  finding.confidence = case:confidence(part, finding.share)
  if chief.kind ~= about.source then -- A socket that its thread was seen blocked on.
    finding.summary = ("%s waited %s%s for an answer on %s."):format(
      case.name,
      case:spent(part.seconds),
      where,
      chief.fields.file
    )
    finding.culprit = method or chief.fields.file
  end
  return finding
end

---@param case Case
---@param about RemoteKind
---@return Finding?
local function explain_failure(case, about)
  local own = case:own(about.source)
  local last = records.best(own, function(record) return record.to end)
  if not last or not symptoms.has_failed(last) then return nil end
  local raised = records.best(
    case:own("dotnet.exception"),
    function(exception) return exception.method and exception.from >= last.from and -exception.from end
  )
  -- The request may have coped with the failure, and then failed for another reason.
  local thrown = records.best(case:own("dotnet.exception"), function(exception) return exception.from end)
  local is_its_end = not thrown or thrown.from <= last.to or is_clients(thrown)
  local name, method = words.brief(last.name), caller(case, last) or is_its_end and raised and raised.method or nil
  return {
    kind = about.kind,
    culprit = method or name,
    confidence = is_its_end and "high" or "low",
    evidence = { last },
    call = last,
    is_the_call = is_its_end,
    summary = ("%s failed with status %s after %s failed%s with %s."):format(
      case.name,
      case.record.fields.status,
      name,
      words.within(method),
      outcome(last)
    ),
    details = { thrown and ("It threw %s: %s."):format(thrown.name, words.brief(thrown.fields.message)) },
    advice = about.advice.failing,
    replaces = is_its_end and { "exception" } or nil,
  }
end

---With nothing to tie it to the request, one that fills the request's time and no more is worth a look.
---@param case Case
---@param about RemoteKind
---@return Finding?
local function guess(case, about)
  local fitting = records.best(case:during(about.source), function(record)
    local is_within = record.from >= case.from and record.to <= case.to
    return not record.request and is_within and records.length(record) >= MOSTLY * case:length() and -record.from
  end)
  return fitting
    and {
      kind = about.kind,
      culprit = words.brief(fitting.name),
      confidence = "low",
      evidence = { fitting },
      share = records.length(fitting) / case:length(),
      advice = about.advice.slow,
      summary = ("%s took %s, and %s was under way for %s of that. Nothing else ties the two."):format(
        case.name,
        words.duration(case:length()),
        words.brief(fitting.name),
        words.duration(records.length(fitting))
      ),
    }
end

---@param case Case
---@param about RemoteKind
function remote.explain(case, about)
  local part, finding = case.account[about.state], nil
  if case.type == "failure" then
    finding = explain_failure(case, about)
  elseif case.type == "slow" and part and part.records[1] then
    finding = explain_time(case, part, about)
    finding = finding.share >= 0.2 and finding or nil
  elseif case.type == "slow" and case.request and not case.request.is_tied then
    finding = guess(case, about)
  end
  if finding then case:report(finding) end
end

return remote
