-- A thread pool with no worker free, so that whatever is awaited is late.
local model = require("analysers.library.model")
local records = require("analysers.library.records")
local threads = require("analysers.library.threads")
local words = require("analysers.library.words")

local FEWEST_BLOCKED, MOSTLY = 3, 0.6

---Each worker once: as it was first seen, or with no stacks from the firing, as the waits tell.
---@param case Case
---@return Record[]
local function workers_of(case)
  local seen =
    records.where(threads.sightings({ from = case.from, to = case.to, pid = case.pid }), threads.is_pool_worker)
  local at, workers = math.min(case.to, math.max(0, case.from)), {}
  seen = seen[1] and seen
    or records.where(model.during("dotnet.wait", { from = at, to = at, pid = case.pid }), threads.is_pool_worker)
  for index, group in ipairs(records.group(seen, "tid")) do
    workers[index] = group[1]
  end
  return workers
end

---@param case Case
return function(case)
  if case.type ~= "slow" or not case.account.await then return end
  local added, workers = case:during("dotnet.starvation", 1), workers_of(case)
  local blocked = records.group(
    records.where(workers, function(worker) return worker.method and threads.state(worker) ~= "runnable" end),
    "method"
  )[1]
  if not blocked or #blocked < FEWEST_BLOCKED or #blocked < MOSTLY * #workers then return end
  if #records.where(workers, threads.is_idle) > 1 or not added[1] and case.request and case.request.is_tied then return end

  -- A request that is itself in one long sleep, lock, file or call would be as slow with workers to spare.
  local is_on_task, account = records.frame(blocked[1], "Tasks.Task") ~= nil, case.account
  local share = account.await.share + account.unknown.share
  -- An answer is seen only when a worker takes it. But a request that blocks for its call may be the cause, not a victim.
  local remote = account.call.share + account.query.share + account.connection.share
  local is_victim = not records.where(workers, function(each) return case.request and each.request == case.request end)[1]
  if is_victim then
    share = share + remote
  elseif is_on_task and account.lock.share < 0.2 then
    share = share + account.wait.share + remote * 0.9
  end
  if share < 0.2 then return end
  local is_sure = added[1] and share > 0.5 and remote < 0.5
  case:report({
    kind = "starvation",
    culprit = blocked.key,
    confidence = is_sure and "high" or "medium",
    share = share,
    summary = ("%s took %s while the thread pool had no worker free: %d of its %d were blocked in %s."):format(
      case.name,
      words.duration(case:length()),
      #blocked,
      #workers,
      blocked.key
    ),
    details = {
      is_on_task and "They wait for tasks that need a worker to finish (sync over async).",
      added[1] and ("The pool had to add workers %s."):format(words.count(#added, "time")),
      "Stack: " .. records.path(blocked[1]),
    },
    advice = is_on_task and "Await the task there, in place of .Result or .Wait()."
      or "Do not block the pool's workers.",
    evidence = { blocked[1], added[1] },
    replaces = share > 0.5 and { "wait", "await" } or nil,
    doubts = share > 0.5 and { "downstream", "database", "pool" } or nil,
  })
end
