-- Time that nothing accounts for, and what to record so that next time something does.
local model = require("analysers.library.model")

---@param case Case
return function(case)
  local part = case:part("await")
  if part then
    case:report({
      kind = "await",
      confidence = "medium",
      share = part.share,
      evidence = { case.record },
      summary = ("%s spent %s awaiting something that was not recorded: no thread ran or blocked for it."):format(
        case.name,
        case:spent(part.seconds)
      ),
      advice = "Look in its code for a Task.Delay, an async semaphore, a channel, a pool of database connections, or a "
        .. "client other than HttpClient.",
    })
  end
  if not case:part("unknown") then return end
  if case.request and not case.request.is_tied then
    case:lacks(
      "Nothing ties samples, waits and calls to their request. Record that with -s causes.record=samples,waits,calls."
    )
  end
  if not model.all("sample")[1] then case:lacks("No CPU samples. Record them with -s causes.record=samples.") end
  if not model.all("thread")[1] and not model.all("thread.managed")[1] then
    case:lacks(
      "No stacks from the firing, which show where a thread is blocked. Take them with -s snapshots.collect=stacks."
    )
  elseif not case.record.open then
    case:lacks(
      "It had ended when the threads' stacks were taken. A lower limit in the rule takes them while it is stuck."
    )
  end
end
