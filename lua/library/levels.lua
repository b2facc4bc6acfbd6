-- The operators on how high a number is: above, below, rises and worst.
local arguments = require("arguments")
local chains = require("chains")
local host = require("host")
local items = require("items")
local Keyed = require("keyed")
local statistics = require("statistics")
local subscriptions = require("subscriptions")
local words = require("words")

local levels = {}

local BASE, CAUSES, FROM, TO, OPEN = items.BASE, items.CAUSES, items.FROM, items.TO, items.OPEN
local MOST_WORST = 1000

---The state of each series. A process's metric is a series of its own, and ends with the process.
---@param shape Shape
---@param wiring Wiring
---@return Keyed states
---@return fun(item: Item): any, integer? identify Gives the key and the owner.
local function series_of(shape, wiring)
  local states, key_of = Keyed.new(wiring.rule.index), shape.key or chains.one_key
  if not shape.is_per_process then return states, key_of end
  subscriptions.on_exit(wiring.rule, function(pid, time)
    states:retire(pid, function(state)
      if state.excursion then state.excursion[TO] = time end
    end)
  end)
  return states, function(item)
    local pid = item.pid
    return shape.key and key_of(item) or pid or true, pid
  end
end

---@class Level
---@field is_above boolean
---@field threshold number
---@field is_share boolean The threshold is a part of each sample's `limit`.
---@field hold integer
---@field shape Shape

---@param level Level
---@param wiring Wiring
---@param stage Stage
---@param downstream Push
---@return Push
local function connect_level(level, wiring, stage, downstream)
  local runs, identify = series_of(level.shape, wiring)
  local value_of, is_above = level.shape.value, level.is_above
  ---@cast value_of function
  local extreme, longest, lacks_limit

  function stage.nearest()
    if longest then return "the longest run lasted " .. host.duration_text(longest) end
    if not extreme then return lacks_limit and "the samples have no limit to take a share of" or nil end
    local shown = level.is_share and words.number(100 * extreme) .. "%" or words.amount(extreme, level.shape.unit)
    return (is_above and "highest " or "lowest ") .. shown
  end

  return function(item, time)
    local value = value_of(item)
    if value and level.is_share then
      lacks_limit = type(item.limit) ~= "number" or item.limit <= 0
      value = not lacks_limit and value / item.limit or nil
    end
    if not value then return end
    local key, owner = identify(item)
    local run, latest = runs:get(key)
    if latest > time then return end -- A late sample is not the present state.
    if not (is_above and value > level.threshold or not is_above and value < level.threshold) then
      if not extreme or (value > extreme) == is_above then extreme = value end
      if run and run.excursion then run.excursion[TO] = time end
      runs:remove(key)
      return
    end

    run = run or { first = item, since = time }
    runs:put(key, time, run, owner)
    if run.excursion then return end
    if time - run.since < level.hold then
      longest = math.max(longest or 0, time - run.since)
      return
    end
    run.excursion = items.view({ [BASE] = item, [CAUSES] = { run.first, item }, [FROM] = run.since, [TO] = OPEN })
    stage.count = stage.count + 1
    return downstream(run.excursion, time)
  end
end

---@param level Level
---@param written any The threshold.
---@return string?
local function doubt_level(level, written)
  local unit, threshold, is_bare = level.shape.unit, level.threshold, tonumber(written) ~= nil
  if unit == "percent" and level.is_above and threshold >= 100 then
    return string.format("%s is never passed for long, since 100%% is all that there is", written)
  elseif unit == "percent" and is_bare and 0 < threshold and threshold < 1 then
    return string.format('%s means %s%%; for more, write "%s%%"', written, written, words.number(100 * threshold))
  elseif unit == "bytes" and is_bare and 0 < threshold and threshold ~= 1 and threshold < 65536 then
    return string.format('%s means bytes; for more, write a unit, as in "%sMB"', written, written)
  end
  return nil
end

