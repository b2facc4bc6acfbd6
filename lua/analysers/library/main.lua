-- The functions that agent/analysis/findings.c calls, in the order that it does.
local across = require("analysers.library.across")
local Case = require("analysers.library.case")
local model = require("analysers.library.model")
local records = require("analysers.library.records")
local symptoms = require("analysers.library.symptoms")
local words = require("analysers.library.words")

local main = { add = model.add }

local MOST_FINDINGS, MOST_EVIDENCE, MOST_DETAILS, LONGEST_TEXT = 8, 5, 12, 2000
local WEIGHTS = { high = 1, medium = 0.9, low = 0.4 }
local PLACES = { high = 2, medium = 1, low = 0 }
local GLOBALS = {
  "assert",
  "error",
  "ipairs",
  "math",
  "next",
  "pairs",
  "pcall",
  "require",
  "select",
  "string",
  "table",
  "tonumber",
  "tostring",
  "type",
  "utf8",
}

local analysers, cases, faults = {}, {}, {}

---@param name string
---@param chunk function
function main.register(name, chunk) analysers[#analysers + 1] = { name = name:sub(2), analyse = chunk() } end

---A span whose stop was lost looks hung, and a lost start hides the real cause.
---@param case Case
local function doubt_after_loss(case)
  local losses = records.where(
    model.during("loss", { from = case.from, to = case.to }),
    function(loss) return (loss.pid or case.pid) == case.pid and loss.host == model.host(case.pid) end
  )
  if case.type == "crash" or not losses[1] then return end
  case:lacks("Events were lost at that time; `flightrec show` says how many.")
  for _, finding in ipairs(case.findings) do
    if finding.confidence == "high" then finding.confidence = "medium" end
  end
end

---Best first. A user's analyser knows the application, so it wins a tie.
---@param findings table[]
---@return Finding[]
local function rank(findings)
  local replaced, doubted = {}, {}
  for _, finding in ipairs(findings) do
    for _, kind in ipairs(finding.doubts or {}) do
      doubted[kind] = math.max(doubted[kind] or 0, finding.share or 1)
    end
  end
  for index, finding in ipairs(findings) do
    if doubted[finding.kind] and finding.confidence ~= "low" then
      finding.confidence = doubted[finding.kind] >= (finding.share or 1) - 0.01 and "low" or "medium"
    end
    finding.score = math.min(1, finding.share or 1) * WEIGHTS[finding.confidence]
      + (finding.is_users and 1e-3 or 0)
      - index * 1e-9
    for _, kind in ipairs(finding.replaces or {}) do
      replaced[kind] = finding
    end
  end
  local kept = records.where(findings, function(finding) return (replaced[finding.kind] or finding) == finding end)
  table.sort(kept, function(a, b) return a.score > b.score end)
  for _, finding in ipairs(kept) do
    finding.replaces, finding.doubts = nil, nil -- They have had their effect.
  end
  return kept
end

---@param symptom Symptom
---@param hops integer How many calls to other hosts led to it.
---@return Case
local function open_case(symptom, hops)
  local case = Case.open(symptom)
  for _, analyser in ipairs(analysers) do
    local ran, fault = pcall(analyser.analyse, case)
    if not ran then faults[#faults + 1] = ("The analyser %s failed: %s"):format(analyser.name, fault) end
  end
  doubt_after_loss(case)
  case.findings = rank(case.findings)
  across.follow(case, function(further, more_hops)
    local callee = open_case(further, more_hops)
    return callee.findings[1], callee.missing
  end, hops)
  return case
end

---@param rest table
function main.complete(rest)
  model.complete(rest)
  for index, symptom in ipairs(symptoms.find()) do
    cases[index] = open_case(symptom, 0)
  end
end

---A user's analyser. With no symptom, it gets the whole recording as a case of the type "none".
---@param script {text: string}
function main.run(script)
  local environment = {}
  for _, name in ipairs(GLOBALS) do
    environment[name] = _G[name]
  end
  local chunk, fault = load(script.text, "=script", "t", environment)
  if not chunk then error(fault, 0) end
  local analyse = chunk()
  if type(analyse) ~= "function" then error("an analyser must end with: return function(case) ... end", 0) end
  cases[1] = cases[1]
    or Case.open({
      type = "none",
      name = "The recording",
      from = model.input.first,
      to = model.input.last,
      records = {},
    })
  for _, case in ipairs(cases) do
    local known = #case.findings
    analyse(case)
    for index = known + 1, #case.findings do
      case.findings[index].is_users = true
    end
  end
end

---@param value any
---@return string?
local function text(value) return value and tostring(value):sub(1, LONGEST_TEXT) or nil end

---@param record Record
---@return table
local function describe_record(record)
  return {
    at = tonumber(record.from),
    seconds = record.to ~= record.from and records.length(record) or nil,
    kind = text(record.kind),
    name = record.name ~= "" and text(record.name) or nil,
    pid = tonumber(record.pid),
    tid = tonumber(record.tid),
    stack = record.stack and records.path(record),
  }
end

---@param finding Finding
---@param case Case
---@return table
local function describe_finding(finding, case)
  local host = model.host(finding.pid or case.pid)
  local details, evidence = {}, {}
  for index = 1, MOST_DETAILS do
    details[#details + 1] = text((finding.details or {})[index])
  end
  for index = 1, MOST_EVIDENCE do
    local record = (finding.evidence or {})[index]
    evidence[#evidence + 1] = type(record) == "table" and tonumber(record.from) and describe_record(record) or nil
  end
  local share = math.floor(100 * math.max(0, math.min(1, finding.share or 1)) + 0.5) / 100
  return {
    kind = text(finding.kind),
    culprit = text(finding.culprit),
    confidence = finding.confidence,
    share = share,
    host = host.name ~= "" and host.name or nil,
    container = host.container ~= "" and host.container or nil,
    pod = host.pod ~= "" and host.pod or nil,
    summary = text(finding.summary),
    details = details,
    advice = text(finding.advice) or "",
    evidence = evidence,
  }
end

---@param case Case
---@return table
local function describe_symptom(case)
  local parts = {}
  for _, part in ipairs(case.account) do
    parts[#parts + 1] = part.share >= 0.005 and { state = part.state, seconds = part.seconds, share = part.share }
      or nil
  end
  local usual = case.record and model.usual(case.record).median
  return {
    type = case.type,
    name = case.name,
    at = case.from,
    seconds = case:length(),
    pid = case.pid,
    tid = case.tid,
    unfinished = case.record and case.record.open or false,
    usual_seconds = usual,
    account = parts,
  }
end

---@return table
function main.conclude()
  local findings, missing, seen = {}, {}, {}
  local function add(list, key, item)
    if not seen[key] then
      list[#list + 1], seen[key] = item, true
    end
  end
  -- One fault makes many symptoms, and the first to fire may be only a victim.
  for index, case in ipairs(cases) do
    case.findings = rank(case.findings)
    local place = case.findings[1] and PLACES[case.findings[1].confidence] or 0
    case.order = index - #cases * (2 * place + (case.has_crossed and 1 or 0))
  end
  table.sort(cases, function(a, b) return a.order < b.order end)
  for _, case in ipairs(cases) do
    for _, finding in ipairs(case.findings) do
      local key = ("%s %s"):format(finding.kind, finding.culprit)
      if #findings < MOST_FINDINGS then
        add(findings, finding.is_users and finding or key, describe_finding(finding, case))
      end
    end
    for _, sentence in ipairs(case.missing) do
      add(missing, sentence, text(sentence))
    end
  end
  local is_settled = findings[1] and findings[1].confidence == "high"
  for _, sentence in ipairs(is_settled and {} or model.input.gaps) do
    add(missing, sentence, words.capital(sentence))
  end
  for _, sentence in ipairs(faults) do
    add(missing, sentence, sentence)
  end
  local first = cases[1] and cases[1].type ~= "none" and cases[1]
  return { findings = findings, missing = missing, symptom = first and describe_symptom(first) or nil }
end

return main
