std = "lua54"
max_line_length = 120
exclude_files = { "build*" }

files["triggers"] = {
  read_globals = { "every", "metric", "note", "on", "param", "recent", "snapshot", "span", "tail" },
}
-- These only declare.
files["lua/definitions"] = { allow_defined_top = true, unused = false, ignore = { "131", "241" } }
files["lua/library/meta"] = { unused = false, ignore = { "241" } }
