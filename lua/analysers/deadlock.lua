-- Threads that each wait for a lock that the next holds.
local account = require("analysers.library.account")
local holders = require("analysers.library.holders")
local records = require("analysers.library.records")
local words = require("analysers.library.words")

---@param case Case
return function(case)
  local part = case:part("lock")
  local wait = part and account.chief(part, case)
  if not part or not wait then return end
  local chain, cycle = holders.follow(wait, case)
  if not cycle then return end

  local waits, names, details = { cycle == 0 and wait or nil }, {}, {}
  for place = math.max(cycle, 1), #chain do
    waits[#waits + 1] = chain[place].chief
  end
  for index, each in ipairs(waits) do
    if each.kind == "dotnet.contention" and not each.open then return end -- It got its lock after all.
    names[index] = each.method or ("thread " .. each.tid)
    details[index] = ("Thread %d: %s"):format(each.tid, records.path(each) or "no stack")
  end
  local is_one_method = #records.group(waits, "method") == 1 and #records.group(waits, "method")[1] == #waits
  case:report({
    kind = "deadlock",
    culprit = waits[1].method,
    confidence = case:confidence(part),
    share = part.share,
    summary = ("%s waited %s%s in a deadlock: %s each hold a lock that another of them waits for."):format(
      case.name,
      case:spent(part.seconds),
      cycle > 0 and words.within(wait.method) or "",
      is_one_method and ("%d threads in %s"):format(#waits, names[1]) or table.concat(names, " and ")
    ),
    details = details,
    evidence = waits,
    replaces = { "lock" },
    advice = "Take these locks in the same order everywhere. The process will not recover until it is restarted.",
  })
end
