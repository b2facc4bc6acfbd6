-- What a script's own functions can do while they run: snapshot, note and print.
local arguments = require("arguments")
local host = require("host")
local items = require("items")
local words = require("words")

local handlers = {}

local OPTION_NAMES = { "name", "reason", "before", "after", "cooldown", "max", "attach", "hook", "collect", "fleet" }
local LONGEST_NAME = 100
local MOST_EARLY_NOTES = 100
local MOST_DETAILS = 4

---Notes from while the script loads, which the agent records when event time begins. Nil afterwards.
---@type string[]?
handlers.early_notes = {}

---Set before any function of the script's is called, which may then ask for a snapshot of this item.
---@type { place: { rule: Rule, shape: Shape }?, item: Item }
handlers.running = {}

---@param name any
---@return string
function handlers.check_name(name)
  arguments.text(name, "a rule's name")
  if #name > LONGEST_NAME or name:find("%c") or not utf8.len(name) then
    arguments.fail("a rule's name is one line of at most %d bytes", LONGEST_NAME)
  end
  return name
end

---@param max any
---@return string
local function check_rate(max)
  if max == 0 then return "0" end
  if type(max) ~= "string" then arguments.fail('max must be a rate such as "3/day", not %s', words.quoted(max)) end
  local count, why = host.rate(max)
  if not count then arguments.fail("max: %s", why) end
  return max
end

---@param given any
---@param what string
---@return table options As the agent reads them.
function handlers.check_options(given, what)
  given = arguments.options(given, what, OPTION_NAMES)
  local options = {}
  for _, name in ipairs({ "before", "after", "cooldown" }) do
    local value = given[name]
    if name == "before" and type(value) == "string" and value:lower() == "all" then value = 0 end
    if value ~= nil then options[name] = arguments.duration(value, name) end
  end
  if given.name ~= nil then options.name = handlers.check_name(given.name) end
  if given.reason ~= nil then options.reason = arguments.text(given.reason, "reason") end
  if given.max ~= nil then options.max = check_rate(given.max) end
  if given.attach ~= nil then options.attach = arguments.texts(given.attach, "attach") end
  if given.hook ~= nil then options.hook = arguments.texts(given.hook, "hook") end
  if given.collect ~= nil then options.collect = table.concat(arguments.texts(given.collect, "collect"), ",") end
  if given.fleet ~= nil and type(given.fleet) ~= "boolean" then
    arguments.fail("fleet must be true or false, with no quotes, not %s", words.quoted(given.fleet))
  end
  options.fleet = given.fleet
  return options
end

---@param template string
---@param shape Shape
---@param item Item
---@return string
local function fill_in(template, shape, item)
  return (template:gsub("{([^{}]+)}", function(name)
    local value = item[name]
    if value == nil and name == "value" and shape.value then value = shape.value(item) end
    return value ~= nil and words.plain(value) or nil
  end))
end

---@param rule Rule
---@param shape Shape
---@param item Item
---@return string
local function default_reason(rule, shape, item)
  local details, is_told = {}, { pid = true, process = true, value = true, name = shape.value ~= nil }
  local value = shape.value and shape.value(item)
  if value and not (shape.is_overdue and shape.value_name == "ms") then
    details[1] = words.amount(value, shape.unit)
  end
  local source_fields = shape.sources[1] and shape.sources[1].info.fields or {}
  local span_key = (shape.is_span or shape.is_overdue) and { shape.paired_by } or {}
  for _, names in ipairs({ shape.key_fields or {}, span_key, source_fields }) do
    for _, name in ipairs(names) do
      if #details < MOST_DETAILS and not is_told[name] and item[name] ~= nil then
        details[#details + 1] = name .. " " .. words.quoted(item[name])
      end
      is_told[name] = true
    end
  end
  local pid = item.pid ~= 0 and item.pid
  if pid or item.process then
    details[#details + 1] = "in " .. (item.process or "process") .. (pid and " " .. pid or "")
  end
  return rule.summary .. (#details > 0 and " (" .. table.concat(details, ", ") .. ")" or "")
end

---@param rule Rule
---@param shape Shape
---@param item Item
---@param template string?
---@param options table? Over the rule's own.
function handlers.fire(rule, shape, item, template, options)
  if not shape.worst and not host.may_fire(rule.index) then return end
  local reason = template and fill_in(template, shape, item) or default_reason(rule, shape, item)
  local evidence, earliest = items.evidence(item)
  local topic = shape.topic and shape.topic(item)
  host.fire(rule.index, item.time, earliest, item[items.SCORE], reason, options, evidence, topic)
end

---@param reason any
---@param given any
function handlers.snapshot(reason, given)
  local place = handlers.running.place
  if not place then
    return arguments.fail("snapshot() works inside a handler; to end a rule, write :snapshot() with a colon")
  end
  if type(reason) == "table" and given == nil and not items.is_item(reason) then reason, given = nil, reason end
  local options = handlers.check_options(given, "snapshot()")
  local template = reason ~= nil and tostring(reason) or options.reason or place.rule.options.reason
  options.reason = nil
  handlers.fire(place.rule, place.shape, handlers.running.item, template, next(options) and options)
end

---@param ... any
function handlers.print(...)
  local parts = table.pack(...)
  for position = 1, parts.n do
    local part = parts[position]
    parts[position] = type(part) == "table" and words.plain(part) or tostring(part)
  end
  local text, early = table.concat(parts, " "), handlers.early_notes
  if not early then return host.note(text) end
  if #early < MOST_EARLY_NOTES then early[#early + 1] = text:gsub("\0", " "):sub(1, 1000) end
end

return handlers
