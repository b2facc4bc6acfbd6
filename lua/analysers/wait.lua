-- A thread that is blocked on something other than a lock, a call or a file.
local account = require("analysers.library.account")
local records = require("analysers.library.records")
local threads = require("analysers.library.threads")
local words = require("analysers.library.words")

local SHAPES = {
  { "Thread.Sleep", "sleeping", "Remove the sleep, or await Task.Delay." },
  { "nanosleep", "sleeping", "Remove the sleep." },
  { "Thread.Join", "waiting for a thread to end", "Look at that thread with `flightrec stacks`." },
  { "Tasks.Task", "blocked on a task", "Await the task, and look at what keeps it from ending." },
  {
    "SemaphoreSlim",
    "waiting for a semaphore",
    "Find what holds the semaphore, and whether every path releases it.",
  },
}

---The runtime names no holder for a ReaderWriterLockSlim. A thread that stays in the waiter's class is a fair guess.
---@param case Case
---@param part Part
---@param wait Record
local function explain_ownerless_lock(case, part, wait)
  local class = wait.method and wait.method:match("^(.*%.)")
  local suspects = records.group(
    records.where(
      threads.sightings({ from = wait.from, to = wait.to, pid = case.pid }),
      function(seen) return class and threads.state(seen) ~= "lock" and records.frame(seen, class) end
    ),
    "method"
  )
  local suspect = #suspects == 1 and suspects[1] or nil
  case:report({
    kind = "lock",
    culprit = suspect and suspect.key,
    confidence = suspect and "low" or "medium",
    share = part.share,
    summary = ("%s waited %s%s for a lock whose holder is not recorded%s."):format(
      case.name,
      case:spent(part.seconds),
      words.within(wait.method),
      suspect and (", while a thread stayed in %s"):format(suspect.key) or ""
    ),
    details = { records.path(wait) and "Waiter: " .. records.path(wait) },
    advice = "Find what else takes that lock; `flightrec stacks` shows each thread.",
    evidence = { wait, suspect and suspect[1] },
  })
end

---@param case Case
return function(case)
  local part = case:part("wait")
  if not part then return end
  local method = account.method(part, case)
  local wait = records.best(
    part.records,
    function(each) return each.method == method and records.overlap(each, case) end
  ) or part.records[1]
  if threads.state(wait) == "lock" then return explain_ownerless_lock(case, part, wait) end
  local shape = records.where(SHAPES, function(each) return records.called(wait, each[1]) end)[1]
    or { "", "blocked" .. words.within(records.callee(wait)), "Find what should have ended that wait." }
  case:report({
    kind = "wait",
    culprit = method,
    -- Something else keeps a task from ending, and that is the cause.
    confidence = not method and "low" or shape[1] == "Tasks.Task" and "medium" or case:confidence(part),
    share = part.share,
    summary = ("%s spent %s%s, %s."):format(case.name, case:spent(part.seconds), words.within(method), shape[2]),
    details = { records.path(wait) and "Stack: " .. records.path(wait) },
    advice = shape[3],
    evidence = { wait },
  })
end
