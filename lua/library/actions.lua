-- The steps that make a chain a rule: snapshot, each and record. All hand their items on, so one may follow another.
local arguments = require("arguments")
local handlers = require("handlers")
local host = require("host")
local words = require("words")

local actions = {}

local RECORD_ASKED_EVERY = 1000000000

---What follows a rule's last step.
function actions.discard() end

---@param shape Shape
---@param given any Options, or just the reason.
---@return Step
function actions.snapshot(shape, given)
  local options = handlers.check_options(type(given) == "string" and { reason = given } or given, ":snapshot()")
  shape.is_span = false
  return {
    phrase = "save a snapshot",
    is_action = true,
    options = options,
    connect = function(wiring, stage, downstream)
      return function(item, time)
        stage.count = stage.count + 1
        handlers.fire(wiring.rule, shape, item, wiring.rule.options.reason)
        return downstream(item, time)
      end
    end,
  }
end

---@param shape Shape
---@param handler any
---@param given any The rule's options, for the snapshots that the handler asks for.
---@return Step
function actions.each(shape, handler, given)
  if type(handler) ~= "function" then
    arguments.fail(":each() needs a function, as in :each(function(e) ... end), not %s", words.quoted(handler))
  end
  shape.is_span = false
  return {
    phrase = "run a handler",
    is_action = true,
    options = handlers.check_options(given, ":each()"),
    connect = function(wiring, stage, downstream)
      local running, place = handlers.running, { rule = wiring.rule, shape = shape }
      local is_last = downstream == actions.discard
      return function(item, time)
        stage.count = stage.count + 1
        running.place, running.item = place, item
        handler(item)
        if not is_last then return downstream(item, time) end
      end
    end,
  }
end

---@param record table
---@return string
local function describe_record(record)
  local parts = {}
  for _, spec in ipairs(record.provider) do parts[#parts + 1] = "the provider " .. spec end
  for _, name in ipairs(record.kernel) do parts[#parts + 1] = "the kernel events " .. name end
  if record.sample_rate then parts[#parts + 1] = record.sample_rate .. " CPU samples a second" end
  if #parts == 0 then
    arguments.fail(':record() needs something to record, as in :record("30s", { kernel = "sched" })')
  end
  return string.format("for %s also record %s", host.duration_text(record.duration), words.list(parts, "and"))
end

---@param shape Shape
---@param duration any
---@param given any
---@return Step
function actions.record(shape, duration, given)
  if shape.is_recording then arguments.fail("a rule has one :record(); give it lists, or begin a new rule") end
  shape.is_span, shape.is_recording = false, true
  local record = { duration = arguments.period(duration, "the duration of :record()") }
  given = arguments.options(given, ":record()", { "provider", "kernel", "sample_rate" })
  record.provider = arguments.texts(given.provider or {}, "provider")
  record.kernel = arguments.texts(given.kernel or {}, "kernel")
  record.sample_rate = given.sample_rate and arguments.count(given.sample_rate, "sample_rate", host.max_sample_rate)
  return {
    phrase = describe_record(record),
    is_action = true,
    record = record,
    connect = function(wiring, stage, downstream)
      local next_time = math.mininteger
      return function(item, time)
        stage.count = stage.count + 1
        if time >= next_time then
          next_time = time + math.min(RECORD_ASKED_EVERY, record.duration)
          host.record(wiring.rule.index)
        end
        return downstream(item, time)
      end
    end,
  }
end

return actions
