-- Numbers and names as a finding spells them.
local words = {}

---@param seconds number
---@return string
function words.duration(seconds)
  if seconds >= 120 then return ("%.0f min"):format(seconds / 60) end
  if seconds >= 9.95 then return ("%.0f s"):format(seconds) end
  if seconds >= 0.9995 then return ("%.1f s"):format(seconds) end
  return (seconds >= 0.00095 and "%.0f ms" or "%.2f ms"):format(seconds * 1000)
end

---@param bytes number
---@return string
function words.size(bytes)
  if bytes >= 2 ^ 30 then return ("%.1f GB"):format(bytes / 2 ^ 30) end
  if bytes >= 2 ^ 20 then return ("%.0f MB"):format(bytes / 2 ^ 20) end
  return ("%.0f KB"):format(bytes / 1024)
end

---@param share number From 0 to 1.
---@return string
function words.percent(share) return ("%.0f%%"):format(100 * share) end

---@param count number
---@param one string
---@param many? string By default `one` and an s.
---@return string
function words.count(count, one, many) return ("%.0f %s"):format(count, count == 1 and one or many or one .. "s") end

---Any text on one line, and cut to fit a sentence.
---@param text any
---@return string
function words.brief(text)
  local line = tostring(text or ""):sub(1, 2000):gsub("%s+", " "):match("^ ?(.-)[ .]?$")
  local cut = utf8.len(line) and utf8.offset(line, 241)
  return cut and cut <= #line and line:sub(1, cut - 1) .. "…" or line
end

---@param text string
---@return string
function words.capital(text) return (text:gsub("^%l", string.upper)) end

---" in METHOD", or nothing when it is unknown.
---@param method string?
---@return string
function words.within(method) return method and " in " .. method or "" end

return words
