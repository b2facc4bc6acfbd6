#include "analysis/model.h"
#include "analysis/documents.h"
#include "analysis/field_text.h"
#include "analysis/unfreed.h"
#include "base/array.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "snapshot/hosts.h"
#include <math.h>
#include <stdlib.h>

#define OUTPUT_FOLDER "output/"
#define OUTPUT_TAIL (256 * KILOBYTE)
#define LINE_CAPACITY 1000
#define FRAME_PREFIX "   at "
#define MOST_PENDING 20000
#define MOST_THREADS 100000
#define NEAR_CHANCE 64 /* How much likelier a sample at the firing is kept than one long before. */
#define SIGHTING_PERIOD (90 * MILLISECOND)

static const size_t pile_sizes[PILE_COUNT] = {
    [PILE_SPANS] = 8000,       [PILE_WORK] = 12000,   [PILE_SAMPLES] = 20000,
    [PILE_ALLOCATIONS] = 6000, [PILE_MOMENTS] = 4000, [PILE_SIGHTINGS] = 10000,
    [PILE_READINGS] = 8000,    [PILE_OUTPUT] = 4000,  [PILE_UNFREED] = 2000};

struct gathering {
    struct model *model;
    struct id_map pending;   /* The records of chosen spans that have started, by id. */
    struct item_set sighted; /* Of int64_t: when each thread last was. */
    struct unfreed unfreed;
    struct text_scratch scratch;
};

static struct record record_at(const char *kind, const struct event *event, uint64_t request)
{
    return (struct record){kind, event->time, event->time, event->pid, event->tid, .request = request};
}

static void add_stack(struct model *model, struct record *record, const struct event *origin)
{
    record_set_stack(record, &model->stacks, symbols_stack(model->walker->input, origin));
}

static int64_t score_of(const struct model *model, const struct record *record)
{
    return survey_score(model->walker, record->pid, record->start, record->end);
}

/* `described` gives its fields, of which the one called `name` names it; each may be NULL. `origin` has its stack. */
static void keep(struct gathering *gathering, enum pile_kind kind, int64_t score, struct record record,
                 const struct event *described, const char *name, const struct event *origin)
{
    struct model *model = gathering->model;
    if (!pile_would_keep(&model->piles[kind], score))
        return;
    if (described)
        record_add_fields(&record, described, &gathering->scratch.value);
    if (name && json_is_string(json_object_get(record.fields, name)))
        record.name = json_incref(json_object_get(record.fields, name));
    add_stack(model, &record, origin);
    pile_offer(&model->piles[kind], score, &record);
}

static int64_t draw_lot(const struct model *model, struct record *record)
{
    record->chance = 1 + NEAR_CHANCE * survey_closeness(model->walker, record->pid, record->start, record->end);
    return record_lot(record);
}

static void take_sample(void *context, const struct sample *sample)
{
    struct gathering *gathering = context;
    struct record record = record_at("sample", sample->event, sample->request);
    record.weight = (double)sample->period / (double)SECOND;
    int64_t lot = draw_lot(gathering->model, &record);
    keep(gathering, PILE_SAMPLES, lot, record, NULL, NULL, sample->event);
}

/* The runtime's view of a thread: one of a few at a firing, or in a trace by another tool one of a steady stream. */
static void take_sweep(struct gathering *gathering, const struct event *event)
{
    uint64_t key = key_with_number(event->pid, event->tid);
    int64_t *sighted = item_set_find(&gathering->sighted, key);
    if (sighted ? time_between(*sighted, event->time) < SIGHTING_PERIOD
                : !(sighted = item_set_add(&gathering->sighted, key)))
        return;
    *sighted = event->time;
    struct record record =
        record_at("thread.managed", event, walker_request_of_thread(gathering->model->walker, event));
    keep(gathering, PILE_SIGHTINGS, score_of(gathering->model, &record), record, event, NULL, event);
}

