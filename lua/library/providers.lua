-- How much of a raw provider a source turns on, and the providers that flood when that is all of it.
local arguments = require("arguments")
local host = require("host")
local words = require("words")

local providers = {}

local VERBOSE = 5
local LEVELS = { "Critical", "Error", "Warning", "Informational", "Verbose" }
local NOT_PROVIDERS = { kernel = true, flightrec = true, eventlog = true }

---Each with the level at which it begins to flood, what it then writes, and the option that narrows it.
local FLOODS = {
  {
    "Microsoft-Extensions-Logging", 4, "every log message, in three forms", "arguments",
    instead = 'use on("dotnet.log"), or give the source { keywords = 0x4, level = 3 }',
  },
  { "Microsoft-Extensions-DependencyInjection", 5, "an event for each service that is resolved" },
  { "Microsoft-AspNetCore-Server-Kestrel", 5, "several events for each request and connection" },
  { "Microsoft.Data.SqlClient.EventSource", 1, "a trace of every call within the driver", "keywords" },
  { "System.Buffers.ArrayPoolEventSource", 5, "an event for each buffer that is rented or returned" },
  { "System.Diagnostics.Eventing.FrameworkEventSource", 4, "events for each work item and timer", "keywords" },
  { "System.Threading.Tasks.TplEventSource", 4, "several events for each task", "keywords" },
  { "Private.InternalDiagnostics.*", 1, "a trace of every network call, with its data", "keywords" },
  { "Microsoft-Windows-DotNETRuntimePrivate", 1, "the collector's and the loader's internals", "keywords" },
  {
    "Microsoft-DotNETCore-SampleProfiler", 1, "every thread's stack each millisecond, and stops the process to do so",
    instead = "causes.record = samples costs far less",
  },
}

---@param level any
---@return integer
local function parse_level(level)
  for number, name in ipairs(LEVELS) do
    if tonumber(level) == number or type(level) == "string" and level:lower() == name:lower() then return number end
  end
  local choices = words.list(LEVELS, "or")
  return arguments.fail("level must be 1 to 5, %s, not %s", choices, words.quoted(level)) --[[@as integer]]
end

---@param keywords any
---@return string
local function parse_keywords(keywords)
  local mask = (type(keywords) == "number" or type(keywords) == "string") and tonumber(keywords)
  if math.type(mask) ~= "integer" then
    arguments.fail("keywords must be a mask such as 0x8001, not %s", words.quoted(keywords))
  end
  return string.format("0x%x", mask)
end

---@param name string
---@param level integer
---@param given table
---@return string?
local function doubt_flood(name, level, given)
  for _, flood in ipairs(FLOODS) do
    local glob, from_level, deed, narrowed_by = table.unpack(flood)
    if host.test(glob, name) and level >= from_level and not given[narrowed_by or false] then
      local option = narrowed_by == "keywords" and "keywords = MASK" or "level = " .. from_level - 1
      local instead = flood.instead or string.format("narrow it, as in on(NAME, MATCH, { %s })", option)
      return string.format("%s writes %s, which can flood the ring and slow the application; %s", name, deed, instead)
    end
  end
  return nil
end

---Takes the options of on().
---@param source Source
---@param step Step
---@param options any
function providers.choose(source, step, options)
  local given = arguments.options(options, "on()", { "keywords", "level", "arguments" })
  local name = source.name:match("^%*?([^/]+)/")
  if not name or NOT_PROVIDERS[name:lower()] then
    if next(given) then arguments.fail("%s takes no options: they are for a provider's events", source.name) end
    return
  end
  local level = given.level ~= nil and parse_level(given.level) or nil
  step.doubt = doubt_flood(name, level or VERBOSE, given)
  if not next(given) then return end
  local keywords = given.keywords ~= nil and parse_keywords(given.keywords) or ""
  local filter = given.arguments ~= nil and arguments.text(given.arguments, "arguments") or ""
  source.provider = table.concat({ name, keywords, level or "", filter }, ":")
end

return providers
