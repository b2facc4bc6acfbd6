/* worker.h: the process that runs one script. It merges the events that the agent sends by time, and runs them and
 * the script's deadlines as far as the agent says that the streams are complete. */
#pragma once

/* Serves the agent on the worker's pipe until either ends, and then ends the process. */
_Noreturn void worker_serve(void);
