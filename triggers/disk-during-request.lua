-- The disk is slow while an HTTP request is slow.
local disk = param("disk", "100ms") -- A slow disk request
local request = param("request", "1s") -- A slow HTTP request
local path = param("path", { "*" }) -- Which paths
local except = param("except", {}) -- Paths to leave out, such as /health,/poll*

span("disk.io")
  :slower(disk)
  :during(span("http.request", { path = path, except = { path = except } }):slower(request))
  :snapshot({ reason = "a {op} on disk {device} took longer than " .. disk .. " during a slow request" })
