-- A file or a disk.
local account = require("analysers.library.account")
local records = require("analysers.library.records")
local threads = require("analysers.library.threads")
local words = require("analysers.library.words")

---@param case Case
return function(case)
  local part = case:part("file")
  if not part then return end
  local chief = account.chief(part, case)
  local seen = records.where(
    threads.sightings({ from = case.from, to = case.to, pid = case.pid, tid = chief.tid }),
    function(each) return threads.state(each) == "file" end
  )[1] or chief
  local file = seen.fields.file or chief.fields.file or chief.fields.device and "the disk " .. chief.fields.device
  local method, operation = seen.method or chief.method, seen.fields.syscall or chief.fields.op
  case:report({
    kind = "io",
    culprit = method or file,
    confidence = case:confidence(part),
    share = part.share,
    evidence = { chief },
    summary = ("%s waited %s%s for %s%s."):format(
      case.name,
      case:spent(part.seconds),
      words.within(method),
      words.brief(file or "a file"),
      operation and (" (%s)"):format(operation) or ""
    ),
    details = { records.path(seen) and "Stack: " .. records.path(seen) },
    advice = "Look at that file's disk or share, and at what else was using it.",
  })
end
