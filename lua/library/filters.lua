-- The operators that keep no state: where, by and value.
local arguments = require("arguments")
local handlers = require("handlers")
local match = require("match")
local words = require("words")

local filters = {}

local NO_KEY = "\0"
local running = handlers.running

---@param _ Wiring
---@param stage Stage
---@param downstream Push
---@return Push
local function pass_through(_, stage, downstream)
  return function(item, time, span)
    stage.count = stage.count + 1
    return downstream(item, time, span)
  end
end

---@param shape Shape
---@param test function
---@return Step
local function where_function(shape, test)
  shape.needs_stop = true
  return {
    phrase = "passing a function",
    connect = function(wiring, stage, downstream)
      local place = { rule = wiring.rule, shape = shape }
      return function(item, time, span)
        running.place, running.item = place, item
        if not test(item) then return end
        stage.count = stage.count + 1
        return downstream(item, time, span)
      end
    end,
  }
end

---@param shape Shape
---@param name string
---@return boolean
function filters.is_stop_field(shape, name)
  return name == "ms" or words.has(shape.sources[1] and shape.sources[1].info.stop_fields, name)
end

---@param conditions Condition[]
---@param wiring Wiring
---@param stage Stage
---@return Condition[] left Those that the agent cannot test.
local function hand_to_agent(conditions, wiring, stage)
  local sources = wiring.stages[1].shape.sources
  if wiring.stages[2] ~= stage or wiring.stages[1].step.name ~= "source" then return conditions end
  local left, in_agent = {}, {}
  for _, condition in ipairs(conditions) do table.insert(condition.is_plain and in_agent or left, condition) end
  stage.plain = in_agent
  if sources[1].info.is_derived then return conditions end
  stage.in_agent = in_agent[1] and in_agent
  return left
end

---@param shape Shape
---@param entries any A match table or a function.
---@return Step
function filters.where(shape, entries)
  shape.is_filtered = true
  if type(entries) == "function" then return where_function(shape, entries) end
  local conditions, reads, is_quiet = match.parse(entries), {}, true
  for _, condition in ipairs(conditions) do
    is_quiet = is_quiet and condition.any[1] == "*"
    shape.names_stream = shape.names_stream or condition.name == "stream"
  end
  local tested = match.on_fields(conditions)
  for position, condition in ipairs(tested) do
    reads[position] = condition.name
    if shape.is_span and filters.is_stop_field(shape, condition.name) then shape.stop_field = condition.name end
  end

  local function connect(wiring, stage, downstream)
    local left = hand_to_agent(conditions, wiring, stage)
    if #left == 0 then return pass_through(wiring, stage, downstream) end
    local place, missed, found = { rule = wiring.rule, shape = shape }, nil, nil
    function stage.nearest()
      if missed and missed.is_exception then return "left out by except" end
      return missed and missed.name .. " was " .. (found == nil and "missing" or words.plain(found))
    end
    return function(item, time, span)
      running.place, running.item = place, item
      local failed, value = match.first_miss(left, item)
      if failed then
        missed, found = failed, value
        return
      end
      stage.count = stage.count + 1
      return downstream(item, time, span)
    end
  end
  local phrase = #conditions > 0 and "with " .. match.describe(conditions) or "of any kind"
  return {
    phrase = phrase,
    reads = reads,
    match = conditions,
    conditions = tested,
    is_quiet = is_quiet,
    connect = connect,
  }
end

---@param field any A field's name, or a function of the item.
---@param what string
---@return fun(item: Item): any read
---@return string name
local function reader_of(field, what)
  if type(field) == "function" then return field, "a function's result" end
  arguments.text(field, what)
  return function(item) return item[field] end, field
end

---@param value any
---@return string|number
function filters.as_key(value)
  if type(value) == "string" then return value end
  if value == nil or value ~= value then return NO_KEY end
  if type(value) == "number" then return math.tointeger(value) or value end
  return words.plain(value)
end

---@param readers (fun(item: Item): any)[]
---@return fun(item: Item): any key
local function key_of(readers)
  local first = readers[1]
  if #readers == 1 then
    return function(item) return filters.as_key(first(item)) end
  end
  return function(item)
    local parts = {}
    for position, read in ipairs(readers) do parts[position] = filters.as_key(read(item)) end
    return table.concat(parts, "\1")
  end
end

---@param shape Shape
---@param ... any
---@return Step
function filters.by(shape, ...)
  local fields = { table.unpack(shape.key_is_fresh and shape.key_fields or {}) }
  local readers, names = {}, {}
  for position = 1, math.max(1, select("#", ...)) do
    local field = select(position, ...)
    names[position] = select(2, reader_of(field, "the field of :by()"))
    fields[#fields + 1] = field
  end
  for position, field in ipairs(fields) do readers[position] = reader_of(field, "the field of :by()") end
  shape.key, shape.key_fields, shape.key_is_fresh = key_of(readers), fields, true
  return { phrase = "for each " .. words.list(names, "and"), reads = { ... }, connect = pass_through }
end

---@param shape Shape
---@param field any
function filters.read_value(shape, field)
  local read, name = reader_of(field, "the field of :value()")
  if name ~= shape.value_name then shape.unit, shape.has_limit = name == "ms" and "ms" or nil, false end
  shape.value_name = name
  function shape.value(item)
    local value = read(item)
    if type(value) == "string" then return tonumber(value) end
    return type(value) == "number" and value == value and value or nil
  end
end

---@param shape Shape
---@param field any
---@return Step
function filters.value(shape, field)
  filters.read_value(shape, field)
  return { phrase = "taking " .. shape.value_name, reads = { field }, connect = pass_through }
end

return filters
