-- A line appears in a log file.
-- Rotation is followed, and the file need not exist yet.
local path = param("path", "app.log") -- The file, or a glob
local pattern = param("pattern", "*error*") -- A glob for the whole line; case is ignored

tail(path, { line = pattern }):snapshot({ reason = "{path}: {line}" })
