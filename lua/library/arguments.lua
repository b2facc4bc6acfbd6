-- Checks of what a script passes in. The host adds the script's file and line to each failure.
local host = require("host")
local words = require("words")

local arguments = {}

---@param format string
---@param ... any
function arguments.fail(format, ...)
  error(string.format(format, ...), 0)
end
local fail = arguments.fail

---@param line integer
---@param message any
function arguments.fail_at(line, message)
  fail("%s:%d: %s", host.chunk, line, message)
end

---@param value any
---@param what string
---@return string
function arguments.text(value, what)
  if type(value) ~= "string" or value == "" or value:find("\0", 1, true) then
    fail("%s must be text in quotes, not %s", what, words.quoted(value))
  end
  return value
end

---@param value any One text, or a list of them.
---@param what string
---@return string[]
function arguments.texts(value, what)
  if type(value) ~= "table" then return { arguments.text(value, what) } end
  local texts = {}
  for _, key in ipairs(words.sorted_keys(value)) do texts[#texts + 1] = arguments.text(value[key], what) end
  return texts
end

---@param value any
---@param what string
---@return integer nanoseconds Possibly 0.
function arguments.duration(value, what)
  if value == 0 then return 0 end
  if type(value) == "number" then
    fail('%s has no unit: write "%sms" or "%ss", in quotes', what, value, value)
  elseif type(value) ~= "string" then
    fail('%s must be a duration such as "2s", not %s', what, words.quoted(value))
  end
  local duration, why = host.duration(value)
  if not duration then fail("%s: %s", what, why) end
  return duration --[[@as integer]]
end

---@param value any
---@param what string
---@return integer nanoseconds
function arguments.period(value, what)
  local period = arguments.duration(value, what)
  if period < 1000000 then fail("%s must be at least 1ms", what) end
  return period
end

---@param value any
---@param what string
---@param least number
---@param most number
---@return number
function arguments.number(value, what, least, most)
  local number = (type(value) == "number" or type(value) == "string") and tonumber(value)
  if not number or not (least <= number and number <= most) then
    fail("%s must be a number from %s to %s, not %s", what, least, most, words.quoted(value))
  end
  return number --[[@as number]]
end

---@param value any
---@param what string
---@param most integer
---@return integer
function arguments.count(value, what, most)
  local count = math.tointeger(arguments.number(value, what, 1, most))
  if not count then fail("%s must be a whole number, not %s", what, words.quoted(value)) end
  return count --[[@as integer]]
end

---What a threshold may be written as besides a number, by the unit of the values that it is compared with.
local THRESHOLDS = {
  ms = { duration = true, wanted = 'a number or a duration such as "500ms"' },
  bytes = { size = true, wanted = 'a whole number or a size such as "2GB"' },
  percent = { percentage = true, wanted = 'a number or a percentage such as "90%"' },
  count = { wanted = "a number with no unit" },
  unknown = { duration = true, size = true, percentage = true, wanted = 'a number or a size such as "2GB"' },
}

---A number, a percentage, a size in bytes, or a duration in milliseconds.
---@param value any
---@param what string
---@param unit string? That of the values that it is compared with, where known.
---@return number
function arguments.threshold(value, what, unit)
  if type(value) == "number" and value == value then return value end
  local may_be = THRESHOLDS[unit or "unknown"]
  if type(value) == "string" then
    local duration = may_be.duration and host.duration(value)
    local number = tonumber(may_be.percentage and value:match("^(.*)%%%s*$") or value)
      or duration and duration / 1e6
      or may_be.size and host.size(value)
    local is_part_of_a_byte = unit == "bytes" and number and number % 1 ~= 0
    if number and not is_part_of_a_byte then return number end
  end
  return fail("%s must be %s, not %s", what, may_be.wanted, words.quoted(value)) --[[@as number]]
end

---@param value any
---@param what string
---@return number? share Nil when it is no percentage.
function arguments.share(value, what)
  local percent = type(value) == "string" and tonumber(value:match("^(.*)%%%s*$") or "")
  if percent and not (percent > 0 and percent < 100) then
    fail("%s must be a share between 0%% and 100%%, not %s", what, words.quoted(value))
  end
  return percent and percent / 100 or nil
end

---@param value any
---@param what string
---@param names string[]
---@return table
function arguments.options(value, what, names)
  if value == nil then return {} end
  if type(value) ~= "table" then
    fail("the options of %s must be a table such as { %s = ... }, not %s", what, names[1], words.quoted(value))
  end
  local known = {}
  for _, name in ipairs(names) do known[name] = true end
  for _, name in ipairs(words.sorted_keys(value)) do
    if not known[name] then fail("%s has no option %s%s", what, words.quoted(name), words.suggestion(name, names)) end
  end
  return value
end

return arguments
