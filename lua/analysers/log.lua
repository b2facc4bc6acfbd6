-- An error that was logged.
local records = require("analysers.library.records")
local words = require("analysers.library.words")

---@param entry Record
---@return boolean
local function is_error(entry) return entry.fields.level == "error" or entry.fields.level == "critical" end

---The exception that an entry quotes shows where things went wrong, and the entry only where that was noticed.
---@param case Case
---@param entry Record
---@return Record?
local function find_thrown(case, entry)
  local quoted = tostring(entry.fields.exception or "")
  return records.best(case:during("dotnet.exception", 60), function(each)
    local text = ("%s: %s"):format(each.name, each.fields.message):sub(1, 100)
    return each.from <= entry.from and each.request == entry.request and quoted:sub(1, #text) == text and each.from
  end)
end

---@param case Case
return function(case)
  local entries = case.type == "log" and case.records
    or case.type == "failure" and records.where(case:own("dotnet.log"), is_error)
  local group = entries and records.group(entries, function(each) return each.fields.category or "" end)[1]
  if not group then return end
  local entry = group[#group]
  local thrown, exception = find_thrown(case, entry), words.brief(entry.fields.exception)
  local method = thrown and thrown.method or entry.method
  if case.type == "failure" and thrown then return end -- The exception tells it.
  case:report({
    kind = "log",
    culprit = method or group.key,
    confidence = case.type == "log" and "high" or "medium",
    share = group.share,
    summary = ('%s logged %s from %s: "%s"%s.'):format(
      case.name,
      is_error(entry) and "an error" or "a message",
      entry.method or group.key,
      words.brief(entry.fields.message),
      exception ~= ""
          and (", with %s%s"):format(exception, thrown and thrown.method and ", thrown in " .. thrown.method or "")
        or ""
    ),
    details = {
      case.type == "log" and entry.request and entry.request.pid and ("It was logged for %s."):format(
        entry.request.name
      ),
      #group > 1 and ("%s came from there."):format(words.count(#group, "such entry", "such entries")),
    },
    advice = "Start from that message; `flightrec show` lists what came before it.",
    evidence = { entry, thrown },
  })
end
