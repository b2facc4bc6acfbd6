-- param(name, default): a script's settings, from --set.
local arguments = require("arguments")
local words = require("words")

local params = {}

local TRUTH = { ["true"] = true, yes = true, on = true, ["1"] = true }
local FALSEHOOD = { ["false"] = true, no = true, off = true, ["0"] = true }

---@type table<string, string>
local given = {}
local is_declared = {}

---For `check`.
---@type { name: string, value: string, is_set: boolean }[]
params.declared = {}

---@param settings string[] Each is NAME=VALUE; the last of a name wins.
function params.take(settings)
  for _, setting in ipairs(settings) do
    local name, value = setting:match("^([^=]*)=(.*)$")
    if name then given[name] = value end
  end
end

---@param name string
---@param text string
---@param default any
---@return any
local function convert(name, text, default)
  if type(default) == "number" then
    local number = tonumber(text)
    if not number then arguments.fail("--set %s=%s: it must be a number, like its default %s", name, text, default) end
    return math.type(default) == "float" and number + 0.0 or number
  elseif type(default) == "boolean" then
    local word = text:lower()
    if not (TRUTH[word] or FALSEHOOD[word]) then arguments.fail("--set %s=%s: it must be true or false", name, text) end
    return TRUTH[word] or false
  elseif type(default) == "table" then
    local list = {}
    for part in text:gmatch("[^,%s][^,]*") do list[#list + 1] = convert(name, part:match("^.*%S"), default[1]) end
    return list
  end
  return text
end

---@param value any
---@return string
local function as_typed(value)
  if type(value) ~= "table" or next(value) and not value[1] then return words.plain(value) end
  local parts = {}
  for position, item in ipairs(value) do parts[position] = words.plain(item) end
  return table.concat(parts, ",")
end

---@param name any
---@param default any
---@return any
function params.get(name, default)
  local text = given[arguments.text(name, "the name of a param")]
  local value = default
  if text then value = convert(name, text, default) end
  if value == nil then arguments.fail("the param %s has no default; give it with --set %s=VALUE", name, name) end
  if not is_declared[name] then
    params.declared[#params.declared + 1] = { name = name, value = text or as_typed(value), is_set = text ~= nil }
  end
  is_declared[name] = true
  return value
end

---Adds to a load error the --set that gave the value which it quotes.
---@param message string
---@return string
function params.blame(message)
  for _, param in ipairs(params.declared) do
    if param.is_set and not message:find("--set ", 1, true) and message:find(words.quoted(param.value), 1, true) then
      return string.format("%s (from --set %s=%s)", message, param.name, param.value)
    end
  end
  return message
end

return params
