#include "incident/hook_finding.h"
#include "base/array.h"
#include "base/json.h"
#include "base/unicode.h"
#include "os/file.h"
#include "os/run_program.h"
#include <stdlib.h>

static json_t *explain(const char *snapshot)
{
    struct buffer output = {0};
    char *self = path_of_program(NULL);
    struct program program = {.arguments = (char *[]){self, "explain", "--json", (char *)snapshot, NULL},
                              .timeout = HOOK_FINDING_TIMEOUT,
                              .output = &output};
    struct program_end end;
    json_t *document = self && run_program(&program, &end, NULL) ? json_loads(buffer_text(&output), 0, NULL) : NULL;
    buffer_free(&output);
    free(self);
    return document;
}

bool hook_finding_add(const char *snapshot, struct string_list *environment, struct error *err)
{
    static const char *const variables[] = {HOOK_FINDING_VARIABLES};
    static const char *const members[] = {"summary", "kind", "culprit", "confidence"};
    json_t *document = explain(snapshot);
    struct buffer value = {0};
    bool is_added = true;
    for (size_t i = 0; is_added && i < COUNT_OF(variables); i++) {
        const char *text = json_text_of(json_array_get(json_object_get(document, "findings"), 0), members[i]);
        buffer_clear(&value);
        utf8_append_printable(&value, text, strlen(text));
        is_added = string_list_addf(environment, "%s=%s", variables[i], buffer_text(&value));
    }
    buffer_free(&value);
    json_decref(document);
    return is_added || error_no_memory(err);
}
