-- The functions that a script writes rules with. Each adds a link to a chain, and returns a stream that stands for it.
local actions = require("actions")
local arguments = require("arguments")
local chains = require("chains")
local filters = require("filters")
local host = require("host")
local levels = require("levels")
local providers = require("providers")
local rates = require("rates")
local sources = require("sources")
local spans = require("spans")
local statistics = require("statistics")
local unknown_names = require("unknown_names")
local words = require("words")

local streams = {}

local LONGEST_CHAIN = 64

---Each takes a copy of the shape so far, which it changes, and the script's arguments.
---@type table<string, fun(shape: Shape, ...: any): Step>
local OPERATORS = {
  where = filters.where,
  by = filters.by,
  value = filters.value,
  slower = spans.slower,
  count = rates.count,
  missing = rates.missing,
  above = levels.above,
  below = levels.below,
  during = require("during"),
  percentile = statistics.percentile,
  rises = levels.rises,
  worst = levels.worst,
  snapshot = actions.snapshot,
  each = actions.each,
  record = actions.record,
}

local Stream = { __metatable = "stream", __name = "stream" }

local function require_loading()
  if not chains.is_open then arguments.fail("rules are declared while the script loads, not inside a handler") end
end

---@param link Link
---@return table stream
local function add_link(link)
  if #chains.unroll(link) > LONGEST_CHAIN then arguments.fail("a rule has at most %d steps", LONGEST_CHAIN) end
  local stream = {}
  chains.links[#chains.links + 1], chains.link_of[stream] = link, link
  return setmetatable(stream, Stream)
end

---@param name string
---@param line integer
---@param stream any
---@param ... any
---@return table stream
local function apply(name, line, stream, ...)
  require_loading()
  unknown_names.refuse(line)
  local previous = chains.link_of[stream]
  if not previous then arguments.fail("write :%s(...) with a colon, not a dot", name) end
  if previous.is_continued and previous.step.is_action then
    arguments.fail("what follows an action is part of its rule, and cannot branch; begin a new rule")
  end
  local shape = {}
  for key, value in pairs(previous.shape) do shape[key] = value end
  local step = OPERATORS[name](shape, ...)
  step.name, previous.is_continued = name, true
  return add_link({ previous = previous, step = step, shape = shape, line = line })
end

---Lua may date a call from the first line of its chain, so an operator's line is taken where its name is looked up.
function Stream.__index(_, name)
  if not OPERATORS[name] then
    arguments.fail("there is no operator :%s()%s", name, words.suggestion(name, words.sorted_keys(OPERATORS)))
  end
  local line = host.line()
  return function(...)
    local is_applied, result = pcall(apply, name, line, ...)
    if not is_applied then arguments.fail_at(line, result) end
    return result
  end
end

---@param match any
---@param step Step
---@param shape Shape
---@return table stream
local function begin(match, step, shape)
  require_loading()
  local line = host.line()
  unknown_names.refuse(line)
  local stream = add_link({ step = step, shape = shape, line = line })
  if match == nil or type(match) == "table" and next(match) == nil and not getmetatable(match) then return stream end
  return apply("where", line, stream, match)
end

---@param name any
---@param match any
---@param given any
---@return table
function streams.on(name, match, given)
  local step, shape = sources.named("on", name)
  providers.choose(shape.sources[1], step, given)
  return begin(match, step, shape)
end

---@param given any An event's name, or a stream.
---@param what string
---@return Link
local function end_of_span(given, what)
  if given == nil then arguments.fail('span{} needs %s = "PROVIDER/EVENT"', what) end
  return chains.adopt(chains.link_of[given] or chains.link_of[streams.on(given)])
end

---@param name any
---@param match any
---@return table
function streams.span(name, match)
  if type(name) ~= "table" then return begin(match, sources.named("span", name)) end
  local given = arguments.options(name, "span{}", { "start", "stop", "key" })
  return begin(match, sources.paired(end_of_span(given.start, "start"), end_of_span(given.stop, "stop"), given.key))
end

---@param name any
---@param given any
---@return table
function streams.metric(name, given)
  local every = arguments.options(given, "metric()", { "every" }).every
  return begin(nil, sources.named("metric", name, arguments.period(every == nil and "1s" or every, "every")))
end

---@param glob any
---@param match any
---@return table
function streams.tail(glob, match)
  return begin(match, sources.named("tail", glob))
end

---@param period any
---@return table
function streams.every(period)
  return begin(nil, sources.timer(period))
end

return streams
