-- Waiting for a CPU: because of a quota, the process's other threads, or other processes.
local model = require("analysers.library.model")
local profile = require("analysers.library.profile")
local records = require("analysers.library.records")
local threads = require("analysers.library.threads")
local words = require("analysers.library.words")

local THROTTLED_PERCENT, PRESSED_PERCENT, FEWEST_OF_A_LOOP = 25, 50, 4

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
---@param runnable Part
---@return string?
local function name_successors(case, runnable)
  local is_own, names = {}, {}
  for _, seen in ipairs(threads.sightings({ from = -math.huge, to = math.huge, pid = case.pid })) do
    is_own[seen.tid] = true
  end
  local function name(wait)
    return wait.kind == "cpu.wait" and not is_own[wait.fields.to] and wait.name ~= "" and wait.name or nil
  end
  for index, group in ipairs(records.group(runnable.records, name, records.length)) do
    names[#names + 1] = index <= 3 and group.share >= 0.1 and words.brief(group.key) or nil
  end
  return names[1] and ("It lost its CPU to %s."):format(table.concat(names, ", "))
end

---@param case Case
---@return string? clause Nil unless a quota held the process back.
---@return number? cores That it may use.
local function describe_quota(case)
  local throttled = model.mean("process.throttled", case) or 0
  local cores = tonumber((model.readings("process.cpu", case)[1] or { fields = {} }).fields.limit)
  if throttled < THROTTLED_PERCENT then return nil, cores end
  local size = cores and (" of %.2g cores"):format(cores) or ""
  return ("its CPU quota%s ran out in %.0f%% of periods"):format(size, throttled), cores
end

---@param case Case
return function(case)
  local running, runnable, quota, cores = case.account.running, case.account.runnable, describe_quota(case)
  if case.type == "cpu" and quota then
    case:report({
      kind = "throttled",
      culprit = "the CPU quota",
      confidence = "medium",
      share = 0.5, -- The code that uses the quota up comes first, where it is clear.
      summary = ("%s was held back: %s."):format(case.name, quota),
      advice = "Raise the quota, or do less work.",
    })
  end
  if case.type ~= "slow" or not running then return end
  local pressure = model.mean("host.cpu_pressure", case) or 0
  -- On a busy host, a thread that ran a little all along was most likely waiting its turn in between.
  local first, last = running.records[1], running.records[#running.records]
  local ran_all_along = #running.records >= FEWEST_OF_A_LOOP and last.from - first.from > case:length() / 2
  local inferred = (quota or pressure >= PRESSED_PERCENT and ran_all_along) and case.account.unknown.seconds or 0
  local lost = runnable.seconds + inferred
  local usual = model.usual(case.record).median
  if lost < 0.2 * case:length() or lost < (quota and 1 or 3) * running.seconds or case:did_more_work() then return end
  -- Code that has not finished, and that has no history, might never finish on an idle machine either.
  local may_loop = not usual and case.record.open and #running.records >= FEWEST_OF_A_LOOP

  local rival = find_rival(case)
  local is_rival_why = rival and (quota or rival.rate > 0.6 * (cores or math.huge))
  local why = quota or is_rival_why and "the process's other threads had them" or "other processes had them"
  local is_shown = (quota or is_rival_why or pressure >= PRESSED_PERCENT) and inferred < lost / 2
  case:report({
    kind = "throttled",
    culprit = is_rival_why and rival and rival.key or quota and "the CPU quota" or "other processes",
    confidence = is_shown and not may_loop and case:confidence(runnable, lost / case:length()) or "medium",
    share = (lost + (may_loop and not quota and 0 or running.seconds)) / case:length(),
    evidence = runnable.records,
    replaces = not may_loop and { "cpu" } or nil,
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
      not quota and not is_rival_why and name_successors(case, runnable),
    },
    advice = is_rival_why and "Limit that work, or give the process more CPU."
      or quota and "Raise the quota."
      or "Find what else was busy on this host.",
  })
end
