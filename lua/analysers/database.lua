-- Queries.
local remote = require("analysers.library.remote")

---@param case Case
return function(case)
  remote.explain(case, {
    kind = "database",
    state = "query",
    source = "db.query",
    noun = "query",
    nouns = "queries",
    advice = {
      slow = "Look at the query's plan, and at what the database had locked at this time.",
      many = "Fetch these rows with one query.",
      failing = "Look for this query in the database's log.",
    },
  })
end
