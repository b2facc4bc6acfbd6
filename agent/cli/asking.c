#include "cli/asking.h"
#include "base/log.h"
#include "control/client.h"

int asking_run(const struct invocation *invocation, json_t *request,
               int (*present)(const struct invocation *invocation, json_t *reply))
{
    struct error err = {0};
    json_t *reply = control_ask(invocation->settings.agent.dir, request, &err);
    int status = !reply ? output_failure(&err) : present ? present(invocation, reply) : EXIT_DONE;
    json_decref(reply);
    return status;
}

size_t asking_log_failures(const json_t *sentences)
{
    size_t index;
    const json_t *sentence;
    json_array_foreach (sentences, index, sentence)
        log_error("%s", json_string_value(sentence));
    return json_array_size(sentences);
}

int asking_present_snapshot(const struct invocation *invocation, json_t *reply)
{
    if (invocation->json)
        output_json(reply);
    else
        output_line("%s", json_text_of(reply, "folder"));
    return asking_log_failures(json_object_get(reply, "failed_hooks")) ? EXIT_FAILED : EXIT_DONE;
}
