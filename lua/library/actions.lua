-- The steps that make a chain a rule: snapshot and each. Both hand their items on, so one may follow the other.
local arguments = require("arguments")
local handlers = require("handlers")
local words = require("words")

local actions = {}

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
  local enter = handlers.enter
  shape.is_span = false
  return {
    phrase = "run a handler",
    is_action = true,
    options = handlers.check_options(given, ":each()"),
    connect = function(wiring, stage, downstream)
      local rule = wiring.rule
      return function(item, time)
        stage.count = stage.count + 1
        enter(rule, shape, item)
        handler(item)
        return downstream(item, time)
      end
    end,
  }
end

return actions
