-- What ended a process: from its last words on standard error, else from its faulting stack.
local model = require("analysers.library.model")
local profile = require("analysers.library.profile")
local records = require("analysers.library.records")
local words = require("analysers.library.words")

local SIGNALS = {
  [4] = "SIGILL",
  [5] = "SIGTRAP",
  [6] = "SIGABRT",
  [7] = "SIGBUS",
  [8] = "SIGFPE",
  [9] = "SIGKILL",
  [11] = "SIGSEGV",
  [15] = "SIGTERM",
}
local MOST_LINES_AFTER = 400

---How each ending begins, and the sentence for it.
local ENDINGS = {
  { "^Unhandled exception%. ?(.*)", "died of an unhandled exception" },
  { "^Exception Info: (.*)", "died of an unhandled exception" }, -- These three are from Windows' Application log.
  { "^Description: The application requested process termination()", "ended itself with FailFast" },
  { "^Faulting module name: ([^,]*)", "crashed in a native module" },
  { "^Process terminated%. ?(.*)", "ended itself with FailFast" },
  { "^Stack overflow%.()", "died of a stack overflow" },
  { "^Out of memory%.()", "ran out of memory" },
  { "^Fatal error%. ?(.*)", "died of a fatal error" },
  { "^Traceback %(most recent call last%):()", "died of an unhandled exception", is_python = true },
  { "^([%w.]*Error: .*)", "died of an unhandled exception", is_node = true },
  { "(Assertion .* failed)", "failed an assertion" },
  { "^terminate called (.*)", "died of an unhandled exception" },
}

---@param lines Record[]
---@param start integer
---@return string? method
---@return string? text
local function read_traceback(lines, start)
  local method
  for index = start + 1, #lines do
    local line = lines[index].name
    local file, name = line:match('^  File "([^"]*)", line %d+, in (.*)')
    if file and not file:find("/lib/python") then method = name end
    if not line:find("^ ") then return method, line end
  end
  return method
end

---@param lines Record[]
---@param start integer
---@return string?
local function read_node_trace(lines, start)
  for index = start + 1, #lines do
    local name, place = lines[index].name:match("^    at (%S+) %((.*)")
    if name and not place:find("^node:") and not place:find("node_modules") then return name end
  end
end

---The last ending in the text. .NET prints the innermost exception's stack first.
---@param lines Record[]
---@return {how: string, text: string?, method: string?, inner: string?}?
local function read_last_words(lines)
  for start = #lines, 1, -1 do
    for _, ending in ipairs(ENDINGS) do
      local text = lines[start].name:match(ending[1])
      local next_line = (lines[start + 1] or {}).name or ""
      if text and (not ending.is_node or next_line:find("^    at ")) then
        local found = { how = ending[2], text = type(text) == "string" and (text ~= "" and text or next_line) or nil }
        found.text = found.text or next_line:match("^Message: (.*)")
        for index = start + 1, math.min(#lines, start + MOST_LINES_AFTER) do
          found.method = found.method or lines[index].method
          found.inner = lines[index].name:match("^ %-%-%-> (.*)") or found.inner
        end
        if ending.is_python then
          found.method, found.text = read_traceback(lines, start)
        end
        if ending.is_node then found.method = read_node_trace(lines, start) end
        return found
      end
    end
  end
end

---@param exit Record
---@return string
local function describe_status(exit)
  local signal, code = math.tointeger(exit.fields.signal), math.tointeger(exit.fields.code)
  if signal and signal ~= 0 then return SIGNALS[signal] or ("signal " .. signal) end
  return exit.name ~= "" and exit.name or code and ("code " .. code) or "an unknown status"
end

---@param case Case
---@param finding Finding
local function explain_kill(case, finding)
  local growth = profile.growth(case.pid, case.to)
  local site = growth and growth.is_managed ~= false and growth.sites[1]
  finding.culprit, finding.confidence = site and site.key or nil, site and "medium" or "high"
  finding.summary = ("%s was killed for lack of memory%s."):format(
    case.name,
    site and (", after %s allocated %s"):format(site.key, words.size(site.weight)) or ""
  )
  finding.advice = "Find what grew, or raise its limit."
end

---@param case Case
return function(case)
  if case.type ~= "crash" then return end
  local exit = case.record --[[@as Record]]
  local status = describe_status(exit)
  local lines, faults =
    model.during("output", { from = -math.huge, to = math.huge, pid = case.pid }), case:during("crash", 60)
  local fault = faults[#faults]
  -- The runtime aborts after its last words. Words before any other signal are older, or another process's.
  -- A container's pid 1 cannot send itself SIGABRT, so there the C library's abort ends it with a fault.
  local has_aborted = status == "SIGABRT" or fault and records.frame(fault, "abort")
  local is_spoken = has_aborted or not status:find("^SIG")
  local said = is_spoken and read_last_words(lines) or nil
  local method = said and said.method or fault and fault.method
  local finding = {
    kind = "crash",
    culprit = method,
    confidence = "high",
    evidence = { exit, fault },
    advice = "Mend that code.",
    summary = "",
  }
  if exit.fields.cause == "oom" then
    explain_kill(case, finding)
  elseif said then
    finding.culprit = method or said.text and said.text:match("^[%w.]*Exception")
    finding.summary = ("%s %s%s%s%s."):format(
      case.name,
      said.how,
      words.within(method),
      said.text and ": " .. words.brief(said.text) or "",
      said.inner and ", caused by " .. words.brief(said.inner) or ""
    )
  elseif fault and (method or status ~= "SIGABRT") then -- Any abort's innermost frames are the same.
    local callee = records.callee(fault)
    finding.summary = ("%s crashed with %s%s%s."):format(
      case.name,
      status,
      words.within(method or callee),
      method and callee and ", which had called " .. callee or ""
    )
    finding.culprit, finding.details = method or callee, { records.path(fault) and "Stack: " .. records.path(fault) }
    finding.confidence = method and "high" or "medium"
    if not method and records.frame(fault, "libcoreclr.so", "System.") then
      case:lacks("No method of the application is named in that stack. One that was new to the recording has no name.")
    end
  else
    local thrown = records.best(
      case:during("dotnet.exception", 1),
      function(each) return is_spoken and model.usual(each).first > exit.from - 1 and each.from end
    )
    finding.summary = ("%s ended with %s%s."):format(
      case.name,
      status,
      thrown
          and (", just after it threw %s%s: %s"):format(
            thrown.name,
            words.within(thrown.method),
            words.brief(thrown.fields.message)
          )
        or ""
    )
    finding.culprit, finding.confidence, finding.evidence[2] =
      thrown and (thrown.method or thrown.name), "low", thrown
    finding.advice = "Read the end of its standard error."
    case:lacks(
      lines[1] and is_spoken and "Its standard error does not say why it ended."
        or fault and "No standard error. Record it with -s causes.record=output."
        or "No standard error, and no faulting stack. Record them with -s causes.record=output; the stack needs root."
    )
  end
  case:report(finding)
end
