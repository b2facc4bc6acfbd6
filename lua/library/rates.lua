-- The operators on how often items come: count and missing.
local arguments = require("arguments")
local chains = require("chains")
local clocks = require("clocks")
local host = require("host")
local items = require("items")
local Keyed = require("keyed")
local subscriptions = require("subscriptions")

local rates = {}

local BASE, CAUSES, FROM, TO, OPEN = items.BASE, items.CAUSES, items.FROM, items.TO, items.OPEN
local LARGEST_COUNT = 1000000
local ITEMS_KEPT = 100 -- Of a window's older items, only the times are kept.

-- A window is one array, to keep a key small: the position of its first time, then a time and an item for each.

---Adds in time order, and drops what no longer lies within `length` of the newest.
---@param window any[]
---@param item Item
---@param time integer
---@param length integer
---@return integer count
local function slide(window, item, time, length)
  local first, at = window[1], #window + 1
  while at > first and window[at - 2] > time do
    window[at], window[at + 1] = window[at - 2], window[at - 1]
    at = at - 2
  end
  window[at], window[at + 1] = time, item

  local size = #window
  while window[size - 1] - window[first] > length do
    window[first + 1] = false
    first = first + 2
  end
  if size - 2 * ITEMS_KEPT > first then window[size - 2 * ITEMS_KEPT] = false end
  local count = (size + 1 - first) // 2
  if first > size // 2 + 1 then
    table.move(window, first, size + first - 2, 2)
    first = 2
  end
  window[1] = first
  return count
end

---@param window any[]
---@param item Item
---@param count integer
---@return Item
local function burst_of(window, item, count)
  local causes, first, last = {}, window[1], window[#window - 1]
  for at = first + 1, #window, 2 do causes[#causes + 1] = window[at] or nil end
  local own = { [BASE] = item, [CAUSES] = causes, [FROM] = window[first], [TO] = last, time = last }
  if item.count == nil then own.count = count end
  return items.view(own)
end

---@param shape Shape
---@param number any
---@param duration any
---@return Step
function rates.count(shape, number, duration)
  local wanted = arguments.count(number, "the number of :count()", LARGEST_COUNT)
  local length = arguments.duration(duration, "the window of :count()")
  local key_of = chains.settle(shape, length)
  shape.is_per_process = false

  local function connect(wiring, stage, downstream)
    local windows, most = Keyed.new(wiring.rule.index), 0
    function stage.nearest()
      return most > 0 and string.format("at most %d within %s", most, host.duration_text(length)) or nil
    end
    return function(item, time)
      local key = key_of(item)
      windows:expire(time - length)
      local window = windows:get(key)
      local count = window and slide(window, item, time, length) or 1
      window = window or { 2, time, item }
      if count < wanted then
        most = math.max(most, count)
        return windows:put(key, window[#window - 1], window)
      end
      windows:remove(key)
      stage.count = stage.count + 1
      local burst = burst_of(window, item, count)
      return downstream(burst, burst.time)
    end
  end
  return { phrase = string.format("%d times within %s", wanted, host.duration_text(length)), connect = connect }
end

---@param shape Shape
---@return boolean
local function is_keyed_by_process(shape)
  for _, field in ipairs(shape.key_fields or {}) do
    if field == "pid" or field == "tid" then return true end
  end
  return false
end

local NOTHING_YET = {} -- The key, and the last item, of the silence from the start.

---@param settings { limit: integer, key_of: function, is_from_start: boolean, is_owned: boolean }
---@param wiring Wiring
---@param stage Stage
---@param downstream Push
---@return Push
local function connect_missing(settings, wiring, stage, downstream)
  local limit, key_of, rule = settings.limit, settings.key_of, wiring.rule
  local heard, silent, longest = Keyed.new(rule.index), Keyed.new(rule.index), nil

  local function end_silence(key, time)
    local silence = silent:remove(key)
    if silence then silence[TO] = time end
  end

  local function due() return clocks.after(select(2, heard:oldest()), limit) end
  local function run(time)
    local key = heard:oldest()
    local last, since = heard:remove(key)
    if last == NOTHING_YET then last = nil end
    local silence = items.view({ [BASE] = last, [FROM] = since, [TO] = OPEN, time = time })
    if wiring.needs_end then silent:put(key, time, silence, settings.is_owned and silence.pid or nil) end
    stage.count = stage.count + 1
    downstream(silence, time)
  end
  local function oldest_owner() return heard:oldest_owner() end
  clocks.add({ rule = rule.index, needs_proof = true, due = due, owner = oldest_owner, run = run })
  if settings.is_from_start then clocks.at_beginning(function(time) heard:put(NOTHING_YET, time, NOTHING_YET) end) end
  if settings.is_owned then
    subscriptions.on_exit(rule, function(pid, time)
      heard:retire(pid)
      silent:retire(pid, function(silence) silence[TO] = time end)
    end)
  end
  function stage.nearest() return longest and "longest silence " .. host.duration_text(longest) end

  return function(item, time)
    local key, owner = key_of(item), settings.is_owned and item.pid or nil
    local last, since = heard:get(key)
    if since > time or subscriptions.has_exited(owner, time) then return end
    if last then
      longest = math.max(longest or 0, time - since)
    else
      heard:remove(NOTHING_YET)
      end_silence(NOTHING_YET, time)
      end_silence(key, time)
    end
    heard:put(key, time, item, owner)
    host.wake(clocks.after(time, limit))
  end
end

---@param shape Shape
---@param duration any
---@param given any
---@return Step
function rates.missing(shape, duration, given)
  local limit = arguments.period(duration, "the limit of :missing()")
  local from_start = arguments.options(given, ":missing()", { "from_start" }).from_start
  if from_start ~= nil and type(from_start) ~= "boolean" then arguments.fail("from_start must be true or false") end
  subscriptions.awaits_event = true
  local settings = {
    limit = limit,
    key_of = chains.settle(shape, limit),
    is_from_start = from_start or false,
    is_owned = is_keyed_by_process(shape),
  }
  return {
    phrase = "missing for " .. host.duration_text(limit) .. (from_start and ", counting from the start" or ""),
    connect = function(...) return connect_missing(settings, ...) end,
  }
end

return rates
