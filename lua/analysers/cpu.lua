-- Code that runs.
local model = require("analysers.library.model")
local profile = require("analysers.library.profile")
local records = require("analysers.library.records")
local threads = require("analysers.library.threads")
local words = require("analysers.library.words")

local FEWEST_SAMPLES, FEWEST_OF_A_LOOP = 10, 4

---@param finding Finding
---@param group Group The samples in one method.
---@return Finding
local function add_detail(finding, group)
  local regex = records.where(group, function(each) return records.frame(each, "System.Text.RegularExpressions.") end)
  local callee, path = records.group(group, records.callee)[1], records.commonest(group, records.path)
  local is_regex = #regex > #group / 2
  finding.details = {
    is_regex and "The time is in a regular expression."
      or callee
        and callee.share > 0.3
        and callee.key ~= group.key
        and ("%s of that is in %s."):format(words.percent(callee.share), callee.key),
    path and "Stack: " .. path,
    finding.details and finding.details[1],
  }
  finding.advice = is_regex
      and "Give the expression a timeout or RegexOptions.NonBacktracking, and remove nested repeats."
    or "Look at that code's loops. The report's flame graph shows all of its time."
  finding.kind, finding.culprit, finding.evidence = "cpu", group.key, { group[1], group[#group] }
  return finding
end

---A thread that is kept off its CPU while it computes would have been computing.
---@param case Case
local function explain_slowness(case)
  local running, runnable = case.account.running, case.account.runnable
  local group = running and records.group(running.records, profile.code)[1]
  if not group then return end
  local share = running.share + math.min(runnable.share, #group >= FEWEST_OF_A_LOOP and 1 or 3 * running.share)
  if share < 0.2 then return end
  local is_clear = group.share >= 0.5
    and #group >= FEWEST_SAMPLES
    and group[1].kind == "sample"
    and (runnable.share < 3 * running.share or case:did_more_work())
  case:report(add_detail({
    kind = "cpu",
    confidence = is_clear and case:confidence(running, share) or "medium",
    share = share,
    summary = ("%s ran for %s, %s of that in %s."):format(
      case.name,
      case:spent(running.seconds),
      words.percent(group.share),
      group.key
    ),
    clause = ("which spent %s in %s."):format(words.percent(share * group.share), group.key),
    details = {
      runnable.share >= 0.1 and ("It waited for a CPU for another %s."):format(words.duration(runnable.seconds)),
    },
  }, group))
end

---@param case Case
local function explain_load(case)
  local rise = profile.rises("sample", case)[1]
  if not rise then
    local seen = records.group(
      records.where(
        threads.sightings({ from = case.from, to = math.huge, pid = case.pid, tid = case.tid }),
        function(each) return threads.state(each) == "runnable" end
      ),
      profile.code
    )[1]
    case:lacks(
      model.all("sample")[1] and "The CPU samples have no names, since the symbols of that code were not recorded."
        or "No CPU samples. Record them with -s causes.record=samples."
    )
    return seen
      and case:report(add_detail({
        kind = "cpu",
        confidence = "low",
        share = seen.share,
        summary = ("%s was busy, and was seen running in %s."):format(case.name, seen.key),
      }, seen))
  end
  local request =
    records.group(rise, function(sample) return sample.request and sample.request.pid and sample.request.name end)[1]
  local is_clear = rise.share >= 0.5 and #rise >= FEWEST_SAMPLES and rise[1].method
  case:report(add_detail({
    kind = "cpu",
    share = rise.share,
    confidence = is_clear and (case.tid or not profile.is_routine(rise)) and "high"
      or rise.share >= 0.2 and "medium"
      or "low",
    summary = ("%s used %s of a core for %s in %s%s."):format(
      model.process(rise[1].pid),
      words.percent(rise.rate),
      words.duration(case:length()),
      rise.key,
      request and request.key and request.share > 0.5 and ", for " .. request.key or ""
    ),
    details = { rise.before and ("Before that it used %s there."):format(words.percent(rise.before)) },
  }, rise))
end

---@param case Case
return function(case)
  if case.type == "slow" then explain_slowness(case) end
  if case.type == "cpu" then explain_load(case) end
end
