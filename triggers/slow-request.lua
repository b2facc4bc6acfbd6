-- An HTTP request takes too long, or never ends.
-- It fires at the deadline, while the request is still stuck.
local limit = param("limit", "2s") -- The longest that a request may take
local path = param("path", "*") -- Which paths; leave out streams and long polls

span("http.request", { path = path })
  :slower(limit)
  :snapshot({ reason = "{method} {path} took longer than " .. limit })
