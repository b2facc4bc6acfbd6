-- Open spans across a reload. A new step takes those of the old steps with its source and its wait, so that none fires
-- twice. Where the wait has changed, it takes all that were open for its source.
local host = require("host")
local items = require("items")

local handover = {}

---What one chain is waiting on.
---@class OpenSpans
---@field wait string Tells apart the steps that read one source.
---@field stores Keyed[] Each holds starts, by their span's key.
---@field source string?
---@field rule integer?
---@field first_start integer? Spans that began before this were never seen to start.
---@field resume Push? Takes a start.

---@type OpenSpans[]
local own = {}
---@type { source: string, wait: string, first_start: integer, spans: any[][] }[]
local inherited = {}

---@param open OpenSpans
---@param source string
---@param rule integer
---@param resume Push
function handover.register(open, source, rule, resume)
  open.source, open.rule, open.resume = source, rule, resume
  own[#own + 1] = open
end

function handover.send()
  for _, open in ipairs(own) do
    host.hand_over_step(open.source, open.wait, open.first_start or math.maxinteger)
    for _, store in ipairs(open.stores) do
      for key, started, start in store:each() do
        while type(start) == "table" do start = rawget(start, items.BASE) end
        host.hand_over_span(math.type(key) and string.pack("c1j", "i", key) or "s" .. key, started, start)
      end
    end
  end
end

---@param source string
---@param wait string
---@param first_start integer
function handover.inherit_step(source, wait, first_start)
  inherited[#inherited + 1] = { source = source, wait = wait, first_start = first_start, spans = {} }
end

---@param packed string
---@param started integer
---@param start Item
function handover.inherit_span(packed, started, start)
  local key = packed:sub(1, 1) == "i" and string.unpack("j", packed, 2) or packed:sub(2)
  table.insert(inherited[#inherited].spans, { start, started, key })
end

---@param open OpenSpans
local function resume(open)
  local has_twin, spans, is_taken = false, {}, {}
  for _, step in ipairs(inherited) do has_twin = has_twin or step.source == open.source and step.wait == open.wait end
  for _, step in ipairs(inherited) do
    if step.source == open.source and (step.wait == open.wait or not has_twin) then
      open.first_start = math.min(open.first_start or math.maxinteger, step.first_start)
      for _, span in ipairs(step.spans) do
        if not is_taken[span[3]] then spans[#spans + 1] = span end
        is_taken[span[3]] = true
      end
    end
  end
  table.sort(spans, function(a, b) return a[2] < b[2] end)
  for _, span in ipairs(spans) do open.resume(table.unpack(span)) end
end

---Resuming runs the script's matches, so the host makes that call as it does any other of the rule's.
---@param position integer From 1.
---@return function? resume Nil past the last step.
---@return integer? rule
function handover.resumption(position)
  local open = own[position]
  if open then return function() resume(open) end, open.rule end
  inherited = {}
  return nil, nil
end

return handover
