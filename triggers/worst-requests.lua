-- The slowest HTTP requests so far, when you do not know what "too slow" is.
-- A slower request takes the place of the fastest one that is kept.
local keep = param("keep", 5) -- How many snapshots are kept
local limit = param("limit", "100ms") -- Faster requests are never among them
local path = param("path", { "*" }) -- Which paths
local except = param("except", {}) -- Paths to leave out, such as /health,/poll*

span("http.request", { path = path, except = { { path = except }, { stream = true } } })
  :worst(keep, { least = limit })
  :snapshot({ reason = "{method} {path} took {ms} ms" })
