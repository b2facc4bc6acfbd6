-- Spans: pairing starts with stops, and the steps that take a span while it is still open.
local arguments = require("arguments")
local chains = require("chains")
local clocks = require("clocks")
local handover = require("handover")
local host = require("host")
local items = require("items")
local Keyed = require("keyed")
local match = require("match")
local subscriptions = require("subscriptions")
local words = require("words")

local spans = {}

local BASE, START, FROM, TO, OPEN = items.BASE, items.START, items.FROM, items.TO, items.OPEN
local SHORTEST_ID = 12

---@param start Item?
---@param stop Item
---@param started integer
---@param time integer
---@return Item
local function finished(start, stop, started, time)
  return items.view({ [BASE] = stop, [START] = start, [FROM] = started, [TO] = time, ms = (time - started) / 1e6 })
end

---Listens to a built-in span, whose stop carries all that its start had.
---@param name string
---@param wiring Wiring
---@param stage Stage
---@param downstream Push
---@return fun(event: Item, time: integer, span: integer, started: integer?, is_revision: boolean?)
function spans.follow(name, wiring, stage, downstream)
  local close, open = wiring.close, wiring.open or { wait = "", stores = {} }
  open.first_start = clocks.NEVER

  local function begin(event, started, span)
    downstream(items.view({ [BASE] = event, [FROM] = started, time = started }), started, span)
  end
  if close then handover.register(open, name, wiring.rule.index, begin) end

  return function(event, time, span, started, is_revision)
    if not started then
      if time < open.first_start then open.first_start = time end
      stage.count = stage.count + 1
      if close then downstream(event, time, span) end
      return
    end
    if is_revision then
      if close and wiring.revise(span, started, time) then begin(event, started, span) end
      return
    end
    if started < open.first_start then -- No start was seen: some platforms report only how long it took.
      stage.count = stage.count + 1
      if close then begin(event, started, span) end
    end
    if not close or not close(span, time) then downstream(finished(nil, event, started, time), time) end
  end
end

---Has the host keep the spans that a chain could not want, where its first steps show which those are.
---@param subscription integer
---@param wiring Wiring
function spans.spare(subscription, wiring)
  local source, filter = wiring.stages[1], wiring.stages[2]
  local conditions = filter and filter.step.match
  local following = wiring.stages[conditions and 3 or 2]
  local slower = following and following.step.slower
  local matches = match.as_plain_lists(conditions or {}, "ms")
  if not matches or not (slower or conditions and not wiring.close) then return end
  local reader = host.filter_spans(subscription, matches, slower and slower.limit or 0, slower and slower.skips_streams)
  if not reader then return end
  function source.catch_up()
    local count, matched = host.take_tally(subscription, reader)
    source.count = source.count + count
    if conditions then filter.count = filter.count + matched end
  end
end

---Pairs the items of two chains.
---@param wiring Wiring
---@param stage Stage
---@param downstream Push
---@param key_of fun(item: Item): string?
---@param is_settled_by_close boolean
---@return Push on_start
---@return Push on_stop
function spans.pair(wiring, stage, downstream, key_of, is_settled_by_close)
  local close, open = wiring.close, not is_settled_by_close and Keyed.new(wiring.rule.index)
  if open then subscriptions.on_exit(wiring.rule, function(pid) open:retire(pid) end) end
  if open then wiring.open = { wait = "its stop", stores = { open } } end

  local function on_start(event, time)
    local span = key_of(event)
    if not span then return end
    stage.count = stage.count + 1
    if open then open:put(span, time, event, event.pid) end
    if close then downstream(event, time, span) end
  end

  local function on_stop(event, time)
    local span = key_of(event)
    if not span then return end
    local is_settled = close and close(span, time)
    if not open then return end
    local start, started = open:remove(span, time)
    if start and not is_settled then downstream(finished(start, event, started, time), time) end
  end
  return on_start, on_stop
end

---Spans that have been handed on while open, kept in order to set their end.
---@param wiring Wiring
---@return Keyed
local function track_ends(wiring)
  local running = Keyed.new(wiring.rule.index)
  subscriptions.on_exit(wiring.rule, function(pid, time)
    running:retire(pid, function(item) item[TO] = time end)
  end)
  return running
end

---@param running Keyed
---@param span any
---@param time integer
---@return boolean was_running
local function end_span(running, span, time)
  local item = running:remove(span)
  if item then item[TO] = time end
  return item ~= nil
end

