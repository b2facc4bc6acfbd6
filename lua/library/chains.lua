-- A rule is written as a chain of steps. Nothing runs until the script has loaded; then each chain is connected, from
-- its end back to its source, into functions that hand items on. Two rules that share a beginning share no state.
local arguments = require("arguments")

local chains = {}

---What is known, while the script loads, of the items at one point of a chain. Each step changes its own copy.
---@class Shape
---@field sources Source[]
---@field is_span boolean? They are spans, and no step so far needs them to have finished.
---@field is_overdue boolean? They are spans from :slower, whose `ms` is only its limit.
---@field is_filtered boolean?
---@field needs_stop boolean? A step so far may not be given a span that is still open.
---@field stop_field string? A field, tested so far, that only a finished span has.
---@field key (fun(item: Item): any)? From :by.
---@field paired_by string? The key of span{}.
---@field key_fields any[]?
---@field key_is_fresh boolean? No step has used the key yet, so another :by adds to it.
---@field is_per_process boolean? Samples of several processes, which make no one series.
---@field value (fun(item: Item): number?)?
---@field value_name string?
---@field unit string? "ms", "bytes", "percent" or "count".
---@field has_limit boolean? The items are samples with a `limit`, of which a threshold may be a share.
---@field names_stream boolean? A match so far tests the field `stream`.
---@field lag integer? The longest from an item's beginning until it is handed on. Nil when unknown.
---@field worst integer?
---@field topic (fun(item: Item): string?)? What the limits tell firings apart by.
---@field is_recording boolean?

---@class Step
---@field phrase string For `check`, `why` and the default reason.
---@field connect fun(wiring: Wiring, stage: Stage, downstream: Push): Push? A source returns nothing.
---@field title string? A source's phrase at more length.
---@field reads any[]? The fields that it reads.
---@field conditions Condition[]? Those of its match table that test a field.
---@field match Condition[]?
---@field slower { limit: integer, skips_streams: boolean }?
---@field name string?
---@field is_action boolean?
---@field is_quiet boolean? It lets nearly everything through, and is not worth words.
---@field options table?
---@field record table? What :record() asks for, as the agent reads it.
---@field doubt string? Advice on its arguments.

---@class Link
---@field previous Link?
---@field step Step
---@field shape Shape
---@field line integer
---@field is_continued boolean?

---One step of one rule, with what `why` tells of it.
---@class Stage
---@field step Step
---@field shape Shape
---@field count integer Items handed on.
---@field depth integer How far inside another step's argument it is.
---@field catch_up fun()? Adds to the counts what the host has kept from the chain.
---@field nearest (fun(): string?)? Its nearest miss.
---@field hint (fun(): string?)? What else it has learnt that would explain a silence.
---@field subscription integer? Where the agent does the counting.
---@field in_agent table[]? The conditions that the agent tests.
---@field plain Condition[]? A first filter's conditions that have no function and nothing nested.

---What the steps of one chain arrange between them.
---@class Wiring
---@field rule Rule
---@field stages Stage[]
---@field is_counted boolean Its source's items are what the rule has "seen".
---@field needs_end boolean Some step must learn when an item's interval ends.
---Set by a step that takes open spans: told of each stop, it says whether that settles the span.
---@field close (fun(span: any, time: integer): boolean)?
---Set with `close`: drops an open span whose start is revised, and says whether to take the new start.
---@field revise (fun(span: any, started: integer, time: integer): boolean)?
---@field open OpenSpans? What a reload hands over.
---@field nested table<Stage, Stage[]>

---@class Rule
---@field index integer From 0.
---@field line integer
---@field last Link
---@field stages Stage[]
---@field subscriptions integer[]
---@field seen_by integer? The subscription whose events the agent counts as seen.
---@field summary string
---@field options table

---@type Link[]
chains.links = {}
chains.is_open = true

---The tables that a script holds are empty, so that it cannot reach into a chain.
---@type table<table, Link>
chains.link_of = {}

---@param last Link
---@return Link[]
function chains.unroll(last)
  local links = {}
  ---@type Link?
  local link = last
  while link do
    table.insert(links, 1, link)
    link = link.previous
  end
  return links
end

---Takes a chain as another step's argument.
---@param link Link
---@return Link
function chains.adopt(link)
  for _, each in ipairs(chains.unroll(link)) do
    if each.step.is_action then arguments.fail("a stream inside another rule cannot have an action of its own") end
  end
  link.is_continued = true
  return link
end

---:during is moved behind a later :slower, which means the same and lets :slower see spans as they start.
---@param links Link[]
---@return Link[] links
---@return boolean has_during
local function arrange(links)
  local before, during = {}, {}
  for position, link in ipairs(links) do
    table.insert(link.step.name == "during" and during or before, link)
    if link.step.name == "slower" and #during > 0 then
      table.move(during, 1, #during, #before + 1, before)
      return table.move(links, position + 1, #links, #before + 1, before), true
    end
  end
  return links, #during > 0
end

---@class Attachment
---@field rule Rule
---@field is_counted boolean?
---@field needs_end boolean?

---@param last Link
---@param attachment Attachment
---@param downstream Push
---@return Stage[] stages In reading order, each followed by those of its arguments.
function chains.connect(last, attachment, downstream)
  local links, has_during = arrange(chains.unroll(last))
  ---@type Wiring
  local wiring = {
    rule = attachment.rule,
    stages = {},
    nested = {},
    is_counted = attachment.is_counted or false,
    needs_end = attachment.needs_end or has_during,
  }
  for position, link in ipairs(links) do
    wiring.stages[position] = { step = link.step, shape = link.shape, count = 0, depth = 0 }
  end
  for position = #links, 1, -1 do
    downstream = links[position].step.connect(wiring, wiring.stages[position], downstream) --[[@as Push]]
  end

  local stages = {}
  for _, stage in ipairs(wiring.stages) do
    stages[#stages + 1] = stage
    for _, inner in ipairs(wiring.nested[stage] or {}) do
      inner.depth = inner.depth + 1
      stages[#stages + 1] = inner
    end
  end
  return stages
end

---The source and conditions of a chain, in words.
---@param last Link
---@param is_long boolean?
---@return string
function chains.describe(last, is_long)
  local text = ""
  for position, link in ipairs(chains.unroll(last)) do
    local step = link.step
    if position == 1 then
      text = is_long and step.title or step.phrase
    elseif not step.is_action and not step.is_quiet then
      text = text .. (position == 2 and step.name == "where" and " " or ", ") .. step.phrase
    end
  end
  return text
end

---The key of an item where the rule has no :by.
---@return boolean
function chains.one_key()
  return true
end

---For a step that keeps state and hands on something other than spans as they are.
---@param shape Shape
---@param lag integer?
---@return fun(item: Item): any key
function chains.settle(shape, lag)
  shape.is_span, shape.key_is_fresh, shape.has_limit, shape.topic = false, false, false, nil
  shape.lag = shape.lag and lag and math.min(shape.lag + lag, math.maxinteger // 4)
  return shape.key or chains.one_key
end

return chains