static void take_event(void *context, const struct event *event, const struct event_type *type)
{
    struct gathering *gathering = context;
    struct model *model = gathering->model;
    unfreed_take(&gathering->unfreed, model, event, type);
    if (type->role == ROLE_MANAGED_STACK) {
        take_sweep(gathering, event);
        return;
    }
    if (type->role == ROLE_THROW) {
        struct record record = record_at("throw", event, walker_request_of_event(model->walker, event));
        keep(gathering, PILE_WORK, score_of(model, &record), record, event, "ExceptionType", event);
        return;
    }
    const char *kind = type->role == ROLE_NATIVE_STACK ? "thread"
                       : type->role == ROLE_CRASH      ? "crash"
                       : type->role == ROLE_HEAP       ? "heap"
                       : type->role == ROLE_GC_TRIGGER ? "gc.trigger"
                       : type->role == ROLE_METRIC     ? "metric"
                                                       : NULL;
    if (!kind)
        return;
    struct record record = record_at(kind, event, walker_request_of_thread(model->walker, event));
    enum pile_kind pile = type->role == ROLE_METRIC       ? PILE_READINGS
                          : type->role == ROLE_GC_TRIGGER ? PILE_WORK
                                                          : PILE_SIGHTINGS;
    double value;
    struct value field;
    if (type->role == ROLE_METRIC && !(event_field(event, "value", &gathering->scratch.value, &field) &&
                                       field.kind != VALUE_TEXT && value_as_number(&field, &value) && isfinite(value)))
        return;
    keep(gathering, pile, score_of(model, &record), record, event, "name", event);
}

static void take_happening(struct gathering *gathering, const char *source, const struct event *event, uint64_t request,
                           const struct event *origin)
{
    struct record record = record_at(source, event, request);
    int64_t bytes = 0, score = score_of(gathering->model, &record);
    if (event_integer(event, "bytes", &bytes))
        record.weight = (double)bytes;
    if (strcmp(source, "dotnet.allocation") == 0) {
        score = draw_lot(gathering->model, &record);
        keep(gathering, PILE_ALLOCATIONS, score, record, event, "type", origin);
    } else if (strcmp(source, "dotnet.heap") == 0) {
        keep(gathering, PILE_READINGS, score / 2, record, event, NULL, origin);
    } else {
        bool is_cited = strcmp(source, "process.exit") == 0 || id_map_get(&gathering->model->survey.followed, request);
        keep(gathering, PILE_MOMENTS, is_cited ? 100 * score : score, record, event, "type", origin);
    }
}

static void take_derived(void *context, const char *source, const struct derived *derived,
                         const struct derivation *from)
{
    struct gathering *gathering = context;
    struct model *model = gathering->model;
    if (derived->phase == DERIVED_EVENT) {
        take_happening(gathering, source, derived->event, from->request, from->origin);
        return;
    }
    struct record *record = id_map_get(&gathering->pending, from->span);
    bool is_wanted = id_map_get(&model->survey.chosen, from->span) ||
                     (id_map_get(&model->survey.followed, from->request) && gathering->pending.count < MOST_PENDING);
    if (!record && is_wanted && (record = calloc(1, sizeof *record)) &&
        !id_map_put(&gathering->pending, from->span, record)) {
        free(record);
        record = NULL;
    }
    if (!record)
        return;
    record_add_fields(record, derived->event, &gathering->scratch.value);
    if (derived->phase == DERIVED_START && derived->event->frame_count)
        add_stack(model, record, from->origin);
}

/* A request's work is as much worth keeping as the request. */
static void keep_period(struct model *model, struct record *record, const struct chosen_span *chosen)
{
    const struct chosen_span *request = id_map_get(&model->survey.followed, record->request);
    if (request && !chosen)
        pile_offer(&model->piles[PILE_WORK], request->score + score_of(model, record), record);
    else
        pile_offer(&model->piles[PILE_SPANS], chosen ? INT64_MAX : score_of(model, record), record);
}

static void take_span(void *context, const struct span *span)
{
    struct gathering *gathering = context;
    struct record *begun = id_map_remove(&gathering->pending, span->id);
    const struct chosen_span *chosen = id_map_get(&gathering->model->survey.chosen, span->id);
    if (!begun && !chosen)
        return;
    char name[LABEL_CAPACITY];
    text_put(name, span->name_size + 1u, span->label);
    struct record record = {span->kind->name,
                            span->start,
                            span->end,
                            span->pid,
                            span->tid,
                            span->request,
                            .is_open = span->ending != SPAN_STOPPED,
                            .name = json_repaired_string(name),
                            .fields = begun ? begun->fields : NULL,
                            .stack = begun ? begun->stack : NULL};
    free(begun);
    keep_period(gathering->model, &record, chosen);
}

static void take_turn(void *context, const struct turn *turn)
{
    struct model *model = ((struct gathering *)context)->model;
    struct record record = {"turn", turn->start, turn->end, turn->pid, turn->tid, .request = turn->request};
    if (id_map_get(&model->survey.followed, turn->request))
        keep_period(model, &record, NULL);
}

