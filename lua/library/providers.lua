-- How much of a raw provider a source turns on.
local arguments = require("arguments")
local host = require("host")
local words = require("words")

local providers = {}

local LEVELS = { "Critical", "Error", "Warning", "Informational", "Verbose" }
local NOT_PROVIDERS = { kernel = true, flightrec = true, eventlog = true }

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
  local level = given.level ~= nil and parse_level(given.level) or ""
  local keywords = given.keywords ~= nil and parse_keywords(given.keywords) or ""
  local filter = given.arguments ~= nil and arguments.text(given.arguments, "arguments") or ""
  source.provider = next(given) and table.concat({ name, keywords, level, filter }, ":")
  local flood = host.flood(source.provider or name)
  step.doubt = flood and flood .. " To narrow a source, write on(NAME, MATCH, { keywords = MASK, level = N })."
end

return providers
