-- The globals that a script sees: the rule language, and the parts of Lua that reach nothing outside the script.
local arguments = require("arguments")
local handlers = require("handlers")
local items = require("items")
local params = require("params")
local streams = require("streams")
local words = require("words")

local KEPT = {
  "_VERSION", "assert", "error", "getmetatable", "ipairs", "math", "next", "pcall", "rawequal", "rawget", "rawlen",
  "rawset", "select", "string", "table", "tonumber", "tostring", "type", "utf8", "xpcall",
}

local environment = {
  every = streams.every,
  metric = streams.metric,
  note = handlers.print,
  on = streams.on,
  param = params.get,
  print = handlers.print,
  recent = require("recent"),
  snapshot = handlers.snapshot,
  span = streams.span,
  tail = streams.tail,
}
environment._G = environment
for _, name in ipairs(KEPT) do environment[name] = _G[name] end
rawset(string, "dump", nil)
math.randomseed(0) -- The same in a replay as live.

---Visits keys in sorted order, so that a script declares the same rules, and fires the same way, every time.
---@param map any
---@return function, any, any
function environment.pairs(map)
  if items.is_item(map) then map = items.flatten(map) end
  if type(map) ~= "table" then arguments.fail("pairs() needs a table or an event, not %s", words.quoted(map)) end
  local visit, state, first = pairs(map)
  if visit ~= next or state ~= map then return visit, state, first end
  local keys, position = words.sorted_keys(map), 0
  return function()
    repeat position = position + 1 until keys[position] == nil or rawget(map, keys[position]) ~= nil
    return keys[position], rawget(map, keys[position])
  end, map, nil
end

---A finalizer would run at any moment, out of the watchdog's sight.
---@param object table
---@param metatable any
---@return table
function environment.setmetatable(object, metatable)
  if type(object) ~= "table" or metatable ~= nil and type(metatable) ~= "table" then
    arguments.fail("setmetatable() needs a table, and a table or nil")
  end
  if metatable and rawget(metatable, "__gc") ~= nil then arguments.fail("a script cannot use __gc") end
  return setmetatable(object, metatable)
end

---@param option any
---@return any
function environment.collectgarbage(option)
  if option ~= nil and option ~= "collect" and option ~= "count" then
    arguments.fail('collectgarbage() takes only "collect" or "count"')
  end
  return collectgarbage(option)
end

return environment
