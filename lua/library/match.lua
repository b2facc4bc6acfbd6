-- Match tables. The agent tests the plain entries of a raw source's; all others are tested here, by the same C code.
local arguments = require("arguments")
local host = require("host")
local words = require("words")

local match = {}

---@class Condition
---@field name string
---@field payload boolean Whether it was under `fields`.
---@field any any[] Values, globs, functions and nested lists of conditions, one of which must hold.
---@field is_plain boolean It has no function and nothing nested.
---@field is_exception boolean? It is `except`: `any` holds lists of conditions on the same item, and none may hold.

local DEEPEST = 16
local MOST_SHOWN = 8
local parse_into

---@param name string
---@param value any
---@param depth integer
---@return any[] tests
---@return boolean is_plain
local function parse_tests(name, value, depth)
  local is_list = type(value) == "table" and (next(value) == nil or value[1] ~= nil)
  local tests, is_plain = {}, true
  for position, key in ipairs(is_list and words.sorted_keys(value) or { 1 }) do
    local test = value
    if is_list then test = value[key] end
    if key ~= position or type(test) == "userdata" or test ~= test or test == math.huge or test == -math.huge then
      arguments.fail("%s in a match must be text, a number, a boolean, a function or a list of those", name)
    end
    if type(test) == "string" and test ~= "" then arguments.text(test, name .. " in a match") end
    tests[position] = type(test) == "table" and parse_into({}, test, true, depth + 1) or test
    is_plain = is_plain and type(test) ~= "table" and type(test) ~= "function"
  end
  if #tests > host.max_tests then arguments.fail("a list in a match has at most %d items", host.max_tests) end
  return tests, is_plain
end

---@param conditions Condition[]
---@return boolean
local function can_hold(conditions)
  for _, condition in ipairs(conditions) do
    if #condition.any == 0 then return false end
  end
  return #conditions > 0
end

---One that is empty or has an empty list, as from a param that is not set, leaves nothing out.
---@param value table A match, or a list of them.
---@param depth integer
---@return Condition?
local function parse_exception(value, depth)
  local matches = {}
  for _, entries in ipairs(value[1] ~= nil and value or { value }) do
    if type(entries) ~= "table" then
      arguments.fail('except takes a match, as in except = { path = "/health" }, not %s', words.quoted(entries))
    end
    local conditions = parse_into({}, entries, false, depth + 1)
    if can_hold(conditions) then matches[#matches + 1] = conditions end
  end
  return matches[1] and { name = "except", payload = false, any = matches, is_plain = false, is_exception = true }
end

---@param conditions Condition[]
---@param entries table
---@param is_payload boolean
---@param depth integer
---@return Condition[]
function parse_into(conditions, entries, is_payload, depth)
  if depth > DEEPEST then arguments.fail("a match nests at most %d deep", DEEPEST) end
  local exception
  for _, name in ipairs(words.sorted_keys(entries)) do
    local value = entries[name]
    if type(name) ~= "string" then
      arguments.fail("%s in a match needs a field's name, as in { code = 503 }", words.quoted(value))
    elseif name == "fields" and not is_payload and type(value) == "table" then
      parse_into(conditions, value, true, depth + 1)
    elseif name == "except" and not is_payload then
      exception = parse_exception(type(value) == "table" and value or { value }, depth)
    else
      local tests, is_plain = parse_tests(arguments.text(name, "a field's name"), value, depth)
      conditions[#conditions + 1] = { name = name, payload = is_payload, any = tests, is_plain = is_plain }
    end
  end
  conditions[#conditions + 1] = exception
  if #conditions > host.max_conditions then arguments.fail("a match has at most %d entries", host.max_conditions) end
  return conditions
end

---@param entries any
---@return Condition[]
function match.parse(entries)
  if type(entries) ~= "table" or getmetatable(entries) then
    arguments.fail("a match must be a table such as { code = 503 }, or a function, not %s", words.quoted(entries))
  end
  return parse_into({}, entries, false, 1)
end

---The conditions that test a field, with those within `except`.
---@param conditions Condition[]
---@param found Condition[]?
---@return Condition[]
function match.on_fields(conditions, found)
  found = found or {}
  for _, condition in ipairs(conditions) do
    if not condition.is_exception then found[#found + 1] = condition end
    for _, inner in ipairs(condition.is_exception and condition.any or {}) do match.on_fields(inner, found) end
  end
  return found
end

---The match and then those of its `except`, if the host can test them all.
---@param conditions Condition[]
---@param unknown string A field that the host does not have.
---@return Condition[][]?
function match.as_plain_lists(conditions, unknown)
  local lists = { {} }
  for _, condition in ipairs(conditions) do
    if condition.is_exception then
      table.move(condition.any, 1, #condition.any, 2, lists)
    else
      table.insert(lists[1], condition)
    end
  end
  for _, list in ipairs(lists) do
    for _, condition in ipairs(list) do
      if not condition.is_plain or condition.name == unknown then return nil end
    end
  end
  return lists
end

---@param exception Condition
---@param item Item
---@return boolean
local function is_left_out(exception, item)
  for _, conditions in ipairs(exception.any) do
    if not match.first_miss(conditions, item) then return true end
  end
  return false
end

---@param test any
---@param value any
---@return any
local function holds(test, value)
  local kind = type(test)
  if kind == "function" then return test(value) end
  if kind ~= "table" then return host.test(test, value) end
  return type(value) == "table" and not match.first_miss(test, value, value)
end

---@param conditions Condition[]
---@param item Item
---@param fields table? Its payload, if that is already at hand.
---@return Condition? failed Nil when all hold.
---@return any found
function match.first_miss(conditions, item, fields)
  for index = 1, #conditions do
    local condition = conditions[index]
    if condition.is_exception then return is_left_out(condition, item) and condition or nil, nil end -- It comes last.
    if condition.payload and not fields then fields = item.fields end
    local value = (condition.payload and fields or item)[condition.name]
    local tests, test, has_held = condition.any, condition.is_plain and host.test or holds, false
    for position = 1, value == nil and 0 or #tests do
      has_held = test(tests[position], value)
      if has_held then break end
    end
    if not has_held then return condition, value end
  end
  return nil, nil
end

---@param test any
---@return string
local function describe_test(test)
  if type(test) == "function" then return "what a function accepts" end
  return type(test) == "table" and "(" .. match.describe(test) .. ")" or words.quoted(test)
end

---@param conditions Condition[]
---@return string
function match.describe(conditions)
  local parts = {}
  for position, condition in ipairs(conditions) do
    local tests = {}
    for index = 1, math.min(#condition.any, MOST_SHOWN) do tests[index] = describe_test(condition.any[index]) end
    if #condition.any > MOST_SHOWN then tests[#tests + 1] = (#condition.any - MOST_SHOWN) .. " more" end
    local verb = condition.is_exception and "not " or condition.name .. " = "
    parts[position] = verb .. (#tests > 0 and words.list(tests, "or") or "nothing")
  end
  return words.list(parts, "and")
end

return match
