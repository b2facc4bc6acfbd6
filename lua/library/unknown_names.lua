-- Lua reads an unknown name as nil, and a table drops a nil. So { method = GET } would quietly match everything.
local arguments = require("arguments")
local host = require("host")

local unknown_names = {}

local MEANT = { ["true"] = "write true in small letters", ["false"] = "write false in small letters" }

---@type { globals: table, name: string, line: integer }?
local latest

---Whether a name is a whole value in a table. One that is tested, as in `LIMIT or 5`, may be nil on purpose.
---@param line string
---@param name string
---@return boolean
local function stands_alone(line, name)
  local entries = (", " .. line:gsub("%-%-.*", "") .. " ,"):gsub("[=~<>]=", "?")
  return entries:find("[={,]%s*" .. name .. "%s*[,}]") ~= nil
end

---Runs a script's top level. Its handlers, which run later, are not watched.
---@param globals table
---@param chunk function
---@param text string
function unknown_names.watch(globals, chunk, text)
  local watched, lines = {}, nil
  function watched.__index(_, name)
    if type(name) ~= "string" or not name:find("^[%w_]+$") then return end
    if not lines then
      lines = {}
      for line in text:gmatch("[^\n]*") do lines[#lines + 1] = line end
    end
    local line = host.line()
    if stands_alone(lines[line] or "", name) then latest = { globals = globals, name = name, line = line } end
  end
  setmetatable(globals, watched)
  chunk()
  if getmetatable(globals) == watched then setmetatable(globals, nil) end
end

---Fails if the arguments of the call that begins on this line hold an unknown name.
---@param line integer
function unknown_names.refuse(line)
  local read = latest
  latest = nil
  if not read or read.line < line or rawget(read.globals, read.name) ~= nil then return end
  local remedy = MEANT[read.name:lower()] or string.format('if it is text, write "%s" in quotes', read.name)
  arguments.fail("%s has no value; %s", read.name, remedy)
end

return unknown_names
