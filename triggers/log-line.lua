-- A line appears in a log file.
-- Rotation is followed, and the file need not exist yet.
local path = param("path", "") -- The file, or a glob; with none, lines given to `flightrec mark`
local pattern = param("pattern", "*error*") -- A glob for the whole line; case is ignored

if path == "" then
  print("no file is read, only marks; name one with --set path=FILE")
  on("mark", { text = pattern }):snapshot({ reason = "{text}" })
else
  tail(path, { line = pattern }):snapshot({ reason = "{path}: {line}" })
end
