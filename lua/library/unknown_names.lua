-- Lua reads an unknown name as nil, and a table drops a nil. So { method = GET } would quietly match everything.
local arguments = require("arguments")
local host = require("host")

local unknown_names = {}

local MEANT = { ["true"] = "write true in small letters", ["false"] = "write false in small letters" }

---@type { globals: table, name: string, line: integer }?
local latest

local Watched = {}

---@param globals table
---@param name any
function Watched.__index(globals, name)
  latest = { globals = globals, name = tostring(name), line = host.line() }
end

---Runs a script's top level. Its handlers, which run later, are not watched.
---@param globals table
---@param chunk function
function unknown_names.watch(globals, chunk)
  setmetatable(globals, Watched)
  chunk()
  if getmetatable(globals) == Watched then setmetatable(globals, nil) end
end

---Fails if the arguments of the call that begins on this line read an unknown name.
---@param line integer
function unknown_names.refuse(line)
  local read = latest
  latest = nil
  if not read or read.line < line or rawget(read.globals, read.name) ~= nil then return end
  local remedy = MEANT[read.name:lower()] or string.format('if it is text, write "%s" in quotes', read.name)
  arguments.fail("%s has no value; %s", read.name, remedy)
end

return unknown_names
