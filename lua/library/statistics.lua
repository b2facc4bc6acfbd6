-- Summaries of many numbers in bounded memory, and the operator percentile.
local arguments = require("arguments")
local chains = require("chains")
local clocks = require("clocks")
local filters = require("filters")
local host = require("host")
local items = require("items")
local Keyed = require("keyed")
local words = require("words")

local statistics = {}

---@param shape Shape
---@param operator string
---@return fun(item: Item): number?
function statistics.require_value(shape, operator)
  if not shape.value then arguments.fail(':%s() needs a number: put :value("FIELD") before it', operator) end
  if shape.is_overdue and shape.value_name == "ms" then
    local remedy = operator == "worst" and 'give its limit as least, as in :worst(5, { least = "2s" })' or nil
    arguments.fail(
      "after :slower() every span's ms is the limit, so :%s() has nothing to compare; leave :slower() out, and %s",
      operator,
      remedy or "it reads each span's real length"
    )
  end
  return shape.value
end

---@param sorted number[]
---@param value number
---@return integer position Of the first that is not below `value`.
local function position_of(sorted, value)
  local low, high = 1, #sorted + 1
  while low < high do
    local middle = (low + high) // 2
    if sorted[middle] < value then low = middle + 1 else high = middle end
  end
  return low
end

---@param sorted number[]
---@param value number
function statistics.insert_sorted(sorted, value)
  table.insert(sorted, position_of(sorted, value), value)
end

---The samples of a sliding window. Past a number of them it takes more only at even intervals.
---@class Baseline
---@field length integer
---@field times integer[]
---@field values number[]
---@field sorted number[]
local Baseline = {}
Baseline.__index = Baseline
local EXACT_SAMPLES = 1024

---@param length integer
---@return Baseline
function statistics.baseline(length)
  return setmetatable({ length = length, times = {}, values = {}, sorted = {} }, Baseline)
end

---@param time integer
---@return number? median Nil when the window is empty.
function Baseline:median_before(time)
  local times, sorted = self.times, self.sorted
  while times[1] and time - times[1] > self.length do
    table.remove(times, 1)
    table.remove(sorted, position_of(sorted, table.remove(self.values, 1)))
  end
  return sorted[1] and sorted[(#sorted + 1) // 2] / 2 + sorted[#sorted // 2 + 1] / 2
end

---@param time integer
---@param value number
function Baseline:add(time, value)
  local count = #self.times
  if count >= EXACT_SAMPLES and time - self.times[count] <= self.length // EXACT_SAMPLES then return end
  self.times[count + 1], self.values[count + 1] = time, value
  statistics.insert_sorted(self.sorted, value)
end

-- A histogram's buckets are just under 1% wide. Each keeps a value that really occurred, so round numbers stay round.
local BUCKETS_PER_LOG = 1 / math.log(1.0099)
local BUCKET_OF_ONE = 100000 -- Past the logarithm of any float, so that the sign of a bucket is its values'.

---@param value number
---@return integer
local function bucket_of(value)
  if value == 0 then return 0 end
  local magnitude = math.min(math.abs(value + 0.0), 1e308)
  local bucket = BUCKET_OF_ONE + math.floor(math.log(magnitude) * BUCKETS_PER_LOG)
  return value > 0 and bucket or -bucket
end

---@class Histogram
---@field total integer
---@field counts table<integer, integer>
---@field values table<integer, number>
---@field highest number
---@field highest_item Item

---@param histogram Histogram
---@param value number
---@param item Item
local function record(histogram, value, item)
  local bucket = bucket_of(value)
  histogram.total = histogram.total + 1
  histogram.counts[bucket] = (histogram.counts[bucket] or 0) + 1
  histogram.values[bucket] = math.max(histogram.values[bucket] or value, value)
  if value > histogram.highest then histogram.highest, histogram.highest_item = value, item end
end

---By nearest rank.
---@param histogram Histogram
---@param percent number
---@return number
local function percentile_of(histogram, percent)
  local rank = math.ceil(percent * histogram.total / 100 - 1e-9)
  for _, bucket in ipairs(words.sorted_keys(histogram.counts)) do
    rank = rank - histogram.counts[bucket]
    if rank <= 0 then return histogram.values[bucket] end
  end
  return histogram.highest
end

---@class Percentile
---@field percent number
---@field period integer
---@field fewest integer
---@field key_of function
---@field value_of function
---@field value_name string

---@param settings Percentile
---@param wiring Wiring
---@param stage Stage
---@param downstream Push
---@return Push
local function connect_percentile(settings, wiring, stage, downstream)
  local period, histograms = settings.period, Keyed.new(wiring.rule.index) -- Ordered by the end of their period.
  local origin, closed_until, most_in_vain = 0, math.mininteger, nil
  clocks.at_beginning(function(time) origin = time end)

  local function close_oldest()
    local histogram, time = histograms:remove((histograms:oldest()))
    closed_until = time
    if histogram.total < settings.fewest then
      most_in_vain = math.max(most_in_vain or 0, histogram.total)
      return
    end
    local value = percentile_of(histogram, settings.percent)
    local own = { [items.BASE] = histogram.highest_item, [items.FROM] = time - period, [items.TO] = time, time = time }
    own.value, own.count, own[settings.value_name] = value, histogram.total, value
    stage.count = stage.count + 1
    downstream(items.view(own), time)
  end
  local function due() return (select(2, histograms:oldest())) end
  local needs_proof = period >= clocks.SHORTEST_PROVEN_PERIOD
  clocks.add({ rule = wiring.rule.index, needs_proof = needs_proof, due = due, run = close_oldest })
  function stage.nearest() return most_in_vain and "a period had only " .. most_in_vain .. " values" end

  return function(item, time)
    local value = settings.value_of(item)
    if not value then return end
    local key = settings.key_of(item)
    local histogram, ends = histograms:get(key)
    while histogram and ends <= time do -- A value at the very end of a period belongs to the next.
      close_oldest()
      histogram, ends = histograms:get(key)
    end
    if not histogram then
      time = math.max(time, closed_until)
      ends = clocks.after(time - (time - origin) % period, period)
      histogram = { total = 0, counts = {}, values = {}, highest = value, highest_item = item }
      histograms:put(key, ends, histogram)
      host.wake(ends)
    end
    record(histogram, value, item)
  end
end

---@param shape Shape
---@param percent any
---@param duration any
---@param given any
---@return Step
function statistics.percentile(shape, percent, duration, given)
  local value_of = statistics.require_value(shape, "percentile")
  percent = arguments.number(percent, "the percentile", 0, 100)
  local period = arguments.period(duration, "the period of :percentile()")
  local fewest = arguments.options(given, ":percentile()", { "min" }).min
  ---@type Percentile
  local settings = {
    percent = percent,
    period = period,
    fewest = (fewest == nil or fewest == 0) and 1 or arguments.count(fewest, "min", math.maxinteger),
    key_of = chains.settle(shape, period),
    value_of = value_of,
    value_name = shape.value_name or "value",
  }
  local unit = shape.unit
  filters.read_value(shape, "value")
  shape.unit, shape.is_per_process = unit, false

  local phrase = string.format("as percentile %.10g of each %s", percent, host.duration_text(period))
  return {
    phrase = phrase .. (settings.fewest > 1 and " that has at least " .. settings.fewest or ""),
    doubt = 0 < percent and percent < 1
      and string.format("a percentile is from 0 to 100; did you mean %.10g?", 100 * percent)
      or nil,
    connect = function(...) return connect_percentile(settings, ...) end,
  }
end

return statistics
