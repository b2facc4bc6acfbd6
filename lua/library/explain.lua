-- What `why` says of a rule: the count at each step, its nearest miss, and names that match nothing.
local doubts = require("doubts")
local filters = require("filters")
local host = require("host")
local items = require("items")
local words = require("words")

local explain = {}

---@class Facts
---@field subscriptions { seen: integer, miss: string? }[] By id, from 1.
---@field catalog { provider: string, event: string, fields: string[]?, raw: boolean? }[]

local ALWAYS_THERE = { "ms", "value", "count", "median", "raw", table.unpack(items.HEADER) }

---@param names table<string, boolean>
---@param name string
---@return string
local function closest(names, name)
  return words.suggestion(name, words.sorted_keys(names))
end

---@param source Source
---@param catalog table[]
---@return table[] types Those that the source names.
---@return string? hint Why there are none.
local function look_up(source, catalog)
  local provider, event = source.name:match("^([^/]*)/(.*)$")
  local types, providers, events = {}, {}, {}
  if not provider or source.info.noun then return types, nil end
  for _, entry in ipairs(catalog) do
    providers[entry.provider] = entry.provider ~= "flightrec" or nil
    if host.test(provider, entry.provider) then
      events[entry.event] = true
      if host.test(event, entry.event) then types[#types + 1] = entry end
    end
  end
  if #types > 0 then return types, nil end
  if next(events) then
    return types, provider .. " has never written an event named " .. event .. closest(events, event)
  end
  local advice = closest(providers, provider)
  if provider ~= "kernel" and not advice:find("%?$") then
    advice = advice .. "; check the capitals, which .NET on Linux needs exactly"
  end
  return types, "the provider " .. provider .. " has never been seen" .. advice
end

---@param sources Source[]
---@param catalog table[]
---@return table<string, boolean>? fields Nil when they are not known.
local function fields_of(sources, catalog)
  local fields = {}
  for _, source in ipairs(sources) do
    local lists = { source.info.fields, source.info.fields and source.info.stop_fields }
    for _, entry in ipairs((look_up(source, catalog))) do lists[#lists + 1] = entry.fields or {} end
    if #lists == 0 then return nil end
    for _, list in ipairs(lists) do
      for _, name in ipairs(list) do fields[name] = true end
    end
  end
  return fields
end

---@param name any
---@param shape Shape
---@param catalog table[]
---@return string?
local function doubt_field(name, shape, catalog)
  if type(name) ~= "string" or not shape.sources[1] then return nil end
  for _, always in ipairs(ALWAYS_THERE) do
    if name == always then return nil end
  end
  if shape.is_overdue and filters.is_stop_field(shape, name) then
    return name .. " is known only once a span has stopped, so it is always missing after :slower()"
  end
  local fields = fields_of(shape.sources, catalog)
  if not fields or fields[name] then return nil end
  for _, entry in ipairs((look_up(shape.sources[1], catalog))) do
    if entry.raw then
      return string.format("the payload of %s/%s is undecoded, so %s is unknown", entry.provider, entry.event, name)
    end
  end
  return string.format("%s has never had the field %s%s", shape.sources[1].name, name, closest(fields, name))
end

---@param condition Condition
---@param shape Shape
---@return string?
local function doubt_cause(condition, shape)
  local causes = condition.name == "cause" and shape.sources[1] and shape.sources[1].info.causes
  if not causes then return nil end
  for _, test in ipairs(condition.any) do
    local can_hold = type(test) == "function" or type(test) == "table"
    for _, cause in ipairs(causes) do can_hold = can_hold or host.test(test, cause) end
    if not can_hold then return "cause is never " .. words.quoted(test) .. "; it is " .. words.list(causes, "or") end
  end
  return nil
end

---Sentences on the fields, and values, that a rule asks for and its items do not have, and on other doubts.
---@param rule Rule
---@param catalog table[]
---@return string[]
function explain.advice(rule, catalog)
  local hints = {}
  for _, stage in ipairs(rule.stages) do
    for _, name in ipairs(stage.step.reads or {}) do hints[#hints + 1] = doubt_field(name, stage.shape, catalog) end
    for _, condition in ipairs(stage.step.conditions or {}) do
      hints[#hints + 1] = doubt_cause(condition, stage.shape)
    end
    hints[#hints + 1] = stage.hint and stage.hint()
  end
  doubts.add(rule, hints)
  return hints
end

---@param source Source
---@param catalog table[]
---@return string?
local function why_unseen(source, catalog)
  if not source.info.is_active then return nil end
  local types, hint = look_up(source, catalog)
  return hint or #types > 0 and source.name .. " has been seen, but not from a target since this script loaded" or nil
end

---@param rule Rule
---@param facts Facts
---@return table
function explain.rule(rule, facts)
  local steps, hints, nearest = {}, explain.advice(rule, facts.catalog), nil
  for _, stage in ipairs(rule.stages) do
    if stage.catch_up then stage.catch_up() end
    local step, in_agent = stage.step, stage.subscription and facts.subscriptions[stage.subscription + 1]
    local count = step.name == "source" and in_agent and in_agent.seen or stage.count
    local miss = stage.nearest and stage.nearest() or stage.in_agent and in_agent and in_agent.miss or nil
    if step.name == "source" and count == 0 then
      hints[#hints + 1] = why_unseen(stage.shape.sources[1], facts.catalog)
    end
    if stage.depth == 0 then nearest = miss or nearest end
    steps[#steps + 1] = { step = step.title or step.phrase, count = count, depth = stage.depth, nearest_miss = miss }
  end
  return { steps = steps, hints = hints, nearest_miss = nearest }
end

return explain