---@param name "above"|"below"
---@return fun(shape: Shape, threshold: any, duration: any): Step
local function level_operator(name)
  return function(shape, threshold, duration)
    statistics.require_value(shape, name)
    local what = "the threshold of :" .. name .. "()"
    local share = shape.has_limit and arguments.share(threshold, what) or nil
    ---@type Level
    local level = {
      is_above = name == "above",
      threshold = share or arguments.threshold(threshold, what, shape.unit),
      is_share = share ~= nil,
      hold = duration == nil and 0 or arguments.duration(duration, "the hold of :" .. name .. "()"),
      shape = shape,
    }
    chains.settle(shape, level.hold == 0 and 0 or nil)
    local shown = type(threshold) == "string" and threshold or words.amount(level.threshold, shape.unit)
    if share then shown = shown .. " of what may be used" end
    return {
      doubt = doubt_level(level, threshold),
      phrase = name .. " " .. shown .. (level.hold > 0 and " for " .. host.duration_text(level.hold) or ""),
      connect = function(...) return connect_level(level, ...) end,
    }
  end
end

levels.above = level_operator("above")
levels.below = level_operator("below")

---@param shape Shape
---@param number any
---@param duration any
---@return Step
function levels.rises(shape, number, duration)
  local value_of = statistics.require_value(shape, "rises")
  local factor = arguments.number(number, "the factor of :rises()", 0, 1000000000)
  local length = arguments.period(duration, "the baseline of :rises()")
  chains.settle(shape, 0)

  local function connect(wiring, stage, downstream)
    local states, identify = series_of(shape, wiring)
    local highest, is_learning
    function stage.nearest()
      if highest then return "at most " .. words.number(highest) .. " times the median" end
      return is_learning and "less than half of the baseline has been seen" or nil
    end
    return function(item, time)
      local value = value_of(item)
      if not value then return end
      local key, owner = identify(item)
      local state, latest = states:get(key)
      if latest > time then return end
      state = state or { since = time, baseline = statistics.baseline(length) }
      states:put(key, time, state, owner)
      local median = state.baseline:median_before(time)
      state.baseline:add(time, value)
      is_learning = time - state.since < length // 2

      if is_learning or not median or value <= factor * median then
        if median and median > 0 and not is_learning then highest = math.max(highest or 0, value / median) end
        if state.excursion then state.excursion[TO] = time end
        state.excursion = nil
      elseif not state.excursion then
        state.excursion = items.view({ [BASE] = item, [FROM] = item[FROM] or time, [TO] = OPEN, median = median })
        stage.count = stage.count + 1
        return downstream(state.excursion, time)
      end
    end
  end
  local phrase = string.format("above %s times its median over %s", words.number(factor), host.duration_text(length))
  return { phrase = phrase, connect = connect }
end

---@param shape Shape
---@param number any
---@param given any
---@return Step
function levels.worst(shape, number, given)
  local value_of = statistics.require_value(shape, "worst")
  local size = arguments.count(number, "the number of :worst()", MOST_WORST)
  local least = arguments.options(given, ":worst()", { "least" }).least
  least = least ~= nil and arguments.threshold(least, "least", shape.unit) or nil
  local key_of = chains.settle(shape, 0)
  shape.worst = size

  local function connect(wiring, stage, downstream)
    local tops, nearest = Keyed.new(wiring.rule.index), nil
    function stage.nearest() return nearest and "the highest left out was " .. words.amount(nearest, shape.unit) end
    return function(item, time)
      local value = value_of(item)
      if not value then return end
      local key = key_of(item)
      local top = tops:get(key) or {}
      if least and value < least or #top == size and value <= top[1] then
        nearest = math.max(nearest or value, value)
        return
      end
      statistics.insert_sorted(top, value)
      if #top > size then table.remove(top, 1) end
      tops:put(key, time, top)
      stage.count = stage.count + 1
      return downstream(items.view({ [BASE] = item, [items.SCORE] = value }), time)
    end
  end
  local floor = least and " and at least " .. words.amount(least, shape.unit) or ""
  return { phrase = string.format("among the worst %d so far%s", size, floor), connect = connect }
end

return levels
