-- HTTP requests fail in a burst.
local limit = param("limit", 5) -- How many failures
local window = param("window", "1m") -- Within how long
local status = param("status", { "5*" }) -- Which statuses count
local path = param("path", { "*" }) -- Which paths
local except = param("except", {}) -- Paths to leave out, such as /health,/poll*

span("http.request", { path = path, status = status, except = { path = except } })
  :count(limit, window)
  :snapshot({ reason = limit .. " failed requests within " .. window .. ", the last {status} for {method} {path}" })
