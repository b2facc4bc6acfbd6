#include "format/nettrace/survey.h"
#include "base/array.h"
#include "base/units.h"
#include <inttypes.h>
#include <stdlib.h>

#define MAX_BLOCK ((size_t)(16 * MEGABYTE))
#define READ_AHEAD ((size_t)(256 * KILOBYTE))
#define SEARCH_STEP ((size_t)(4 * KILOBYTE))
#define SEARCH_OVERLAP 8
#define STRETCH (64 * KILOBYTE)

/* Gives the bytes from the walk's offset on: at least `wanted`, or all that the file has left. */
static bool see(struct nettrace_walk *walk, size_t wanted, struct cursor *out, struct error *err)
{
    uint64_t left = walk->source->size - walk->offset;
    if (!walk->window.data || walk->offset + LESSER(wanted, left) > walk->window_offset + walk->window.size) {
        size_t size = (size_t)LESSER(wanted + READ_AHEAD, left);
        buffer_clear(&walk->window);
        if (!buffer_reserve(&walk->window, size))
            return error_no_memory(err);
        if (size && !walk->source->read_at(walk->source, walk->offset, walk->window.data, size, err))
            return false;
        walk->window.size = size;
        walk->window_offset = walk->offset;
    }
    size_t skipped = (size_t)(walk->offset - walk->window_offset);
    *out = cursor_over(walk->window.data + skipped, walk->window.size - skipped);
    return true;
}

static bool skip_to_block(struct nettrace_walk *walk, struct error *err)
{
    for (walk->offset++; walk->source->size - walk->offset > SEARCH_OVERLAP;) {
        struct cursor bytes = {0};
        if (!see(walk, SEARCH_STEP, &bytes, err))
            return false;
        size_t size = cursor_left(&bytes), at = nettrace_find_block(bytes.at, size);
        walk->offset += at < size ? at : size - SEARCH_OVERLAP;
        if (at < size)
            return true;
    }
    walk->has_ended = true;
    return true;
}

/* *damage has a cause when no whole object lies at the walk's offset. */
static bool frame_here(struct nettrace_walk *walk, struct nettrace_object *out, struct error *damage, struct error *err)
{
    uint64_t left = walk->source->size - walk->offset;
    for (size_t wanted = 1; wanted <= left; wanted = out->extent) {
        struct cursor bytes = {0};
        if (!see(walk, wanted, &bytes, err))
            return false;
        size_t size = cursor_left(&bytes);
        enum nettrace_framing framing = walk->translator
                                            ? v6_frame(walk->offset, bytes.at, size, out, damage)
                                            : nettrace_frame(walk->offset, bytes.at, size, MAX_BLOCK, out, damage);
        if (framing == NETTRACE_WHOLE && out->kind == NETTRACE_END && left > out->extent)
            error_set(damage, CAUSE_DAMAGED, "an end mark comes before the end of the file");
        if (framing != NETTRACE_SHORT)
            return true;
    }
    error_set(damage, CAUSE_DAMAGED, "the file is cut short, %s", left ? "within a block" : "with no end mark");
    return true;
}

static bool translate(struct nettrace_walk *walk, struct nettrace_object *object, struct error *err)
{
    struct error damage;
    if (object->kind != NETTRACE_UNTRANSLATED || v6_translate(walk->translator, object, &damage))
        return true;
    if (walk->object_offset == 0 || damage.cause == CAUSE_MEMORY)
        return error_set(err, damage.cause, "%s: offset %" PRIu64 ": %s", walk->source->name, walk->object_offset,
                         damage.message);
    if (walk->told)
        reader_note_damage(walk->told, walk->source, walk->object_offset, "%s", damage.message);
    return true;
}

enum read_result nettrace_walk_next(struct nettrace_walk *walk, struct nettrace_object *out, struct error *err)
{
    while (!walk->has_ended) {
        struct error damage;
        damage.cause = CAUSE_NONE;
        if (!frame_here(walk, out, &damage, err))
            return READ_FAILED;
        walk->object_offset = walk->offset;
        if (damage.cause == CAUSE_NONE) {
            walk->offset += out->extent;
            walk->has_ended = out->kind == NETTRACE_END;
            return walk->has_ended ? READ_END : translate(walk, out, err) ? READ_EVENT : READ_FAILED;
        }
        if (walk->offset == 0) {
            error_set(err, damage.cause, "%s: offset 0: %s", walk->source->name, damage.message);
            return READ_FAILED;
        }
        if (walk->told)
            reader_note_damage(walk->told, walk->source, walk->offset, "%s", damage.message);
        /* Nothing marks where a block of version 6 begins. */
        walk->has_ended = walk->translator || walk->offset == walk->source->size;
        if (!walk->has_ended && !skip_to_block(walk, err))
            return READ_FAILED;
    }
    return READ_END;
}

static bool learn_names(struct nettrace_survey *survey, const struct nettrace_type *type,
                        const struct nettrace_record *record)
{
    struct event event;
    nettrace_make_event(&survey->decoder.trace, record, type->schema, NULL, &event);
    event.pid = nettrace_survey_pid(survey, record);
    return nettrace_processes_learn(&survey->processes, &event);
}

