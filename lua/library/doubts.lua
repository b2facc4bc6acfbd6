-- What loads, but seldom means what its writer hoped: advice that needs no events.
local words = require("words")

local doubts = {}

local COMPARISON = "is compared as text; for a comparison write a function, as in function(n) return n > 500 end"
local NOT_A_GLOB = "is a glob, in which only * and ? are special"

---Other tools' ways to match. The first that fits is given.
local FOREIGN_PATTERNS = {
  { "^[<>!]=? *%-?[%d.]+%a*$", COMPARISON },
  { "^%^", NOT_A_GLOB .. "; it always covers the whole value" },
  { "^%.[*+]", NOT_A_GLOB .. "; write * for any text" },
  { "^[^.]*/%.[*+]", NOT_A_GLOB .. "; write * for any text" },
  { "^%%[^%%]+%%$", NOT_A_GLOB .. "; write * for any text" },
  { "%w%*?|%*?%w", NOT_A_GLOB .. '; for one of several write a list, as in { "a", "b" }' },
  { "%[%w%-%w%]", NOT_A_GLOB .. "; write ? for any one character" },
  { "^[1-5][xX][xX]$", NOT_A_GLOB .. "; write ? for any one character" },
}

local FOREIGN_PATHS = {
  { "^[^/*?]", "matches no path, since a path begins with /" },
  { "[; ]/", "is one path; in --set, separate several with commas" },
  { "%?[%w_]+=", "has a query string, which a path lacks" },
}

---@param test any
---@param patterns string[][]
---@return string?
local function doubt_test(test, patterns)
  for _, foreign in ipairs(type(test) == "string" and patterns or {}) do
    if test:find(foreign[1]) then return words.quoted(test) .. " " .. foreign[2] end
  end
  return nil
end

---@param condition Condition
---@param source Source?
---@return string?
local function doubt_condition(condition, source)
  if #condition.any == 0 then return condition.name .. " is matched against an empty list, so nothing matches" end
  local is_path = condition.name == "path" and source and source.name:lower():find("^http%.[%a.]+$")
  for _, test in ipairs(condition.any) do
    local doubt = doubt_test(test, FOREIGN_PATTERNS) or is_path and doubt_test(test, FOREIGN_PATHS)
    if doubt then return doubt end
  end
  return nil
end

---@param rule Rule
---@param hints string[]
function doubts.add(rule, hints)
  for _, stage in ipairs(rule.stages) do
    hints[#hints + 1] = stage.step.doubt
    for _, condition in ipairs(stage.step.conditions or {}) do
      hints[#hints + 1] = doubt_condition(condition, stage.shape.sources[1])
    end
  end
  if rule.last.shape.key_is_fresh then
    hints[#hints + 1] = ":by() changes only later steps, such as :count(); cooldown and max do not follow it"
  end
end

return doubts
