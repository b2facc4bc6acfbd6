-- Memory that grows. Allocations show what is made, not what is kept, so one site must account for the growth alone.
local model = require("analysers.library.model")
local profile = require("analysers.library.profile")
local records = require("analysers.library.records")
local words = require("analysers.library.words")

local LEAST_GROWTH = 0.1

local LEAST_HELD = 0.3 -- Of the heap, for a root to be the cause.
local LEAST_MANAGED = 0.25 -- Of the process, for the heap to be.

---What the heap at the firing shows. Its records of one kind differ in which fields they have.
---@param case Case
---@param growth table?
---@return Finding?
local function held(case, growth)
  local function largest(test)
    local function is_wanted(record) return record.pid == case.pid and record.fields.bytes and test(record.fields) end
    return records.best(records.where(model.all("heap"), is_wanted), function(record) return record.fields.bytes end)
  end
  local all = largest(function(fields) return not fields.root and not fields.type end)
  local root = largest(function(fields) return fields.root and not fields.type end)
  local path = root and largest(function(fields) return fields.root == root.fields.root and fields.path end)
  if not all or not path or growth and all.fields.bytes < LEAST_MANAGED * growth.size then return nil end
  local share = root.fields.bytes / math.max(1, all.fields.bytes)
  local site = growth and growth.sites[1]
  return {
    kind = "memory",
    culprit = growth and site and #growth.sites == 1 and site.key
      or root.fields.root:find("^static ") and root.fields.root
      or path.fields.type,
    confidence = share < LEAST_HELD and "low" or all.fields.complete and "high" or "medium",
    share = math.min(1, share),
    evidence = { root, path },
    summary = ("Of the %s that survive a collection in %s, %s keeps %s alive; %s of that is %s."):format(
      words.size(all.fields.bytes),
      case.name,
      root.fields.root,
      words.size(root.fields.bytes),
      words.size(path.fields.bytes),
      words.count(path.fields.objects, path.fields.type, path.fields.type)
    ),
    details = {
      ("Path: %s > %s"):format(path.fields.root, path.fields.path),
      site and ("Meanwhile %s allocated %s."):format(site.key, words.size(site.weight)),
    },
    advice = "Remove what is no longer needed from that root, or give it a limit.",
  }
end

---What a heap trace on Windows shows to have been allocated and never freed.
---@param case Case
---@param growth table?
---@return Finding?
local function unfreed(case, growth)
  local all = records.where(model.all("unfreed"), function(each) return each.pid == case.pid end)
  local site, bytes, blocks = records.group(all, profile.code)[1], records.weight(all), 0
  if not site or growth and bytes < LEAST_HELD * growth.bytes then return nil end
  for _, record in ipairs(site) do
    blocks = blocks + record.fields.blocks
  end
  return {
    kind = "memory",
    culprit = site.key,
    confidence = site.share < LEAST_HELD and "low" or growth and bytes < 3 * growth.bytes and "high" or "medium",
    share = site.share,
    evidence = { site[1] },
    summary = ("Of the %s that %s took from Windows' heap and did not free, %s took %s in %s."):format(
      words.size(bytes),
      case.name,
      site.key,
      words.size(site.weight),
      words.count(blocks, "block")
    ),
    details = { "Stack: " .. (records.commonest(site, records.path) or site.key) },
    advice = "Free those blocks, or dispose of the objects that own them.",
  }
end

---@param case Case
return function(case)
  local was_killed = case.type == "crash" and case.record.fields.cause == "oom"
  if case.type ~= "memory" and not was_killed then return end
  local growth = profile.growth(case.pid, case.to)
  local finding = unfreed(case, growth) or held(case, growth)
  if finding then return case:report(finding) end
  if not growth or growth.bytes < LEAST_GROWTH * growth.size then
    return case:lacks(
      records.where(model.all("heap"), function(each) return each.fields.bytes end)[1]
          and "The memory grew before the recording began, and the managed heap does not explain it."
        or "The memory grew before the recording began. Take -s snapshots.collect=heap to see what holds it."
    )
  end
  local site = growth.is_managed ~= false and growth.sites[1] or nil
  local is_clear = site and growth.is_managed and #growth.sites == 1 and site.weight < 3 * growth.bytes
  if not is_clear and growth.is_managed ~= false then
    case:lacks(
      model.all("dotnet.allocation")[1]
          and "Allocations do not show what survives. Take that with -s snapshots.collect=heap."
        or "No allocations. Record them with -s causes.record=allocations."
    )
  end
  case:report({
    kind = "memory",
    culprit = site and site.key,
    confidence = is_clear and "high" or site and "medium" or "low",
    share = was_killed and 0.9 or site and math.min(1, site.weight / growth.bytes) or 1,
    evidence = site and { site[1], site[#site] },
    summary = ("%s grew by %s in %s, to %s%s."):format(
      case.name,
      words.size(growth.bytes),
      words.duration(records.length(growth)),
      words.size(growth.size),
      site
          and ("; meanwhile %s allocated %s of %s"):format(
            site.key,
            words.size(site.weight),
            records.commonest(site, "name")
          )
        or growth.is_managed == false and ", outside the managed heap"
        or ""
    ),
    details = { site and "Stack: " .. (records.commonest(site, records.path) or site.key) },
    advice = growth.is_managed == false
        and "Look for native memory that is not freed, as by objects that are not disposed."
      or "Find what keeps those objects alive: a static collection, a cache without a limit, an event handler.",
  })
end
