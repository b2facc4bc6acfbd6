/* thread_survey.h: what each thread of a process is doing now, and its native stack, as stacks/thread events.
 * The process is neither stopped nor traced. Calls block, for ever if the process's memory is stuck. */
#pragma once
#include "base/buffer.h"
#include "base/string_list.h"
#include "os/process.h"

#define THREAD_SURVEY_MAX_BYTES ((size_t)32 << 20)

struct thread_survey_output {
    struct buffer lines; /* Event lines, with the modules and symbols that the stacks need. */
    uint64_t events;
    int64_t last;
    struct string_list warnings; /* Sentences. */
};

/* It keeps the processes' files from one round to the next. */
struct thread_survey;

struct thread_survey *thread_survey_create(void);    /* NULL when out of memory. */
void thread_survey_free(struct thread_survey *self); /* Accepts NULL. */
/* Adds nothing for a process that has ended. */
void thread_survey_take(struct thread_survey *self, const struct process_info *process, uint32_t round,
                        struct thread_survey_output *output);
