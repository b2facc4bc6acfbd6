-- A line appears in a log file.
-- Rotation is followed, and the file need not exist yet.
local path = param("path", "") -- The file, or a glob; with none, lines given to `flightrec mark`
local pattern = param("pattern", "*error*") -- A glob for the whole line; case is ignored
local except = param("except", {}) -- Globs for lines or files to leave out

if path == "" then
  print("no file is read, only marks; name one with --set path=FILE")
  on("mark", { text = pattern, except = { text = except } }):snapshot({ reason = "{text}" })
else
  tail(path, { line = pattern, except = { { line = except }, { path = except } } })
    :snapshot({ reason = "{path}: {line}" })
end
