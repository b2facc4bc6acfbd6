-- An HTTP request takes too long, or never ends.
-- It fires at the deadline, while the request is still stuck. WebSockets and event streams are left out.
local limit = param("limit", "2s") -- The longest that a request may take
local path = param("path", { "*" }) -- Which paths
local except = param("except", {}) -- Paths to leave out, such as /health,/poll*

span("http.request", { path = path, except = { path = except } })
  :slower(limit)
  :snapshot({ reason = "{method} {path} took longer than " .. limit })
