#include "script/offline_scripts.h"
#include "os/file.h"
#include <stdlib.h>

bool offline_scripts_load(struct offline_scripts *scripts, const struct script_sources *sources, struct error *err)
{
    int status = uv_loop_init(&scripts->loop);
    if (status < 0)
        return error_from_uv(err, status, "starting an event loop");
    scripts->host.loop = &scripts->loop;
    scripts->items = calloc(sources->count + 1, sizeof *scripts->items);
    if (!scripts->items)
        return error_no_memory(err);
    if (!scripts_load_all(&scripts->host, sources, scripts->items, err))
        return false;
    scripts->count = sources->count;
    return true;
}

void offline_scripts_close(struct offline_scripts *scripts)
{
    for (size_t i = 0; i < scripts->count; i++)
        script_close(scripts->items[i]);
    free(scripts->items);
    if (scripts->host.loop) {
        uv_run(&scripts->loop, UV_RUN_DEFAULT);
        uv_loop_close(&scripts->loop);
    }
}
