---@meta
-- The rule language of flightrec, for lua-language-server. Add this folder to the setting `workspace.library`.

---@alias flightrec.Duration string|0 With a unit: "200ms", "1.5s", "5m", "2h", "14d".
---@alias flightrec.Threshold number|string A number, a size such as "2GB", a share such as "80%", or a duration.
---@alias flightrec.Test string|number|boolean|table|fun(value: any): any
---@alias flightrec.Field string|fun(e: flightrec.Event): any

---Every entry must hold. A string is a glob that ignores case, a list is any of its items, a function is a test.
---`except` is a match, or a list of them, that must not hold.
---@alias flightrec.Match table<string, flightrec.Test>|fun(e: flightrec.Event): any

---@class flightrec.Event
---@field time integer Nanoseconds since 1970.
---@field provider string
---@field event string
---@field pid integer
---@field tid integer
---@field process string
---@field activity string?
---@field fields table<string, any> The payload alone.
---@field ms number A span's length.
---@field value number A metric's sample, or a percentile.
---@field [string] any A field of the payload.

---@class flightrec.SnapshotOptions
---@field name? string The rule's name, which its limits follow.
---@field reason? string `{Field}` is filled in.
---@field before? flightrec.Duration The history expected, or "all".
---@field after? flightrec.Duration How long to go on recording.
---@field cooldown? flightrec.Duration
---@field max? string|0 Such as "3/day", or "unlimited".
---@field attach? string|string[] Files to copy into the snapshot.
---@field hook? string|string[] Hooks from the settings, to run afterwards.
---@field collect? string|string[] What to take of the process: stacks, heap, dump:mini, dump:heap, dump:full or none.
---@field fleet? boolean False keeps a firing on this host.

---@class flightrec.RecordOptions
---@field provider? string|string[] As for --provider: NAME[:KEYWORDS[:LEVEL[:ARGS]]].
---@field kernel? string|string[] Groups or names, as in kernel.events.
---@field sample_rate? integer CPU samples a second.

---@class flightrec.ProviderOptions
---@field keywords? integer|string A mask; by default all.
---@field level? integer|string 1 (Critical) to 5 (Verbose), which is the default.
---@field arguments? string As "key=value;key=value".

---@class flightrec.SpanEnds
---@field start string|flightrec.Stream
---@field stop string|flightrec.Stream
---@field key? string The field that pairs them within a process; by default the activity id.

---@class flightrec.Stream
local Stream = {}

---Keeps what matches.
---@param match flightrec.Match
---@return flightrec.Stream
function Stream:where(match) end

---Later steps keep their state for each value of the field.
---@param field flightrec.Field
---@param ... flightrec.Field
---@return flightrec.Stream
function Stream:by(field, ...) end

---Chooses the number that later steps read.
---@param field flightrec.Field
---@return flightrec.Stream
function Stream:value(field) end

---Once a span, at its start plus the limit, unless it has stopped by then.
---@param limit flightrec.Duration
---@return flightrec.Stream
function Stream:slower(limit) end

---At the nth within a sliding window; then counts afresh.
---@param n integer
---@param window flightrec.Duration
---@return flightrec.Stream
function Stream:count(n, window) end

---At the last event plus the limit; once a silence.
---@param limit flightrec.Duration
---@param options? { from_start: boolean? }
---@return flightrec.Stream
function Stream:missing(limit, options) end

---At the first sample that ends an unbroken run above the threshold at least `hold` long; once an excursion.
---@param threshold flightrec.Threshold
---@param hold? flightrec.Duration
---@return flightrec.Stream
function Stream:above(threshold, hold) end

---At the first sample that ends an unbroken run below the threshold at least `hold` long; once an excursion.
---@param threshold flightrec.Threshold
---@param hold? flightrec.Duration
---@return flightrec.Stream
function Stream:below(threshold, hold) end

---Keeps what overlaps an interval of `other`, whichever qualifies first.
---@param other flightrec.Stream
---@return flightrec.Stream
function Stream:during(other) end

---One value a period, within 1%.
---@param p number From 0 to 100.
---@param period flightrec.Duration
---@param options? { min: integer? }
---@return flightrec.Stream
function Stream:percentile(p, period, options) end

---Above `factor` times the median over the baseline; once an excursion.
---@param factor number
---@param baseline flightrec.Duration
---@return flightrec.Stream
function Stream:rises(factor, baseline) end

---What enters the top n so far. Its snapshots skip cooldown and max, and only those n are kept.
---@param n integer
---@param options? { least: flightrec.Threshold? }
---@return flightrec.Stream
function Stream:worst(n, options) end

---Saves a snapshot.
---@param options? flightrec.SnapshotOptions|string
---@return flightrec.Stream
function Stream:snapshot(options) end

---Runs plain Lua for each event.
---@param handler fun(e: flightrec.Event)
---@param options? flightrec.SnapshotOptions For the snapshots that the handler asks for.
---@return flightrec.Stream
function Stream:each(handler, options) end

---Records more for a fixed time, and then goes back.
---@param duration flightrec.Duration
---@param options flightrec.RecordOptions
---@return flightrec.Stream
function Stream:record(duration, options) end

---A value from `--set [SCRIPT.]NAME=VALUE`, typed like the default.
---@generic T
---@param name string
---@param default T
---@return T
function param(name, default) end

---Events: "PROVIDER/EVENT", with globs in EVENT, or a built-in source.
---@param name string|"process.start"|"process.exit"|"process.crash"|"dotnet.exception"|"dotnet.log"|"mark"|"agent.loss"
---@param match? flightrec.Match
---@param options? flightrec.ProviderOptions How much of the provider to turn on.
---@return flightrec.Stream
function on(name, match, options) end

---@alias flightrec.SpanName "http.request"|"http.client"|"http.client.queue"|"db.query"|"disk.io"
---| "dotnet.gc.pause"
---| "dotnet.contention"
---| "dotnet.wait"

---Things that start and stop.
---@param name flightrec.SpanName|flightrec.SpanEnds
---@param match? flightrec.Match
---@return flightrec.Stream
function span(name, match) end

---@alias flightrec.ProcessMetric "process.cpu"|"process.memory"|"process.threads"|"process.handles"
---| "process.busiest_thread"
---| "process.throttled"
---@alias flightrec.HostMetric "host.cpu"|"host.memory"|"host.disk_free"
---| "host.cpu_pressure"
---| "host.memory_pressure"
---| "host.io_pressure"

---Samples; also "counter/PROVIDER/NAME" and "perf/PATH".
---@param name string|flightrec.ProcessMetric|flightrec.HostMetric
---@param options? { every: flightrec.Duration? }
---@return flightrec.Stream
function metric(name, options) end

---New lines of log files, in `line`.
---@param glob string
---@param match? flightrec.Match
---@return flightrec.Stream
function tail(glob, match) end

---A timer.
---@param period flightrec.Duration
---@return flightrec.Stream
function every(period) end

---In a handler: asks for a snapshot, and returns.
---@param reason? string `{Field}` is filled in.
---@param options? flightrec.SnapshotOptions
function snapshot(reason, options) end

---A table that forgets each key `ttl` after it was last set, and has a size cap.
---@param ttl flightrec.Duration
---@return table
function recent(ttl) end

---Writes a line into the recording and the agent's log.
---@param ... any
function note(...) end
