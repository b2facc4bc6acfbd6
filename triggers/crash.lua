-- A process crashes, dies of an unhandled exception, or is killed for lack of memory.
-- To catch other ends too, use on("process.exit", { cause = { "crash", "oom", "killed", "error" } }).
on("process.crash"):snapshot({ reason = "{process} (pid {pid}) ended: {cause}" })
