-- The operator during. Either side may qualify first, so each keeps its intervals for the other to look through.
local arguments = require("arguments")
local chains = require("chains")
local items = require("items")
local Keyed = require("keyed")
local spans = require("spans")
local words = require("words")

local BASE, CAUSES, FROM, TO, OPEN = items.BASE, items.CAUSES, items.FROM, items.TO, items.OPEN
local SECOND = 1000000000
local SLACK = 10 * SECOND -- For late events.
local UNKNOWN_LAG = 600 * SECOND
local EVERY_KEY = {}

---@class Interval
---@field item Item
---@field from integer
---@field time integer When it qualified.
---@field key any

---@param interval Interval
---@return integer
local function end_of(interval)
  return interval.item[TO] or interval.time
end

---The intervals of one side.
---@class Shelf
---@field open Keyed
---@field ended Keyed Ordered by their ends.
---@field memory integer How long after its end an interval may still be met.
---@field keeps_latest_only boolean For each key: the interval that ended last meets all that an earlier one would.
---@field sweep_at integer
local Shelf = {}
Shelf.__index = Shelf

---@param rule Rule
---@param other_lag integer?
---@param keeps_latest_only boolean
---@return Shelf
function Shelf.new(rule, other_lag, keeps_latest_only)
  return setmetatable({
    open = Keyed.new(rule.index),
    ended = Keyed.new(rule.index),
    memory = (other_lag or UNKNOWN_LAG) + SLACK,
    keeps_latest_only = keeps_latest_only,
    sweep_at = 0,
  }, Shelf)
end

---@param interval Interval
---@return boolean has_ended
function Shelf:file_if_ended(interval)
  local to, place = end_of(interval), self.keeps_latest_only and interval.key or interval
  if to == OPEN then return false end
  self.open:remove(interval)
  if select(2, self.ended:get(place)) <= to then self.ended:put(place, to, interval) end
  return true
end

---@param interval Interval
function Shelf:add(interval)
  if self.open.size > self.sweep_at then
    for earlier in self.open:each() do self:file_if_ended(earlier) end
    self.sweep_at = 2 * self.open.size
  end
  self.ended:expire(interval.time - self.memory)
  if not self:file_if_ended(interval) then self.open:put(interval, interval.time, interval) end
end

---@param wanted Interval
---@param most integer
---@return Interval[]
function Shelf:overlapping(wanted, most)
  local found, to = {}, end_of(wanted)
  local function is_enough_with(interval)
    if interval.from <= to and (interval.key == wanted.key or interval.key == EVERY_KEY or wanted.key == EVERY_KEY) then
      found[#found + 1] = interval
    end
    return #found == most
  end
  for interval in self.open:each() do
    if not self:file_if_ended(interval) and is_enough_with(interval) then return found end
  end
  for _, ended, interval in self.ended:each(true) do
    if ended < wanted.from or is_enough_with(interval) then break end
  end
  return found
end

---An item of the other side that lacks the rule's key, such as a host's metric, counts for every key.
---@param shape Shape
---@param item Item
---@return any
local function key_of_other(shape, item)
  for _, field in ipairs(shape.key_fields or {}) do
    if type(field) == "string" and item[field] == nil then return EVERY_KEY end
  end
  return shape.key and shape.key(item) or EVERY_KEY
end

---@param shape Shape
---@param other Link
---@param wiring Wiring
---@param stage Stage
---@param downstream Push
---@return Push
local function connect(shape, other, wiring, stage, downstream)
  local waiting, others = Shelf.new(wiring.rule, other.shape.lag, false), Shelf.new(wiring.rule, shape.lag, true)

  local function hand_on(interval, overlapped, time)
    local own = { [BASE] = interval.item, [CAUSES] = { interval.item, overlapped.item }, time = time }
    if not interval.item[TO] then own[FROM], own[TO] = interval.from, interval.time end
    stage.count = stage.count + 1
    downstream(items.view(own), time)
  end

  wiring.nested[stage] = chains.connect(other, { rule = wiring.rule, needs_end = true }, function(item, time)
    local interval = { item = item, from = item[FROM] or time, time = time, key = key_of_other(shape, item) }
    others:add(interval)
    if waiting.open.size + waiting.ended.size == 0 then return end
    local met = waiting:overlapping(interval, math.maxinteger)
    table.sort(met, function(a, b) return a.time < b.time end)
    for _, each in ipairs(met) do
      waiting.open:remove(each)
      waiting.ended:remove(each)
      hand_on(each, interval, math.max(time, each.time))
    end
  end)

  return function(item, time)
    local interval = { item = item, from = item[FROM] or time, time = time, key = (shape.key or chains.one_key)(item) }
    local overlapped = others:overlapping(interval, 1)[1]
    if overlapped then return hand_on(interval, overlapped, math.max(time, overlapped.time)) end
    waiting:add(interval)
  end
end

---@param shape Shape
---@param stream any
---@return Step
return function(shape, stream)
  local other = chains.link_of[stream]
  if not other then
    arguments.fail(':during() needs a source, as in :during(span("http.request")), not %s', words.quoted(stream))
  end
  local phrase = "during (" .. chains.describe(chains.adopt(other)) .. ")"
  if other.shape.is_span and not other.shape.needs_stop then
    local early = { sources = other.shape.sources, lag = not other.shape.is_filtered and 0 or nil }
    other = { previous = other, step = spans.from_start, shape = early, line = other.line }
  end

  local before = { key = shape.key, key_fields = shape.key_fields, lag = shape.lag, sources = shape.sources }
  shape.lag, shape.needs_stop, shape.key_is_fresh = nil, true, false
  return { phrase = phrase, connect = function(...) return connect(before, other, ...) end }
end
