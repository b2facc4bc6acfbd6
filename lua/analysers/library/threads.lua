-- What the stacks that were taken at the firing say of a thread.
local model = require("analysers.library.model")
local records = require("analysers.library.records")

local threads = {}

local RUNNING_MANAGED_CODE = 2
local LOCKING = {
  "Threading.Monitor.Enter",
  "Monitor.ReliableEnter",
  "Monitor.TryEnter",
  "Threading.Lock.",
  "pthread_mutex_lock",
  "pthread_rwlock_",
  "ReaderWriterLockSlim.",
}
local FILE_CALLS = { "open", "read", "write", "sync", "flock", "fcntl", "stat", "getdents", "rename", "unlink" }

---@param sighting Record
---@return boolean
local function is_on_file(sighting)
  local call, file = tostring(sighting.fields.syscall), tostring(sighting.fields.file or "")
  if sighting.fields.state == "disk" and not sighting.fields.syscall then return false end
  for _, part in ipairs(FILE_CALLS) do
    if call:find(part, 1, true) then return file:find("^/") ~= nil or file == "" or file:find("^pipe") ~= nil end
  end
  return not sighting.fields.state and records.frame(sighting, "System.IO.RandomAccess", "SafeFileHandle.Open") ~= nil
end

---@param sighting Record
---@return string state One of an account's.
function threads.state(sighting)
  local fields = sighting.fields
  if fields.state == "running" or not fields.state and fields.Type == RUNNING_MANAGED_CODE then return "runnable" end
  if sighting.is_managed_running and fields.syscall == "futex" then return "runnable" end -- Stopped to be looked at.
  if fields.owner or records.frame(sighting, table.unpack(LOCKING)) then return "lock" end
  if tostring(fields.file):find("^tcp") then return "call" end
  return is_on_file(sighting) and "file" or "wait"
end

---@param sighting Record
---@return boolean
function threads.is_pool_worker(sighting) return records.frame(sighting, "WorkerThread.WorkerThreadStart") ~= nil end

---A worker of the thread pool that waits for work.
---@param sighting Record
---@return boolean
function threads.is_idle(sighting)
  return threads.is_pool_worker(sighting)
    and not sighting.method
    and not records.frame(sighting, "WorkQueue.Dispatch")
end

---The kernel's view and the runtime's are taken a moment apart. Each of the first gets the nearest of the second.
---@param native Record[]
---@param managed Record[]
---@return Record[]
local function join(native, managed)
  if not native[1] then return managed end
  local joined = {}
  for index, seen in ipairs(native) do
    local other = records.best(
      managed,
      function(each)
        return each.request == seen.request
          and math.abs(each.from - seen.from) < 1
          and -math.abs(each.from - seen.from)
      end
    )
    joined[index] = other
        and setmetatable({
          stack = other.stack,
          method = other.method or false,
          is_managed_running = other.fields.Type == RUNNING_MANAGED_CODE,
        }, { __index = seen })
      or seen
  end
  return joined
end

local by_process = {}

---Each time that a thread of the period's process was seen within it.
---@param period {from: number, to: number, pid: integer?, tid: integer?}
---@return Record[]
function threads.sightings(period)
  local key = period.pid or "all"
  if not by_process[key] then
    local always, all, managed = { from = -math.huge, to = math.huge, pid = period.pid }, {}, {}
    for _, group in ipairs(records.group(model.during("thread.managed", always), "tid")) do
      managed[group.key] = group
    end
    for _, native in ipairs(records.group(model.during("thread", always), "tid")) do
      table.move(join(native, managed[native.key] or {}), 1, #native, #all + 1, all)
      managed[native.key] = nil
    end
    for _, seen in ipairs(model.during("thread.managed", always)) do
      all[#all + 1] = managed[seen.tid] and seen
    end
    by_process[key] = all
  end
  return records.where(
    by_process[key],
    function(seen)
      return seen.from >= period.from and seen.from <= period.to and (not period.tid or seen.tid == period.tid)
    end
  )
end

return threads
