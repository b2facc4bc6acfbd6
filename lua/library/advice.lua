-- Adds to Lua's own error messages what a reader who is not a programmer needs.
local environment = require("environment")
local host = require("host")
local words = require("words")

-- What mail and word processors put in place of plain characters.
local LOOKALIKES = {
  { '"', "curly quotes", "\u{201C}", "\u{201D}", "\u{201E}", "\u{AB}", "\u{BB}" },
  { "'", "curly quotes", "\u{2018}", "\u{2019}", "\u{201A}" },
  { " ", "a no-break space", "\u{A0}", "\u{202F}" },
  { "-", "a typographic dash", "\u{2013}", "\u{2014}", "\u{2212}" },
  { "", "an invisible character", "\u{200B}", "\u{FEFF}" },
}

local OUTSIDE_QUOTES = "Lua allows only English letters outside quotes and comments; is a quote missing?"

---Habits from other languages: a pattern for the line less its quoted text, and what Lua wants. The first counts.
local HABITS = {
  { "!=", "Lua writes != as ~=" },
  { "&&", "Lua writes && as and" },
  { "||", "Lua writes || as or" },
  { "!", "Lua writes ! as not" },
  { "=>", "Lua writes a function as function(e) return ... end" },
  { "^%s*[#;]", "a comment begins with --" },
  { "/[/*]", "a comment begins with --" },
  { '[{,]%s*""%s*[:=]', 'an entry is written { code = 503 }, or { ["odd name"] = 503 }' },
  { "[{,]%s*[%a_][%w_]*%s*:%s*[%d\"{]", "an entry is written with =, as in { code = 503 }" },
  { "[{,]%s*[%a_][%w_]*%.[%w_.]+%s*=[^=]", 'write a member as { Order = { Id = 7 } }, or a name as { ["a.b"] = 7 }' },
  { "[\128-\255]", OUTSIDE_QUOTES },
}

local WITHHELD = {
  coroutine = true, debug = true, dofile = true, io = true, load = true, loadfile = true, loadstring = true,
  os = true, package = true, require = true,
}

---@param text string
---@param number integer
---@return string
local function line_of(text, number)
  for line in text:gmatch("([^\n]*)\n?") do
    number = number - 1
    if number == 0 then return line end
  end
  return ""
end

---@param message string
---@param line string
---@return string?
local function on_syntax(message, line)
  for _, kind in ipairs(LOOKALIKES) do
    for position = 3, #kind do
      if line:find(kind[position], 1, true) then
        local remedy = kind[1] == "" and "type the line again" or "type a plain (" .. kind[1] .. ") instead"
        return string.format("this line has %s (%s), as from an email; %s", kind[2], kind[position], remedy)
      end
    end
  end
  if message:find("function arguments expected", 1, true) then
    return message .. "; an operator needs its parentheses, as in :slower(limit) and :snapshot()"
  elseif message:find("malformed number", 1, true) then
    return message .. '; a duration or a size goes in quotes, as in "2s"'
  elseif message:find("escape", 1, true) or message:find("hexadecimal digit", 1, true) then
    return message .. "; in quotes a backslash is written twice, or else write a path as [[C:\\logs\\app.log]]"
  end
  local code = line:gsub('%b""', '""'):gsub("%b''", '""'):gsub("%-%-.*", "")
  for _, habit in ipairs(HABITS) do
    if code:find(habit[1]) then return message .. "; " .. habit[2] end
  end
  return nil
end

---@param message string
---@return string?
local function on_name(message)
  local name = message:match("a nil value %(global '([%w_]+)'%)")
  if not name then return nil end
  if WITHHELD[name] then return message .. "; " .. name .. " is not available: a script runs in a sandbox" end
  if name == "e" then return message .. "; an event is named by a function, as in function(e) return e.ms > 5 end" end
  if message:find("arithmetic", 1, true) then return message .. '; a name goes in quotes, as in "Acme/Failed"' end
  local names = {}
  for _, key in ipairs(words.sorted_keys(environment)) do names[#names + 1] = tostring(key) end
  local closest = host.suggest(name, names)
  return closest and message .. "; did you mean " .. closest .. "?"
end

---@param message string
---@param unparsed string? The script's text, when it did not compile.
---@param line integer
---@return string
return function(message, unparsed, line)
  return unparsed and on_syntax(message, line_of(unparsed, line)) or on_name(message) or message
end
