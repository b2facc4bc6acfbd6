-- Sums and searches over lists of records, and over their stacks.
local records = {}

---@class Frame
---@field name string
---@field own boolean It is the application's code.
---@field kind "managed"|"native"|"kernel"|"unknown"

---@class Record
---@field kind string
---@field name string
---@field from number Seconds from the firing.
---@field to number
---@field open boolean? It had not ended.
---@field pid integer?
---@field tid integer?
---@field request Record?
---@field is_tied boolean? Of a request: it is known when each thread worked for it.
---@field is_managed_running boolean? Of a thread: the runtime saw it in managed code.
---@field host Host?
---@field match Match? Of a call: what it was on another host.
---@field stack Frame[] Innermost first.
---@field method string? The application's innermost method.
---@field weight number Seconds of CPU for a sample, bytes for an allocation, else 1.
---@field fields table<string, any>

---@class Host
---@field name string
---@field container string
---@field pod string
---@field offset number? Seconds that its clock is ahead of the first host's, which its records' times allow for.
---@field error number?

---@class Match
---@field request Record
---@field by "trace"|"time"
---@field confidence "high"|"medium"|"low"

---@class Group
---@field key any
---@field weight number
---@field share number Of all the groups' weight.
---@field [integer] Record

---@generic T
---@param list T[]
---@param test fun(item: T): any
---@return T[]
function records.where(list, test)
  local kept = {}
  for _, item in ipairs(list) do
    if test(item) then kept[#kept + 1] = item end
  end
  return kept
end

---The item with the highest score. One whose score is nil or false is left out.
---@generic T
---@param list T[]
---@param score fun(item: T): number|false|nil
---@return T?
function records.best(list, score)
  local best, highest
  for _, item in ipairs(list) do
    local each = score(item)
    if each and (not highest or each > highest) then
      best, highest = item, each
    end
  end
  return best
end

---@param record {from: number, to: number}
---@return number
function records.length(record) return record.to - record.from end

---@param record {from: number, to: number}
---@param period {from: number, to: number}
---@return number
function records.overlap(record, period)
  return math.max(0, math.min(record.to, period.to) - math.max(record.from, period.from))
end

---@param list Record[]
---@return number
function records.weight(list)
  local sum = 0
  for _, record in ipairs(list) do
    sum = sum + record.weight
  end
  return sum
end

---Heaviest first. Records without a key are in no group, but count towards the shares.
---@param list Record[]
---@param key string|fun(record: Record): any A member's name, or a function.
---@param weigh? fun(record: Record): number
---@return Group[]
function records.group(list, key, weigh)
  local groups, by_key, total = {}, {}, 0
  for _, record in ipairs(list) do
    local value, weight = record[key], weigh and weigh(record) or record.weight
    if type(key) == "function" then value = key(record) end
    total = total + weight
    if value ~= nil then
      local group = by_key[value] or { key = value, weight = 0, order = #groups + 1 }
      by_key[value], groups[group.order], group[#group + 1] = group, group, record
      group.weight = group.weight + weight
    end
  end
  for _, group in ipairs(groups) do
    group.share = total > 0 and group.weight / total or 0
  end
  table.sort(groups, function(a, b) return a.weight > b.weight or a.weight == b.weight and a.order < b.order end)
  return groups
end

---The commonest value of a member, by weight.
---@param list Record[]
---@param key string|fun(record: Record): any
---@return any
function records.commonest(list, key) return (records.group(list, key)[1] or {}).key end

---The innermost frame whose name holds one of the texts.
---@param record {stack: Frame[]}
---@param ... string
---@return string?
function records.frame(record, ...)
  for _, frame in ipairs(record.stack) do
    for _, text in ipairs({ ... }) do
      if frame.name:find(text, 1, true) then return frame.name end
    end
  end
end

---The same, among what the application's innermost method had called.
---@param record Record
---@param ... string
---@return string?
function records.called(record, ...)
  local inner = {}
  for _, frame in ipairs(record.stack) do
    if frame.own then break end
    inner[#inner + 1] = frame
  end
  return records.frame({ stack = inner }, ...)
end

---What the application's innermost method had called, or else the innermost code: its name, or its file's.
---@param record Record
---@return string?
function records.callee(record)
  local callee
  for _, frame in ipairs(record.stack) do
    if frame.own then return callee end
    if frame.kind == "native" and not record.method then return (frame.name:gsub("%+0x%x+$", "")) end
    if frame.kind == "managed" or frame.kind == "native" and not frame.name:find("+0x", 1, true) then
      if not record.method then return frame.name end
      callee = frame.name
    end
  end
end

---"Inner < Outer": the application's own frames, or where it has none the innermost.
---@param record Record
---@return string?
function records.path(record)
  local names = {}
  for _, frame in ipairs(record.stack) do
    local is_shown = frame.own or not record.method and frame.kind ~= "unknown" and frame.kind ~= "kernel"
    if is_shown and names[#names] ~= frame.name and #names < 4 then names[#names + 1] = frame.name end
  end
  return names[1] and table.concat(names, " < ")
end

return records
