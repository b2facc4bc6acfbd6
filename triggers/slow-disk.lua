-- A disk takes too long over one request.
local limit = param("limit", "500ms") -- The longest that a request may take

span("disk.io")
  :slower(limit)
  :snapshot({ reason = "a {op} on disk {device} by {process} took longer than " .. limit })
