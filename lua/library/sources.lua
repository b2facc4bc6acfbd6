-- The steps that begin a chain. Each function returns its step and the shape of its items.
local arguments = require("arguments")
local chains = require("chains")
local clocks = require("clocks")
local filters = require("filters")
local handover = require("handover")
local host = require("host")
local items = require("items")
local spans = require("spans")
local subscriptions = require("subscriptions")
local words = require("words")

local sources = {}

---@param source Source
---@param wiring Wiring
---@param stage Stage
---@param downstream Push
local function listen(source, wiring, stage, downstream)
  local rule, filter = wiring.rule, wiring.stages[2]
  local id = subscriptions.add(source, filter and filter.in_agent)
  if source.info.is_derived then table.insert(subscriptions.all[id + 1].matches, filter and filter.plain or {}) end
  rule.subscriptions[#rule.subscriptions + 1] = id
  ---@type function
  local listener = downstream
  if source.kind == "span" then
    listener = spans.follow(source.name:lower(), wiring, stage, downstream)
    spans.spare(id, wiring)
  elseif source.info.is_derived then
    listener = function(event, time)
      stage.count = stage.count + 1
      return downstream(event, time)
    end
  else
    stage.subscription = id
    if filter and filter.in_agent then filter.subscription = id end
    if wiring.is_counted then rule.seen_by = id end
  end
  host.listen(id, rule.index, wiring.is_counted, listener, wiring.close ~= nil)
end

---@param kind "on"|"span"|"metric"|"tail"
---@param name any
---@param every integer?
---@return Step
---@return Shape
function sources.named(kind, name, every)
  arguments.text(name, kind == "tail" and "the file of tail()" or "the name in " .. kind .. "()")
  local info, why = host.describe(kind, name, every)
  if not info then arguments.fail("%s", why) end
  ---@cast info SourceInfo
  ---@type Source
  local source = { kind = kind, name = name, every = every, line = host.line(), info = info }
  ---@type Shape
  local shape = { sources = { source }, is_span = kind == "span", lag = kind ~= "span" and 0 or nil }
  if kind == "span" then filters.read_value(shape, "ms") end
  if kind == "metric" then
    filters.read_value(shape, "value")
    shape.unit, shape.is_per_process = info.unit, info.is_per_process
    shape.has_limit = info.unit == "bytes" and words.has(info.fields, "limit")
  end

  local phrase = kind == "tail" and "a line in " .. name or name
  local title = info.noun and info.noun .. " [" .. name .. "]" or name .. " events"
  if every then title = title .. ", one every " .. host.duration_text(every) end
  local function connect(...) return listen(source, ...) end
  return { name = "source", phrase = phrase, title = title, connect = connect }, shape
end

---@param field string
---@param stage Stage Gets a hint on the events that lack the field.
---@return fun(item: Item): string?
local function key_within_process(field, stage)
  local keyless
  function stage.hint()
    if not keyless then return nil end
    local lack = field == "activity" and 'no activity id; name a field with key = "FIELD"' or "no field " .. field
    return string.format("%s/%s could not be paired, since it had %s", keyless.provider, keyless.event, lack)
  end
  return function(item)
    local value = item[field]
    if value ~= nil then return (item.pid or "") .. ":" .. filters.as_key(value) end
    keyless = item
    return nil
  end
end

---@param start Link
---@param stop Link
---@param key any
---@return Step
---@return Shape
function sources.paired(start, stop, key)
  local field = key == nil and "activity" or arguments.text(key, "the key of span{}")
  if field == "activity" then subscriptions.wants_activity_ids = true end
  ---@type Shape
  local shape = { sources = { table.unpack(start.shape.sources) }, is_span = true, paired_by = key }
  table.move(stop.shape.sources, 1, #stop.shape.sources, #shape.sources + 1, shape.sources)
  filters.read_value(shape, "ms")

  local phrase = string.format("%s until %s", chains.describe(start), chains.describe(stop))
  local function connect(wiring, stage, downstream)
    local has_slower = false
    for _, later in ipairs(wiring.stages) do has_slower = has_slower or later.step.name == "slower" end
    local on_start, on_stop = spans.pair(wiring, stage, downstream, key_within_process(field, stage), has_slower)
    handover.register(wiring.open, phrase .. " by " .. field, wiring.rule.index, on_start)
    -- The stop is connected first, so that an event that is both ends one span before it starts the next.
    local stop_stages = chains.connect(stop, { rule = wiring.rule }, on_stop)
    local stages = chains.connect(start, { rule = wiring.rule, is_counted = wiring.is_counted }, on_start)
    wiring.nested[stage] = table.move(stop_stages, 1, #stop_stages, #stages + 1, stages)
  end
  local title = string.format("spans from %s (paired by %s)", phrase, field == "activity" and "activity id" or field)
  return { phrase = phrase, title = title, reads = { field }, connect = connect }, shape
end

---@param duration any
---@return Step
---@return Shape
function sources.timer(duration)
  local period = arguments.period(duration, "the period of every()")
  local function connect(wiring, stage, downstream)
    local due, rule = clocks.NEVER, wiring.rule.index
    clocks.at_beginning(function(time) due = clocks.after(time, period) end)
    local function run(time)
      due = clocks.after(time, period)
      stage.count = stage.count + 1
      if wiring.is_counted then host.count_seen(rule) end
      downstream(items.view({ time = time, provider = "flightrec", event = "timer" }), time)
    end
    local needs_proof = period >= clocks.SHORTEST_PROVEN_PERIOD
    clocks.add({ rule = rule, needs_proof = needs_proof, due = function() return due end, run = run })
  end
  local phrase = "every " .. host.duration_text(period)
  return { phrase = phrase, title = "a timer that ticks " .. phrase, connect = connect }, { sources = {}, lag = 0 }
end

return sources
