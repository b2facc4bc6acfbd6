-- A .NET process throws many exceptions, caught or not.
-- For one rare exception, set its type and a limit of 1.
local limit = param("limit", 20) -- How many exceptions
local window = param("window", "10s") -- Within how long
local type = param("type", { "*" }) -- Which types, such as *Timeout*
local message = param("message", "*") -- Which messages

on("dotnet.exception", { type = type, message = message })
  :by("pid")
  :count(limit, window)
  :snapshot({ reason = limit .. " exceptions within " .. window .. ", the last {type}: {message}" })
