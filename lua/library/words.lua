-- Values, lists and slips of the pen, in words for messages.
local host = require("host")

local words = {}

local LONGEST_VALUE = 80
local LONGEST_EXACT_NUMBER = 8
local DEEPEST_SHOWN = 4
local MOST_LISTED = 20
local KIND_ORDER = { number = 1, string = 2, boolean = 3 }

---@param a any
---@param b any
---@return boolean
local function precedes(a, b)
  local kind, other_kind = KIND_ORDER[type(a)] or 4, KIND_ORDER[type(b)] or 4
  if kind ~= other_kind then return kind < other_kind end
  if kind == KIND_ORDER.boolean then return b and not a end
  return kind < KIND_ORDER.boolean and a < b
end

---Lua's own order of keys differs from one process to the next, which a restart and a replay must not.
---@param map table
---@return any[]
function words.sorted_keys(map)
  local keys = {}
  for key in next, map do keys[#keys + 1] = key end
  table.sort(keys, precedes)
  return keys
end

---@param list string[]?
---@param word string
---@return boolean
function words.has(list, word)
  for _, each in ipairs(list or {}) do
    if each == word then return true end
  end
  return false
end

---@param number number
---@return string
function words.number(number)
  if math.tointeger(number) then return string.format("%d", number) end
  local exact = string.format("%.14g", number)
  if #exact <= LONGEST_EXACT_NUMBER then return exact end
  if math.abs(number) < 1 then return string.format("%.3g", number) end
  return (string.format("%.2f", number):gsub("%.?0+$", ""))
end

---@param number number
---@param unit string? As in a shape.
---@return string
function words.amount(number, unit)
  if (unit == "ms" or unit == "bytes") and number >= 0 and number < 9e12 then
    if unit == "ms" then return host.duration_text(math.floor(number * 1e6 + 0.5)) end
    return host.size_text(math.floor(number))
  end
  return words.number(number)
end

---A value as it goes into a reason.
---@param value any
---@param depth integer?
---@return string
function words.plain(value, depth)
  if type(value) == "number" then return words.number(value) end
  if type(value) ~= "table" or getmetatable(value) then return tostring(value) end
  if depth == DEEPEST_SHOWN then return "{...}" end
  local parts = {}
  for position, key in ipairs(words.sorted_keys(value)) do
    parts[position] = (key == position and "" or tostring(key) .. "=") .. words.plain(value[key], (depth or 0) + 1)
  end
  return "{" .. table.concat(parts, ", ") .. "}"
end

---A value as it is quoted in a message.
---@param value any
---@return string
function words.quoted(value)
  if type(value) == "string" then
    return '"' .. (#value > LONGEST_VALUE and value:sub(1, LONGEST_VALUE) .. "..." or value) .. '"'
  end
  if value == nil then return "nothing" end
  return (type(value) == "number" or type(value) == "boolean") and tostring(value) or "a " .. type(value)
end

---@param parts string[]
---@param conjunction string
---@return string
function words.list(parts, conjunction)
  if #parts < 2 then return parts[1] or "" end
  return table.concat(parts, ", ", 1, #parts - 1) .. " " .. conjunction .. " " .. parts[#parts]
end

---"; did you mean X?", or else all the names when they are few.
---@param name any
---@param names string[]
---@return string
function words.suggestion(name, names)
  local closest = host.suggest(tostring(name), names)
  if closest then return "; did you mean " .. closest .. "?" end
  if #names == 0 or #names > MOST_LISTED then return "" end
  return "; there " .. (#names > 1 and "are " or "is ") .. words.list(names, "and")
end

return words
