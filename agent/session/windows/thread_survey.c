/* Windows gives another process's registers only for a thread that is suspended, which the agent never does. */
#include "session/thread_survey.h"

const bool thread_survey_is_possible = false;

struct thread_survey *thread_survey_create(void)
{
    return NULL;
}

void thread_survey_free(struct thread_survey *survey)
{
    (void)survey;
}

void thread_survey_take(struct thread_survey *survey, const struct process_info *process, uint32_t round,
                        struct thread_survey_output *output)
{
    (void)survey, (void)process, (void)round, (void)output;
}
