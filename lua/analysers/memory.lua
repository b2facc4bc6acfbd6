-- Memory that grows. Allocations show what is made, not what is kept, so one site must account for the growth alone.
local model = require("analysers.library.model")
local profile = require("analysers.library.profile")
local records = require("analysers.library.records")
local words = require("analysers.library.words")

local LEAST_GROWTH = 0.1

---@param case Case
return function(case)
  local was_killed = case.type == "crash" and case.record.fields.cause == "oom"
  if case.type ~= "memory" and not was_killed then return end
  local growth = profile.growth(case.pid, case.to)
  if not growth or growth.bytes < LEAST_GROWTH * growth.size then
    return case:lacks(
      "The memory grew before the recording began. Take -s snapshots.collect=heap to see what holds it."
    )
  end
  local site = growth.is_managed ~= false and growth.sites[1] or nil
  local is_clear = site and growth.is_managed and #growth.sites == 1 and site.weight < 3 * growth.bytes
  if not is_clear and growth.is_managed ~= false then
    case:lacks(
      model.all("dotnet.allocation")[1]
          and "Allocations do not show what survives. Take that with -s snapshots.collect=heap."
        or "No allocations. Record them with -s causes.record=allocations."
    )
  end
  case:report({
    kind = "memory",
    culprit = site and site.key,
    confidence = is_clear and "high" or site and "medium" or "low",
    share = was_killed and 0.9 or site and math.min(1, site.weight / growth.bytes) or 1,
    evidence = site and { site[1], site[#site] },
    summary = ("%s grew by %s in %s, to %s%s."):format(
      case.name,
      words.size(growth.bytes),
      words.duration(records.length(growth)),
      words.size(growth.size),
      site
          and ("; meanwhile %s allocated %s of %s"):format(
            site.key,
            words.size(site.weight),
            records.commonest(site, "name")
          )
        or growth.is_managed == false and ", outside the managed heap"
        or ""
    ),
    details = { site and "Stack: " .. (records.commonest(site, records.path) or site.key) },
    advice = growth.is_managed == false
        and "Look for native memory that is not freed, as by objects that are not disposed."
      or "Find what keeps those objects alive: a static collection, a cache without a limit, an event handler.",
  })
end