static void take_stall(void *context, const struct stall *stall)
{
    struct model *model = ((struct gathering *)context)->model;
    struct record record = {stall->is_for_disk ? "disk.wait" : "cpu.wait",
                            stall->start,
                            stall->end,
                            stall->pid,
                            stall->tid,
                            .request = stall->request};
    if (!stall->is_for_disk && id_map_get(&model->survey.followed, stall->request)) {
        record.name = json_repaired_string(stall->successor_name);
        record.fields = json_pack("{sI}", "to", (json_int_t)stall->successor);
    }
    keep_period(model, &record, NULL);
}

static void take_loss(void *context, const struct loss *loss)
{
    struct model *model = ((struct gathering *)context)->model;
    struct record record = {"loss", loss->from, GREATER(loss->from, loss->to), loss->pid, .tid = EVENT_NO_ID};
    if (loss->place != LOSS_TAP && loss->session == SESSION_USER)
        pile_offer(&model->piles[PILE_MOMENTS], score_of(model, &record), &record);
}

/* Lines have no times. They are given the last nanoseconds of the input, which keeps their order. */
static void keep_lines(struct model *model, uint32_t pid, char *text, size_t size)
{
    for (char *line = text, *end; line < text + size; line = end + 1) {
        end = memchr(line, '\n', (size_t)(text + size - line));
        end = end ? end : text + size;
        *end = '\0';
        line[strcspn(line, "\r")] = '\0';
        int64_t score = end - (text + size), time = time_add(model->walker->last, score);
        struct record record = {"output", time,        time,
                                pid,      EVENT_NO_ID, .name = json_from_long_text(line, LINE_CAPACITY)};
        if (text_starts_with(line, FRAME_PREFIX)) {
            line[LESSER(strcspn(line, "("), LINE_CAPACITY)] = '\0';
            record_set_method(&record, &model->stacks, line + strlen(FRAME_PREFIX));
        }
        pile_offer(&model->piles[PILE_OUTPUT], pid == model->walker->subject ? score + INT32_MAX : score, &record);
    }
}

/* A file that cannot be read has been named as damage already. */
static void read_output_of(struct model *model, size_t member, char *text)
{
    struct hosts *hosts = input_hosts(model->walker->input);
    const struct bundle *bundle = input_bundle(input_member(model->walker->input, member));
    for (size_t i = 0; i < bundle->count; i++) {
        struct bundle_file *file = bundle->files[i];
        size_t size = (size_t)LESSER(file->source.size, OUTPUT_TAIL);
        if (!text_starts_with(file->name, OUTPUT_FOLDER) ||
            !file->source.read_at(&file->source, file->source.size - size, text, size, NULL))
            continue;
        uint32_t pid = (uint32_t)strtoul(file->name + strlen(OUTPUT_FOLDER), NULL, 10);
        keep_lines(model, hosts ? hosts_pid(hosts, member, pid) : pid, text, size);
    }
}

static bool read_output(struct model *model, struct error *err)
{
    char *text = malloc(OUTPUT_TAIL + 1);
    for (size_t i = 0; text && input_member(model->walker->input, i); i++)
        read_output_of(model, i, text);
    bool is_read = text || error_no_memory(err);
    free(text);
    return is_read;
}

static void free_pending(void *record)
{
    record_free(record);
    free(record);
}

bool model_build(struct model *model, struct walker *walker, struct error *err)
{
    *model = (struct model){.walker = walker};
    for (size_t i = 0; i < PILE_COUNT; i++)
        model->piles[i] = pile_of(pile_sizes[i]);
    struct gathering gathering = {.model = model, .sighted = ITEM_SET_OF(int64_t, MOST_THREADS)};
    const struct observer observer = {.context = &gathering,
                                      .event = take_event,
                                      .derived = take_derived,
                                      .span = take_span,
                                      .sample = take_sample,
                                      .turn = take_turn,
                                      .stall = take_stall,
                                      .loss = take_loss};
    bool is_built =
        survey_take(&model->survey, walker, err) && walker_walk(walker, &observer, err) && read_output(model, err);
    pile_make_up_weights(&model->piles[PILE_SAMPLES]);
    pile_make_up_weights(&model->piles[PILE_ALLOCATIONS]);
    unfreed_finish(&gathering.unfreed, model);
    id_map_free(&gathering.pending, free_pending);
    item_set_free(&gathering.sighted);
    text_scratch_free(&gathering.scratch);
    return is_built;
}

void model_free(struct model *model)
{
    for (size_t i = 0; i < PILE_COUNT; i++)
        pile_free(&model->piles[i]);
    stack_table_free(&model->stacks);
    survey_free(&model->survey);
}