static bool survey_events(struct nettrace_survey *survey, const struct nettrace_object *block, uint64_t *earliest,
                          struct error *err)
{
    struct nettrace_records records = nettrace_records_over(block->body, block->size);
    const struct nettrace_record *record = &records.current;
    uint32_t undescribed = 0;
    while (nettrace_records_next(&records)) {
        nettrace_count(&survey->decoder, record);
        *earliest = LESSER(*earliest, record->ticks);
        const struct nettrace_type *type = nettrace_type_of(&survey->decoder, record->type);
        if (!type)
            undescribed++;
        else if (type->names_the_process && !learn_names(survey, type, record))
            return error_no_memory(err);
    }
    if (records.rest.failed)
        return error_set(err, CAUSE_DAMAGED, "an event block is garbled");
    return !undescribed ||
           error_set(err, CAUSE_DAMAGED, "%" PRIu32 " events are of a type that nothing describes", undescribed);
}

static bool survey_object(struct nettrace_survey *survey, const struct nettrace_object *object, uint64_t offset,
                          struct error *err)
{
    uint64_t ticks = 0;
    switch (object->kind) {
    case NETTRACE_TRACE:
        return nettrace_read_trace(object, &survey->decoder.trace, err);
    case NETTRACE_METADATA:
        return nettrace_decode_metadata(&survey->decoder, object, err);
    case NETTRACE_EVENTS:
        return survey_events(survey, object, &survey->earliest[offset / STRETCH], err);
    case NETTRACE_SEQUENCE_POINT:
        return nettrace_decode_sequence_point(&survey->decoder, object, &ticks, err);
    case NETTRACE_UNKNOWN_BLOCK:
        return error_set(err, CAUSE_DAMAGED, "a block is of an unknown kind");
    default:
        return true;
    }
}

static bool survey_objects(struct nettrace_survey *survey, struct nettrace_walk *walk, struct error *err)
{
    struct nettrace_object object;
    enum read_result result = READ_END;
    while ((result = nettrace_walk_next(walk, &object, err)) == READ_EVENT) {
        struct error damage;
        if (survey_object(survey, &object, walk->object_offset, &damage))
            continue;
        if (object.kind == NETTRACE_TRACE || damage.cause == CAUSE_MEMORY)
            return error_set(err, damage.cause, "%s: offset %" PRIu64 ": %s", walk->source->name, walk->object_offset,
                             damage.message);
        reader_note_damage(walk->told, walk->source, walk->object_offset, "%s", damage.message);
    }
    return result == READ_END;
}

static void count_gap(struct nettrace_decoder *decoder, const struct nettrace_gap *gap)
{
    CONTAINER_OF(decoder, struct nettrace_survey, decoder)->lost += gap->count;
}

/* The name that the agent recorded wins over a guess from the command line. */
static bool take_recorded_name(struct nettrace_survey *survey, struct error *err)
{
    size_t position = 0;
    for (const struct nettrace_type *type; (type = id_map_next(&survey->decoder.types, &position, NULL));)
        if (strcmp(type->schema->provider, NETTRACE_PROCESS_NAME_PROVIDER) == 0 &&
            !nettrace_processes_name(&survey->processes, survey->decoder.trace.pid, type->schema->name))
            return error_no_memory(err);
    return true;
}

static bool find_version(struct nettrace_survey *survey, struct nettrace_walk *walk, struct error *err)
{
    struct cursor head = {0};
    if (!see(walk, V6_SIGNATURE_SIZE, &head, err))
        return false;
    survey->translator.decoder = &survey->decoder;
    survey->is_version_6 = v6_recognise(head.at, cursor_left(&head));
    walk->translator = survey->is_version_6 ? &survey->translator : NULL;
    return true;
}

bool nettrace_survey_run(struct nettrace_survey *survey, struct byte_source *source, struct reader *told,
                         struct error *err)
{
    size_t stretches = (size_t)(source->size / STRETCH) + 1;
    *survey = (struct nettrace_survey){.decoder.on_gap = count_gap, .earliest = malloc(stretches * sizeof(uint64_t))};
    if (!survey->earliest)
        return error_no_memory(err);
    memset(survey->earliest, 0xFF, stretches * sizeof(uint64_t));

    struct nettrace_walk walk = {.source = source, .told = told};
    bool ok = find_version(survey, &walk, err) && survey_objects(survey, &walk, err);
    v6_translator_rewind(&survey->translator);
    buffer_free(&walk.window);
    for (size_t i = stretches - 1; i > 0; i--)
        survey->earliest[i - 1] = LESSER(survey->earliest[i - 1], survey->earliest[i]);
    return ok && take_recorded_name(survey, err);
}

uint64_t nettrace_survey_earliest(const struct nettrace_survey *survey, uint64_t offset)
{
    return survey->earliest[offset / STRETCH];
}

void nettrace_survey_free(struct nettrace_survey *survey)
{
    nettrace_decoder_free(&survey->decoder);
    v6_translator_free(&survey->translator);
    nettrace_processes_free(&survey->processes);
    free(survey->earliest);
}
