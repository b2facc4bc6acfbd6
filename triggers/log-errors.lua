-- A .NET process logs errors through ILogger.
local limit = param("limit", 1) -- How many errors
local window = param("window", "1m") -- Within how long
local category = param("category", { "*" }) -- Which loggers, such as Acme.*
local message = param("message", "*") -- Which messages
local except = param("except", {}) -- Globs for categories or messages to leave out
local burst = limit > 1 and limit .. " errors within " .. window .. ", the last " or ""

on("dotnet.log", {
  level = { "error", "critical" },
  category = category,
  message = message,
  except = { { category = except }, { message = except } },
})
  :by("pid")
  :count(limit, window)
  :snapshot({ reason = burst .. "{category}: {message}" })
