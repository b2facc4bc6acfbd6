-- A call that waits for a connection, and has not been sent.
local account = require("analysers.library.account")
local records = require("analysers.library.records")
local words = require("analysers.library.words")

local DATABASE_POOLS = { "PoolingDataSource.", "DbConnectionPool." }

---A driver tells of no wait for its pool, but a blocked thread's stack does, and so does the exception at its timeout.
---@param case Case
local function explain_database_pool(case)
  local part = case:part("wait")
  local wait = part and account.chief(part, case)
  local thrown =
    records.where(case.type == "exception" and case.records or case:own("dotnet.exception"), function(each)
      local message = tostring(each.fields.message)
      return message:find("pool has been exhausted") or message:find("obtaining a connection from the pool")
    end)[1]
  local shown = wait and records.frame(wait, table.unpack(DATABASE_POOLS)) and wait or thrown
  if not shown then return end
  case:report({
    kind = "pool",
    culprit = shown.method or "the database's connection pool",
    confidence = "high",
    share = shown == wait and part and part.share or 1,
    evidence = { shown },
    summary = ("%s waited%s for a database connection: all of the pool's were in use."):format(
      case.name,
      words.within(shown.method)
    ),
    details = { thrown and ("It threw %s: %s."):format(thrown.name, words.brief(thrown.fields.message)) },
    advice = "Look for connections that are not disposed, or are held for long.",
    replaces = { "wait", "await", "exception" },
  })
end

---@param case Case
return function(case)
  explain_database_pool(case)
  local part = case.account.connection
  if not part or part.share < (case.type == "slow" and 0.2 or 0.8) or case:length() < 0.1 then return end
  local function is_answered(call) return (tonumber(call.fields.status) or 0) > 0 end
  -- A call that got its answer did not fail for want of a connection.
  local last = records.best(case:own("http.client"), function(call) return call.to end)
  if case.type == "failure" and (not last or is_answered(last)) then return end
  local queued = account.chief(part, case)
  local function is_same_server(call)
    return call.fields.host == queued.fields.host and call.fields.port == queued.fields.port
  end
  local waiting = records.where(
    case:during("http.client.queue"),
    function(each) return is_same_server(each) and records.overlap(each, queued) > records.length(queued) / 4 end
  )
  local answered = records.where(
    case:during("http.client", math.huge),
    function(call) return is_same_server(call) and is_answered(call) end
  )
  case:report({
    kind = "pool",
    culprit = queued.method or words.brief(queued.name),
    share = part.share,
    evidence = { queued },
    -- A server that has never answered may not be taking connections at all.
    confidence = answered[1] and case:confidence(part) or "medium",
    summary = ("%s waited %s%s for a connection, before %s could be sent."):format(
      case.name,
      case:spent(part.seconds),
      words.within(queued.method),
      words.brief(queued.name)
    ),
    details = {
      #waiting > 1 and words.count(#waiting - 1, "more call") .. " waited for a connection to that server.",
    },
    advice = "Look for responses that are not disposed, and at MaxConnectionsPerServer. Otherwise the server is "
      .. "slow to accept connections.",
    replaces = case.type == "failure" and { "downstream", "exception" } or nil,
  })
end
