-- HTTP requests become slower than they have lately been.
local limit = param("limit", 3.0) -- How many times the usual latency
local percentile = param("percentile", 95.0) -- Which percentile is compared
local period = param("period", "30s") -- How often it is worked out
local baseline = param("baseline", "10m") -- How far back "usual" goes
local min = param("min", 20) -- A period with fewer requests is left out
local path = param("path", { "*" }) -- Which paths
local except = param("except", {}) -- Paths to leave out, such as /health,/poll*

span("http.request", { path = path, except = { { path = except }, { stream = true } } })
  :by("pid")
  :percentile(percentile, period, { min = min })
  :rises(limit, baseline)
  :snapshot({ reason = ("p%g of requests rose to {value} ms, over %g times the usual"):format(percentile, limit) })
