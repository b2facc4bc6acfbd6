-- What the host calls: loading the script, passing time, and answering `why`.
local actions = require("actions")
local advice = require("advice")
local arguments = require("arguments")
local chains = require("chains")
local clocks = require("clocks")
local environment = require("environment")
local explain = require("explain")
local handlers = require("handlers")
local handover = require("handover")
local host = require("host")
local Keyed = require("keyed")
local params = require("params")
local subscriptions = require("subscriptions")
local unknown_names = require("unknown_names")
local words = require("words")

local main = {
  begin = clocks.begin,
  next_deadline = clocks.next_deadline,
  run_deadline = clocks.run_deadline,
  evict = Keyed.evict_everywhere,
  hand_over = handover.send,
  inherit_step = handover.inherit_step,
  inherit_span = handover.inherit_span,
  resumption = handover.resumption,
}

---@type Rule[]
local rules = {}
---@type string?
local unparsed

---@param last Link
---@return Rule
local function make_rule(last)
  if not last.step.is_action then
    arguments.fail_at(last.line, "this rule has no action; end it with :snapshot() or :each(...)")
  elseif #rules == host.max_rules then
    arguments.fail_at(last.line, string.format("a script has at most %d rules; split it", host.max_rules))
  end
  local options = {}
  for _, link in ipairs(chains.unroll(last)) do
    for name, value in pairs(link.step.options or {}) do options[name] = value end
  end
  ---@type Rule
  local rule = {
    index = #rules,
    line = last.line,
    last = last,
    summary = chains.describe(last),
    options = options,
    subscriptions = {},
    stages = {},
  }
  rule.stages = chains.connect(last, { rule = rule, is_counted = true }, actions.discard)
  return rule
end

---@param rule Rule
---@return table
local function describe(rule)
  local deeds, saves, record = {}, false, nil
  for _, link in ipairs(chains.unroll(rule.last)) do
    if link.step.is_action then deeds[#deeds + 1] = link.step.phrase end
    saves = saves or link.step.name == "snapshot"
    record = record or link.step.record
  end
  return {
    line = rule.line,
    english = string.format("Watch %s; then %s.", chains.describe(rule.last, true), words.list(deeds, "and")),
    saves = saves,
    record = record,
    worst = rule.last.shape.worst,
    options = rule.options,
    subscriptions = rule.subscriptions,
    seen_by = rule.seen_by,
    advice = explain.advice(rule, {}),
  }
end

---@param text string
---@param settings string[] From --set.
---@return table description
function main.load(text, settings)
  params.take(settings)
  local chunk, why = load(text:gsub("^#!", "--"), "=" .. host.chunk, "t", environment)
  if not chunk then
    unparsed = text
    error(why, 0)
  end
  unknown_names.watch(environment, chunk, text)
  chains.is_open = false

  local described = {}
  for _, link in ipairs(chains.links) do
    if not link.is_continued then
      rules[#rules + 1] = make_rule(link)
      described[#rules] = describe(rules[#rules])
    end
  end
  local notes = handlers.early_notes
  handlers.early_notes = nil
  return {
    rules = described,
    subscriptions = subscriptions.all,
    activity_ids = subscriptions.wants_activity_ids,
    awaits_event = subscriptions.awaits_event,
    params = params.declared,
    notes = notes,
  }
end

---@param message string
---@param line integer
---@return string
function main.advise(message, line)
  local advised = advice(message, unparsed, line)
  return handlers.early_notes and params.blame(advised) or advised
end

---@param facts Facts
---@return table[]
function main.explain(facts)
  local explained = {}
  for position, rule in ipairs(rules) do explained[position] = explain.rule(rule, facts) end
  return explained
end

return main
