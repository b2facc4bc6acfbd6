-- A thread that is blocked on something other than a lock, a call or a file.
local account = require("analysers.library.account")
local records = require("analysers.library.records")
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

---@param case Case
return function(case)
  local part = case:part("wait")
  if not part then return end
  local method = account.method(part, case)
  local wait = records.best(
    part.records,
    function(each) return each.method == method and records.overlap(each, case) end
  ) or part.records[1]
  local shape = records.where(SHAPES, function(each) return records.frame(wait, each[1]) end)[1]
    or { "", "blocked" .. words.within(records.callee(wait)), "Find what should have ended that wait." }
  case:report({
    kind = "wait",
    culprit = method,
    confidence = method and case:confidence(part) or "low",
    share = part.share,
    summary = ("%s spent %s%s, %s."):format(case.name, case:spent(part.seconds), words.within(method), shape[2]),
    details = { records.path(wait) and "Stack: " .. records.path(wait) },
    advice = shape[3],
    evidence = { wait },
  })
end