---@param limit integer
---@param skips_streams boolean
---@param wiring Wiring
---@param stage Stage
---@param downstream Push
---@return Push
local function connect_slower(limit, skips_streams, wiring, stage, downstream)
  local waiting, overdue = Keyed.new(wiring.rule.index), wiring.needs_end and track_ends(wiring)
  local slowest, streams = nil, 0
  local earliest_told = clocks.NEVER -- The host knows of the deadline of a span that started then.

  local function hand_on(span, start, started, stopped)
    local time = started + limit
    local item = items.view({ [BASE] = start, [FROM] = started, [TO] = stopped, time = time, ms = limit / 1e6 })
    if overdue and stopped == OPEN then overdue:put(span, started, item, start.pid) end
    stage.count = stage.count + 1
    downstream(item, time)
  end

  local function due()
    earliest_told = select(2, waiting:oldest())
    return clocks.after(earliest_told, limit)
  end
  local function run()
    local span = waiting:oldest()
    local start, started = waiting:remove(span)
    hand_on(span, start, started, OPEN)
  end
  local function owner() return waiting:oldest_owner() end
  clocks.add({ rule = wiring.rule.index, needs_proof = true, due = due, owner = owner, run = run })
  subscriptions.on_exit(wiring.rule, function(pid) waiting:retire(pid) end)

  function wiring.close(span, time)
    local start, started = waiting:remove(span, time)
    if started > time then return true end -- A late stop of an earlier span with this key.
    if not start then
      if overdue then end_span(overdue, span, time) end
    elseif time - started > limit then
      hand_on(span, start, started, time)
    elseif not slowest or time - started > slowest then
      slowest = time - started
    end
    return true
  end

  function wiring.revise(span, started, time)
    waiting:remove(span)
    if overdue then end_span(overdue, span, time) end
    return time - started <= limit -- Otherwise it has been handed on already.
  end

  -- What is overdue has fired, unless it is only the other side of a :during().
  wiring.open = { wait = tostring(limit), stores = { waiting } }
  if overdue and not wiring.is_counted then
    wiring.open = { wait = limit .. " during", stores = { waiting, overdue } }
  end

  function stage.nearest()
    local parts = { slowest and "slowest " .. host.duration_text(slowest) }
    if waiting.size > 0 then parts[#parts + 1] = waiting.size .. " still running" end
    if streams > 0 then parts[#parts + 1] = streams .. " left out as streams" end
    return parts[1] and table.concat(parts, ", and ")
  end

  return function(start, time, span)
    if skips_streams and start.stream == true then
      streams = streams + 1
      waiting:remove(span)
      return
    end
    local pid = start.pid
    if subscriptions.has_exited(pid, time) then return end
    if overdue then end_span(overdue, span, time) end
    waiting:put(span, time, start, pid)
    if time < earliest_told then
      earliest_told = time
      host.wake(clocks.after(time, limit))
    end
  end
end

---A request's path, less the ids in it.
---@param item Item
---@return string
local function route_of(item)
  return (tostring(item.path):lower():gsub("[^/]+", function(part)
    local is_id = part:find("^%d+$") or #part >= SHORTEST_ID and part:find("%d") and not part:find("[^%w_=-]")
    return is_id and "*" or nil
  end))
end

---@param shape Shape
---@param duration any
---@return Step
function spans.slower(shape, duration)
  if not shape.is_span then
    arguments.fail(":slower() follows span(), with nothing but :where(), :by(), :value() or :during() between them")
  end
  local limit = arguments.duration(duration, "the limit of :slower()")
  if shape.stop_field then
    arguments.fail(
      "%s is known only once a span has stopped, and :slower() fires before that; to test finished spans, "
        .. 'write :where(function(e) return e.ms > %s end) in place of :slower()',
      shape.stop_field,
      limit // 1000000
    )
  end
  local source = shape.sources[1]
  local has_streams = source and source.kind == "span" and words.has(source.info.fields, "stream")
  local skips_streams = has_streams and not shape.names_stream or false
  if source and source.kind ~= "span" then subscriptions.awaits_event = true end
  chains.settle(shape)
  shape.lag, shape.is_overdue = limit, true
  shape.topic = source and source.kind == "span" and source.name:lower() == "http.request" and route_of or nil
  return {
    phrase = "still running after " .. host.duration_text(limit),
    slower = { limit = limit, skips_streams = skips_streams },
    connect = function(...) return connect_slower(limit, skips_streams, ...) end,
  }
end

---A last step that hands on each span as soon as it qualifies: at its start if it can, and else at its stop.
---@type Step
spans.from_start = {
  phrase = "from its start",
  connect = function(wiring, stage, downstream)
    local running = track_ends(wiring)
    function wiring.close(span, time) return end_span(running, span, time) end
    function wiring.revise(span, _, time)
      end_span(running, span, time)
      return true
    end
    wiring.open = { wait = "from its start", stores = { running } }
    return function(item, time, span)
      if span then
        end_span(running, span, time)
        item = items.view({ [BASE] = item, [FROM] = time, [TO] = OPEN })
        running:put(span, time, item, item.pid)
      end
      stage.count = stage.count + 1
      return downstream(item, time)
    end
  end,
}

return spans
