-- Outgoing HTTP calls.
local remote = require("analysers.library.remote")

---@param case Case
return function(case)
  remote.explain(case, {
    kind = "downstream",
    state = "call",
    source = "http.client",
    noun = "call",
    nouns = "calls",
    advice = {
      slow = "Look at that service at this time, and give the call a timeout.",
      many = "Fetch these in one call, or cache them.",
      failing = "Find why that service fails. Limit retries, and back off between them.",
    },
  })
end
