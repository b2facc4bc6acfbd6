---@meta host
-- The functions of host.c, on which the library is built. Times are nanoseconds; rules and subscriptions count from 0.

---@class SourceInfo
---@field is_active boolean False where this platform cannot record it.
---@field is_derived boolean
---@field is_per_process boolean
---@field unit string?
---@field noun string?
---@field fields string[]?
---@field stop_fields string[]?
---@field causes string[]?

---@class Host
---@field memory integer triggers.memory
---@field max_rules integer
---@field max_conditions integer
---@field max_tests integer
---@field max_sample_rate integer
---@field chunk string The name to compile the script under.
local host = {}

---@param text string
---@return integer? nanoseconds
---@return string? why
function host.duration(text) end

---@param text string
---@return integer? bytes
---@return string? why
function host.size(text) end

---@param text string
---@return integer? count
---@return string? why
function host.rate(text) end

---@param duration integer
---@return string
function host.duration_text(duration) end

---@param bytes integer
---@return string
function host.size_text(bytes) end

---The name that `wanted` is most likely a slip for.
---@param wanted string
---@param names string[]
---@return string?
function host.suggest(wanted, names) end

---One test of a match.
---@param test string|number|boolean
---@param value any
---@return boolean
function host.test(test, value) end

---A warning, where a provider's spec turns on a known flood.
---@param spec string
---@return string?
function host.flood(spec) end

---The script's line that is running, or 0.
---@return integer
function host.line() end

---@param kind string
---@param name string
---@param every integer?
---@return SourceInfo?
---@return string? why
function host.describe(kind, name, every) end

---@param kind string
---@param name string
---@param every integer?
---@return integer subscription
function host.subscribe(kind, name, every) end

---The listener gets an event and its time. For a span it also gets its key; at its stop, or when its start is revised,
---when it began; and whether it is such a revision.
---@param subscription integer
---@param rule integer
---@param is_counted boolean Whether the rule has "seen" what it gets.
---@param listener function
---@param needs_stops boolean? Without a span's stop the rule would fire, so none is ever left out.
function host.listen(subscription, rule, is_counted, listener, needs_stops) end

---Lets the host keep from a listener the spans that it could not want; see span_filter.h.
---@param subscription integer
---@param matches Condition[][]
---@param limit integer
---@param skips_streams boolean?
---@return integer? reader
function host.filter_spans(subscription, matches, limit, skips_streams) end

---What that reader was spared since it last asked.
---@param subscription integer
---@param reader integer
---@return integer spans
---@return integer matched
function host.take_tally(subscription, reader) end

---For the next worker of this script: a step, whose open spans follow.
---@param source string
---@param wait string
---@param first_start integer
function host.hand_over_step(source, wait, first_start) end

---@param key string
---@param started integer
---@param start any
function host.hand_over_span(key, started, start) end

---The latest event time that has been run; math.mininteger before any.
---@return integer
function host.now() end

---There may be a deadline as early as this.
---@param time integer
function host.wake(time) end

---@param rule integer
function host.count_seen(rule) end

---@param rule integer? By default the one that is running.
---@param count integer
function host.count_evicted(rule, count) end

---False, and counted as suppressed, when the rule fires faster than the agent should have to hear of.
---@param rule integer
---@return boolean
function host.may_fire(rule) end

---@param rule integer
---@param time integer
---@param earliest integer
---@param score number?
---@param reason string
---@param options table?
---@param evidence any[]
---@param topic string? What the limits tell the rule's firings apart by.
function host.fire(rule, time, earliest, score, reason, options, evidence, topic) end

---Asks for what the rule's :record() names.
---@param rule integer
function host.record(rule) end

---@param text string
function host.note(text) end

return host
