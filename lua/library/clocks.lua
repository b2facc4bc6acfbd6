-- The script's deadlines. Each timed step has one clock, which knows its own next deadline.
local host = require("host")

local clocks = {}

---@class Clock
---@field rule integer
---@field needs_proof boolean Whether the streams must be proven complete up to a deadline before it passes.
---@field due fun(): integer The next deadline. A step calls host.wake whenever this may have become earlier.
---@field owner (fun(): integer?)? The one process whose events could avert that deadline; only it must be proven.
---@field run fun(time: integer) Moves `due` on before anything that can fail.

clocks.NEVER = math.maxinteger

-- Proof costs each silent .NET process a request, which is too much to ask several times in ten seconds for ever.
clocks.SHORTEST_PROVEN_PERIOD = 10 * 1000000000

---@type Clock[]
local all = {}
---@type fun(time: integer)[]
local beginners = {}
local found, found_time

---@param time integer
---@param duration integer
---@return integer
function clocks.after(time, duration)
  return time > clocks.NEVER - duration and clocks.NEVER or time + duration
end

---@param clock Clock
function clocks.add(clock)
  all[#all + 1] = clock
end

---@param beginner fun(time: integer)
function clocks.at_beginning(beginner)
  beginners[#beginners + 1] = beginner
end

---@param time integer
function clocks.begin(time)
  for _, beginner in ipairs(beginners) do beginner(time) end
  beginners = {}
  host.wake((clocks.next_deadline()))
end

---@return integer time
---@return boolean needs_proof
---@return integer rule
---@return integer? pid
function clocks.next_deadline()
  found, found_time = nil, clocks.NEVER
  for _, clock in ipairs(all) do
    local time = clock.due()
    if time < found_time then found, found_time = clock, time end
  end
  if not found then return found_time, false, 0 end
  return found_time, found.needs_proof, found.rule, found.owner and found.owner()
end

---Runs the deadline that next_deadline has just found.
function clocks.run_deadline()
  found.run(found_time)
end

return clocks
