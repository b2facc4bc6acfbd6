-- The steps that make a chain a rule: snapshot and each. Both hand their items on, so one may follow the other.
local arguments = require("arguments")
local handlers = require("handlers")
local words = require("words")

local actions = {}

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

return actions
