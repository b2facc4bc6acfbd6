-- A thread pool with no worker free, so that whatever is awaited is late.
local holders = require("analysers.library.holders")
local model = require("analysers.library.model")
local records = require("analysers.library.records")
local threads = require("analysers.library.threads")
local words = require("analysers.library.words")

local FEWEST_BLOCKED, MOSTLY = 3, 0.6
local STARVED_FOR = 0.5 -- Seconds that work has waited when the runtime says so.
local AWAITED = { "downstream", "database", "pool" }

---Each worker once: as it was first seen at work, or with no stacks from the firing, as the waits tell.
---@param case Case
---@return Record[]
local function workers_of(case)
  local seen =
    records.where(threads.sightings({ from = case.from, to = case.to, pid = case.pid }), threads.is_pool_worker)
  local at, workers = math.min(case.to, math.max(0, case.from)), {}
  seen = seen[1] and seen
    or records.where(model.during("dotnet.wait", { from = at, to = at, pid = case.pid }), threads.is_pool_worker)
  for index, group in ipairs(records.group(seen, "tid")) do
    workers[index] = records.where(group, function(each) return each.method end)[1] or group[1]
  end
  return workers
end

---@param case Case
---@param worker Record
---@return Holder?
local function holder_behind(case, worker)
  local wait = records.where(
    model.during("dotnet.contention", worker),
    function(each) return each.tid == worker.tid end
  )[1]
  local chain = wait and holders.follow(wait, case) or {}
  return chain[#chain]
end

---No one method has the workers, but an answer may still have lain unread for want of one.
---@param case Case
---@param added Record[]
local function cast_doubt(case, added)
  local starved = records.where(added, function(each) return each.fields.reason == "starvation" end)
  local share = math.min(0.5, #starved * STARVED_FOR / case:length())
  if share < 0.15 or not (case:part("call") or case:part("query") or case:part("connection") or case:part("await")) then
    return
  end
  case:report({
    kind = "starvation",
    confidence = "low",
    share = share,
    summary = ("%s took %s, and for some of that the thread pool had no worker free."):format(
      case.name,
      words.duration(case:length())
    ),
    advice = "See what its workers were doing with `flightrec stacks`.",
    evidence = starved,
    doubts = AWAITED,
  })
end

---@param case Case
return function(case)
  if case.type ~= "slow" or not case.account.await then return end
  -- Workers past the pool's current size stay parked, so an idle one is free only if the pool did not have to grow.
  local added, all = case:during("dotnet.starvation", 1), workers_of(case)
  local workers = records.where(all, function(worker) return not threads.is_idle(worker) end)
  local stuck = records.where(workers, function(each) return each.method and threads.state(each) ~= "runnable" end)
  local blocked = records.group(stuck, "method")[1]
  if not blocked or #blocked < (added[1] and 2 or FEWEST_BLOCKED) or #stuck < MOSTLY * #workers then
    return cast_doubt(case, added)
  end
  local request = case.request
  if not added[1] and (#all > #workers + 1 or request and request.is_tied) then return end

  -- A request that is itself in one long sleep, lock, file or call would be as slow with workers to spare.
  local is_on_task, account = records.called(blocked[1], "Tasks.Task") ~= nil, case.account
  local share = account.await.share + account.unknown.share
  -- An answer is seen only when a worker takes it. But a request that blocks for its call may be the cause.
  local remote = account.call.share + account.query.share + account.connection.share
  local is_victim = not records.where(workers, function(each) return request and each.request == request end)[1]
  if is_victim then
    share = share + remote
  elseif is_on_task and account.lock.share < 0.2 then
    share = share + account.wait.share + remote * 0.9
  end
  if share < 0.2 then return end
  local holder = holder_behind(case, blocked[1])
  local is_clear = #blocked >= math.max(FEWEST_BLOCKED, MOSTLY * #workers) and not holder
  local is_sure = added[1] and share > 0.5 and remote < 0.5 and is_clear
  case:report({
    kind = "starvation",
    culprit = holder and holder.method or blocked.key,
    confidence = is_sure and "high" or "medium",
    share = share,
    summary = ("%s took %s while the thread pool had no worker free: %d of its %d were blocked in %s%s."):format(
      case.name,
      words.duration(case:length()),
      #blocked,
      #workers,
      blocked.key,
      holder and (", for a lock that %s held"):format(holders.name(holder)) or ""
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
    doubts = share > 0.5 and AWAITED or nil,
  })
end
