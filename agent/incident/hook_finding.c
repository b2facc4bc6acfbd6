#include "incident/hook_finding.h"
#include "os/file.h"
#include "os/run_program.h"
#include <stdlib.h>

json_t *hook_finding(const char *snapshot, atomic_int *pid)
{
    struct buffer output = {0};
    char *self = path_of_program(NULL);
    struct program program = {.arguments = (char *[]){self, "explain", "--json", (char *)snapshot, NULL},
                              .timeout = HOOK_FINDING_TIMEOUT,
                              .output = &output,
                              .pid = pid};
    struct program_end end;
    json_t *document = self && run_program(&program, &end, NULL) ? json_loads(buffer_text(&output), 0, NULL) : NULL;
    json_t *finding = json_incref(json_array_get(json_object_get(document, "findings"), 0));
    json_decref(document);
    buffer_free(&output);
    free(self);
    return finding;
}
