-- What a failing request threw, or what was thrown in a burst.
local model = require("analysers.library.model")
local records = require("analysers.library.records")
local words = require("analysers.library.words")

---@param exception Record
---@return string
local function quote(exception)
  return ("%s%s: %s"):format(exception.name, words.within(exception.method), words.brief(exception.fields.message))
end

---One that requests also throw and then succeed is being caught.
---@param exception Record
---@return boolean
local function is_harmless(exception)
  return records.where(model.all("dotnet.exception"), function(other)
    local status = other.request and tonumber(other.request.fields.status)
    return status
      and status > 0
      and status < 400
      and other.name == exception.name
      and other.method == exception.method
  end)[1] ~= nil
end

---The request's last exception. With nothing to tie one to it, the last on its thread.
---@param case Case
local function explain_failure(case)
  local own = case.request.is_tied and case:own("dotnet.exception")
    or records.where(
      case:during("dotnet.exception"),
      function(each) return each.request == case.request or not each.request and each.tid == case.record.tid end
    )
  local last = own[#own]
  if not last or is_harmless(last) then
    return model.all("dotnet.exception")[1]
      or case:lacks(
        "No exceptions were recorded. If the request threw one, a rule on " .. 'on("dotnet.exception") records it.'
      )
  end
  local first = records.where(
    own,
    function(each) return each.name == last.name and each.fields.message == last.fields.message end
  )[1]
  local before = records.best(
    own,
    function(each) return each.from < first.from and not is_harmless(each) and each.from end
  )
  case:report({
    kind = "exception",
    culprit = first.method or first.name,
    confidence = first.request and "high" or "medium",
    summary = ("%s failed with status %s after it threw %s."):format(
      case.name,
      case.record.fields.status,
      quote(first)
    ),
    details = {
      records.path(first) and "Stack: " .. records.path(first),
      before and ("Before that it threw %s."):format(quote(before)),
      #case.records > 1 and ("%s failed."):format(words.count(#case.records, "such request")),
    },
    advice = "Mend that code, or handle the exception.",
    evidence = { first, case.record },
  })
end

---A rule counts every exception, so those that were being thrown all along are set aside.
---@param case Case
local function explain_burst(case)
  local group = records.group(
    case.records,
    function(each) return each.name .. " " .. (each.method or "") end,
    function(each) return model.usual(each).first < model.input.first + 1 and 0.1 or 1 end
  )[1]
  local last = group[#group]
  case:report({
    kind = "exception",
    culprit = last.method or last.name,
    confidence = group.share > 0.5 and "high" or "medium",
    share = #group / #case.records,
    evidence = { last },
    summary = ("%s threw %s%s."):format(case.name, #group > 1 and #group .. " of " or "", quote(last)),
    details = {
      records.path(last) and "Stack: " .. records.path(last),
      last.request and last.request.pid and ("The last was thrown for %s."):format(last.request.name),
    },
    advice = "Mend that code, or test for the case before it throws.",
  })
end

---@param case Case
return function(case)
  if case.type == "failure" then explain_failure(case) end
  if case.type == "exception" then explain_burst(case) end
end
