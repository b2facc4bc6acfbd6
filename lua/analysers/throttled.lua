-- Waiting for a CPU: because of a quota, the process's other threads, or other processes.
local model = require("analysers.library.model")
local profile = require("analysers.library.profile")
local records = require("analysers.library.records")
local words = require("analysers.library.words")

local THROTTLED_PERCENT, PRESSED_PERCENT = 25, 50

---Code of the process that has begun to take most of its CPU time, on other threads.
---@param case Case
---@return Rise?
local function find_rival(case)
  local rise = profile.rises("sample", { from = case.from, to = case.to, pid = case.pid })[1]
  local is_own = {}
  for _, sample in ipairs(case.account.running.records) do
    is_own[sample] = true
  end
  local others = rise and records.where(rise, function(sample) return not is_own[sample] end)
  return rise and rise.share > 0.5 and #others > 0.7 * #rise and not profile.is_routine(rise) and rise or nil
end

---@param case Case
return function(case)
  local running, runnable = case.account.running, case.account.runnable
  if case.type ~= "slow" or not running then return end
  local throttled = model.mean("process.throttled", case) or 0
  local has_quota, pressure = throttled >= THROTTLED_PERCENT, model.mean("host.cpu_pressure", case) or 0
  -- Under a quota every thread stops, so that awaits are late too.
  local lost = runnable.seconds + (has_quota and case.account.unknown.seconds or 0)
  local usual = model.usual(case.record).median
  local is_own_work = usual and running.seconds > 5 * usual and running.share > 0.1
  if lost < 0.2 * case:length() or lost < (has_quota and 1 or 3) * running.seconds or is_own_work then return end

  local rival, quota = find_rival(case), (model.readings("process.cpu", case)[1] or { fields = {} }).fields.limit
  local is_rival_why = rival and (has_quota or rival.rate > 0.6 * (quota or math.huge))
  local why = has_quota
      and ("its CPU quota%s ran out in %.0f%% of periods"):format(
        quota and (" of %.2g cores"):format(quota) or "",
        throttled
      )
    or is_rival_why and "the process's other threads had them"
    or "other processes had them"
  local is_shown = has_quota or is_rival_why or pressure >= PRESSED_PERCENT
  case:report({
    kind = "throttled",
    culprit = is_rival_why and rival and rival.key or has_quota and "the CPU quota" or "other processes",
    confidence = is_shown and case:confidence(runnable, lost / case:length()) or "medium",
    share = (lost + running.seconds) / case:length(),
    evidence = runnable.records,
    replaces = { "cpu" },
    summary = ("%s waited %s for a CPU: %s%s."):format(
      case.name,
      case:spent(lost),
      why,
      is_rival_why and rival and ", mostly in " .. rival.key or ""
    ),
    details = {
      ("It ran for %s%s."):format(
        words.duration(running.seconds),
        words.within(records.commonest(running.records, "method"))
      ),
      usual and ("It usually takes %s."):format(words.duration(usual)),
    },
    advice = is_rival_why and "Limit that work, or give the process more CPU."
      or has_quota and "Raise the quota."
      or "Find what else was busy on this host.",
  })
end
