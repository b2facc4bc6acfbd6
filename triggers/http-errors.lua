-- HTTP requests fail in a burst.
local limit = param("limit", 5) -- How many failures
local window = param("window", "1m") -- Within how long
local status = param("status", "5*") -- Which statuses count
local path = param("path", "*") -- Which paths

span("http.request", { path = path, status = status })
  :count(limit, window)
  :snapshot({ reason = limit .. " failed requests within " .. window .. ", the last {status} for {method} {path}" })
