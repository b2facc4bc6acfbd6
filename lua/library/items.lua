-- What flows through a rule. An item is an event, or a view: a table that adds to another item, as a span adds `ms`.
local words = require("words")

local items = {}

---@alias Item any
---@alias Push fun(item: Item, time: integer, span: any?) Hands an item to the next step. `span` is an open span's key.

-- A view's own keys, which no field's name can clash with.
items.BASE = {} -- The item whose fields show through.
items.START = {} -- A finished span's start, whose fields show through after those.
items.CAUSES = {} -- A list of the items that brought it about, where that is more than these two.
items.FROM = {} -- The interval that it covers.
items.TO = {}
items.SCORE = {} -- Its rank for :worst.
items.OPEN = math.maxinteger -- TO, until the operator that made the view sees it end.

local BASE, START, CAUSES, FROM = items.BASE, items.START, items.CAUSES, items.FROM
local MOST_EVIDENCE = 100
items.HEADER = { "time", "provider", "event", "pid", "tid", "process", "activity" }

local View = { __metatable = "event", __name = "event" }

function View.__index(view, key)
  local base, start = rawget(view, BASE), rawget(view, START)
  if key == "fields" then
    local fields = start and start.fields or {}
    for name, value in pairs(base and base.fields or {}) do fields[name] = value end
    return fields
  end
  local value = base and base[key]
  if value == nil and start then return start[key] end
  return value
end

function View.__tostring(view)
  return words.plain(items.flatten(view))
end

---@param own table
---@return Item
function items.view(own)
  return setmetatable(own, View)
end

---@param value any
---@return boolean
function items.is_item(value)
  return getmetatable(value) == "event"
end

---All that `item.NAME` can give, as a plain table.
---@param item Item
---@return table<string, any>
function items.flatten(item)
  local flat = item.fields
  local layer = item
  while type(layer) == "table" do
    for key in next, layer do
      if type(key) == "string" then flat[key] = item[key] end
    end
    layer = rawget(layer, BASE)
  end
  for _, name in ipairs(items.HEADER) do flat[name] = item[name] end
  return flat
end

---@param item Item
---@param found table<Item, integer> Each event's position in `events`.
---@param events Item[]
---@return integer earliest
local function gather(item, found, events)
  if type(item) == "userdata" then
    if not found[item] then
      events[#events + 1] = item
      found[item] = #events
    end
    return item.time
  end
  local earliest = rawget(item, FROM) or item.time
  local base, start = rawget(item, BASE), rawget(item, START)
  for _, cause in ipairs(rawget(item, CAUSES) or start and { start, base } or { base }) do
    earliest = math.min(earliest, gather(cause, found, events))
  end
  return earliest
end

---The events behind an item, oldest first; of too many, the first and the last.
---@param item Item
---@return Item[] events
---@return integer earliest
function items.evidence(item)
  local found, events = {}, {}
  local earliest = gather(item, found, events)
  table.sort(events, function(a, b)
    if a.time ~= b.time then return a.time < b.time end
    return found[a] < found[b]
  end)
  if #events <= MOST_EVIDENCE then return events, earliest end
  local half = MOST_EVIDENCE // 2
  return table.move(events, #events - half + 1, #events, half + 1, table.move(events, 1, half, 1, {})), earliest
end

return items
