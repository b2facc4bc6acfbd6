-- recent(ttl): a table that forgets each key some time after it was last set.
local arguments = require("arguments")
local chains = require("chains")
local clocks = require("clocks")
local host = require("host")
local Keyed = require("keyed")

---@param ttl any
---@return table
return function(ttl)
  local lifetime = arguments.period(ttl, "the time of recent()")
  local entries = Keyed.new()

  local function present()
    local now = host.now()
    if now > math.mininteger + lifetime then entries:expire(now - lifetime) end
    return entries
  end

  local function listed()
    local keys = {}
    for key in present():each() do keys[#keys + 1] = key end
    return keys
  end

  if chains.is_open then -- What is set while the script loads counts from the beginning of event time.
    clocks.at_beginning(function(time)
      for _, key in ipairs(listed()) do entries:put(key, time, (entries:get(key))) end
    end)
  end

  return setmetatable({}, {
    __metatable = "recent",
    __index = function(_, key) return (present():get(key)) end,
    __len = function() return present().size end,
    __newindex = function(_, key, value)
      if key == nil or key ~= key then arguments.fail("the key is %s; does the event have that field?", key) end
      if value == nil then
        entries:remove(key)
      else
        present():put(key, host.now(), value)
      end
    end,
    __pairs = function()
      local keys, position = listed(), 0
      return function()
        repeat position = position + 1 until keys[position] == nil or entries:get(keys[position]) ~= nil
        return keys[position], (entries:get(keys[position]))
      end
    end,
  })
end
