-- Keyed state: a map whose entries are also ordered by a time, and which gives up its oldest when it is full.
-- An operator's delay is the same for every key, so its oldest entry is also its next deadline.
local host = require("host")

-- An entry is an array, which takes half the memory of a table with names.
local KEY <const> = 1
local TIME <const> = 2
local VALUE <const> = 3
local OWNER <const> = 4
local OLDER <const> = 5
local NEWER <const> = 6

-- One key for each 512 bytes of the script's memory, but well short of a power of two: a Lua table that is nearly
-- full rebuilds itself for each key that replaces another.
local CAPACITY = math.floor(0.85 * 2 ^ math.floor(math.log(host.memory / 512, 2) + 1e-9))

---@class Keyed
---@field size integer
---@field package entries table<any, any[]>
---@field package ends any[] Stands before the oldest entry and after the newest.
---@field package finger any[] Where the last late entry went; the next is usually close by.
---@field package owned table<integer, integer> How many entries each process has.
---@field package rule integer?
local Keyed = {}
Keyed.__index = Keyed

---@type table<Keyed, boolean>
local all = setmetatable({}, { __mode = "k" })

---@param rule integer? Whose evictions these are; by default the running rule's.
---@return Keyed
function Keyed.new(rule)
  ---@type any[]
  local ends = { false, math.mininteger, false, false, false, false }
  ends[OLDER], ends[NEWER] = ends, ends
  local keyed = { size = 0, entries = {}, ends = ends, finger = ends, owned = {}, rule = rule }
  all[keyed] = true
  return setmetatable(keyed, Keyed)
end

---@param key any
---@return any value
---@return integer time
function Keyed:get(key)
  local entry = self.entries[key]
  if entry then return entry[VALUE], entry[TIME] end
  return nil, math.mininteger
end

---@return any key Nil when it is empty.
---@return integer time
---@return any value
function Keyed:oldest()
  local entry = self.ends[NEWER]
  if self.size == 0 then return nil, math.maxinteger, nil end
  return entry[KEY], entry[TIME], entry[VALUE]
end

---@return integer? pid
function Keyed:oldest_owner()
  return self.ends[NEWER][OWNER] or nil
end

---@param self Keyed
---@param entry any[]
local function unlink(self, entry)
  local older, newer, owner = entry[OLDER], entry[NEWER], entry[OWNER]
  older[NEWER], newer[OLDER] = newer, older
  if self.finger == entry then self.finger = older end
  if owner then
    local owned = self.owned
    local count = owned[owner]
    owned[owner] = count > 1 and count - 1 or nil
  end
end

---@param self Keyed
---@param entry any[]
local function link(self, entry)
  local ends, time, owner = self.ends, entry[TIME], entry[OWNER]
  local older = ends[OLDER]
  if older[TIME] > time then
    older = self.finger
    while older[TIME] > time do older = older[OLDER] end
    while older[NEWER][TIME] <= time do older = older[NEWER] end
    self.finger = entry
  end
  local newer = older[NEWER]
  entry[OLDER], entry[NEWER], older[NEWER], newer[OLDER] = older, newer, entry, entry
  if owner then self.owned[owner] = (self.owned[owner] or 0) + 1 end
end

---@param key any
---@param latest integer? An entry that is later than this stays, and only its time is returned.
---@return any value
---@return integer time
function Keyed:remove(key, latest)
  local entries = self.entries
  local entry = entries[key]
  if not entry then return nil, math.mininteger end
  if latest and entry[TIME] > latest then return nil, entry[TIME] end
  unlink(self, entry)
  entries[key] = nil
  self.size = self.size - 1
  return entry[VALUE], entry[TIME]
end

---@private
---@param count integer
function Keyed:evict(count)
  for _ = 1, count do self:remove(self.ends[NEWER][KEY]) end
  host.count_evicted(self.rule, count)
end

---@param key any
---@param time integer
---@param value any
---@param owner integer? The process whose exit retires it.
function Keyed:put(key, time, value, owner)
  local entry = self.entries[key]
  if entry then
    unlink(self, entry)
    entry[TIME], entry[VALUE], entry[OWNER] = time, value, owner or false
  else
    if self.size >= CAPACITY then self:evict(1) end
    entry = { key, time, value, owner or false, false, false }
    self.entries[key] = entry
    self.size = self.size + 1
  end
  link(self, entry)
end

---Forgets what is older than `time`. That is no eviction: it could no longer matter.
---@param time integer
function Keyed:expire(time)
  local ends = self.ends
  while self.size > 0 and ends[NEWER][TIME] < time do self:remove(ends[NEWER][KEY]) end
end

---@private
---@param direction integer
---@return fun(): any[]?
function Keyed:entries_towards(direction)
  local entry, ends = self.ends[direction], self.ends
  return function()
    while entry ~= ends and self.entries[entry[KEY]] ~= entry do entry = entry[direction] end
    local found = entry
    if found == ends then return nil end
    entry = found[direction]
    return found
  end
end

---Visits key, time and value. Entries may be removed meanwhile.
---@param is_newest_first boolean?
---@return fun(): any, integer, any
function Keyed:each(is_newest_first)
  local following = self:entries_towards(is_newest_first and OLDER or NEWER)
  return function()
    local entry = following()
    if not entry then return nil, 0, nil end
    return entry[KEY], entry[TIME], entry[VALUE]
  end
end

---Removes the entries of one process.
---@param owner integer
---@param visit fun(value: any)?
function Keyed:retire(owner, visit)
  local entry = self.ends[OLDER]
  while self.owned[owner] do
    if entry[OWNER] == owner then
      self:remove(entry[KEY])
      if visit then visit(entry[VALUE]) end
    end
    entry = entry[OLDER]
  end
end

---For when memory runs short before any one map is full: the larger ones give up their oldest eighth.
---@return boolean has_evicted
function Keyed.evict_everywhere()
  local largest = 0
  for keyed in pairs(all) do largest = math.max(largest, keyed.size) end
  for keyed in pairs(all) do
    if keyed.size > largest // 4 then keyed:evict((keyed.size + 7) // 8) end
  end
  return largest > 0
end

return Keyed
