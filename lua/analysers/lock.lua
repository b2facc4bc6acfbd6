-- A lock, and whoever held it.
local account = require("analysers.library.account")
local holders = require("analysers.library.holders")
local records = require("analysers.library.records")
local words = require("analysers.library.words")

local ADVICE = {
  call = "Do not hold that lock across the call.",
  connection = "Do not hold that lock across the call.",
  query = "Do not hold that lock across the query.",
  file = "Do not hold that lock while reading or writing.",
  running = "Do that work outside the lock.",
  wait = "Do not sleep or wait while holding that lock.",
}

---@param case Case
---@param wait Record
---@return string?
local function describe_fellows(case, wait)
  local others = records.where(
    wait.fields.lock and case:during("dotnet.contention") or {},
    function(other) return other.fields.lock == wait.fields.lock and other.tid ~= wait.tid end
  )
  local requests = #records.group(others, "request")
  local count = requests > 0 and words.count(requests, "more request")
    or words.count(#records.group(others, "tid"), "more thread")
  return others[1] and count .. " waited for the same lock."
end

---@param case Case
return function(case)
  local part = case:part("lock")
  if not part then return end
  local wait = account.chief(part, case)
  local chain = holders.follow(wait, case)
  local first, last = chain[1], chain[#chain]
  local held = first and (" that %s held"):format(holders.name(first)) or ""
  if last ~= first then held = ("%s, while it waited for one that %s held"):format(held, holders.name(last)) end
  local doing = last and holders.doing(last)
  local is_known = last and last.method
  if not is_known then
    case:lacks(
      "What the lock's holder did is unknown. Record it with -s causes.record=samples,waits "
        .. "-s snapshots.collect=stacks."
    )
  end
  case:report({
    kind = "lock",
    culprit = last and last.method,
    share = part.share,
    call = last and last.chief,
    evidence = { wait, last and last.chief },
    confidence = is_known and case:confidence(part) or "medium",
    summary = ("%s waited %s%s for a lock%s."):format(
      case.name,
      case:spent(part.seconds),
      words.within(wait.method),
      held
    ),
    details = {
      doing and ("The holder was %s."):format(doing),
      last
        and last.chief
        and last.method
        and "Holder: " .. (last.chief.method and records.path(last.chief) or last.method),
      records.path(wait) and "Waiter: " .. records.path(wait),
      describe_fellows(case, wait),
      first and first.turns > 2 and ("%d threads held it in turn meanwhile."):format(first.turns),
    },
    advice = last and (ADVICE[last.part.state] or last.turns > 2 and "Hold that lock for less time.")
      or "Find what else takes that lock; `flightrec stacks` shows each thread.",
  })
end
