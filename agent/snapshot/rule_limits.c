#include "snapshot/rule_limits.h"
#include "base/array.h"
#include "base/id_map.h"
#include "base/json.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "os/boot.h"
#include "os/clock.h"
#include "os/file.h"
#include <stdlib.h>
#include <uv.h>
#include <xxhash.h>

#define LIMITS_FORMAT 1
#define MAX_RULES 4096
#define MAX_FILE_SIZE (64 * MEGABYTE)
/* Remembered for each rule, or as many as its `max` allows if that is more. */
#define USUAL_TIMES 256

struct rule_history {
    char *name;
    int64_t horizon; /* The longest cooldown or window that it has used. */
    int64_t *times;  /* In the order of admission. */
    size_t count, capacity;
};

struct rule_limits {
    struct id_map rules;
};

struct rule_limits *rule_limits_create(void)
{
    return calloc(1, sizeof(struct rule_limits));
}

static void history_free(void *value)
{
    struct rule_history *history = value;
    if (history) {
        free(history->name);
        free(history->times);
    }
    free(history);
}

void rule_limits_free(struct rule_limits *limits)
{
    if (limits)
        id_map_free(&limits->rules, history_free);
    free(limits);
}

static uint64_t name_hash(const char *name)
{
    return XXH3_64bits(name, strlen(name));
}

/* Firings may come a little out of order, so nearness counts in both directions. */
static size_t count_near(const struct rule_history *history, int64_t time, int64_t distance)
{
    size_t count = 0;
    for (size_t i = 0; i < history->count; i++)
        count += history->times[i] > time_add(time, -distance) && history->times[i] < time_add(time, distance);
    return count;
}

static bool drop_if_expired(void *value, void *now)
{
    struct rule_history *history = value;
    if (count_near(history, *(int64_t *)now, history->horizon) > 0)
        return false;
    history_free(history);
    return true;
}

static struct rule_history *history_of(struct id_map *rules, const char *name, int64_t now)
{
    struct rule_history *history = id_map_get(rules, name_hash(name));
    if (history)
        return history;
    if (rules->count >= MAX_RULES)
        id_map_sweep(rules, drop_if_expired, &now);
    history = rules->count < MAX_RULES ? calloc(1, sizeof *history) : NULL;
    if (history && (history->name = text_copy(name)) && id_map_put(rules, name_hash(name), history))
        return history;
    history_free(history);
    return NULL;
}

static bool add_time(struct rule_history *history, int64_t time)
{
    if (!ARRAY_RESERVE(history->times, history->capacity, history->count + 1))
        return false;
    history->times[history->count++] = time;
    return true;
}

static void forget_old_times(struct rule_history *history, int64_t now, size_t most)
{
    size_t kept = 0;
    for (size_t i = history->count > most ? history->count - most : 0; i < history->count; i++)
        if (history->times[i] > time_add(now, -history->horizon))
            history->times[kept++] = history->times[i];
    history->count = kept;
}

enum limit_verdict rule_limits_admit(struct rule_limits *limits, const struct firing *firing)
{
    const struct rule_options *options = &firing->options;
    if (options->worst || (!options->cooldown && !options->max.count))
        return LIMIT_ALLOWED;
    /* A firing that cannot be counted is refused: the limits are there to protect the host. */
    struct rule_history *history = history_of(&limits->rules, firing->rule, firing->time);
    if (!history)
        return LIMIT_MAX;
    if (count_near(history, firing->time, options->cooldown) > 0)
        return LIMIT_COOLDOWN;
    if (options->max.count && count_near(history, firing->time, options->max.window) >= options->max.count)
        return LIMIT_MAX;
    int64_t horizon = GREATER(options->cooldown, options->max.count ? options->max.window : 0);
    history->horizon = GREATER(history->horizon, horizon);
    forget_old_times(history, firing->time, GREATER(USUAL_TIMES, options->max.count));
    return add_time(history, firing->time) ? LIMIT_ALLOWED : LIMIT_MAX;
}

void rule_limits_refund(struct rule_limits *limits, const struct firing *firing)
{
    struct rule_history *history = id_map_get(&limits->rules, name_hash(firing->rule));
    for (size_t i = history ? history->count : 0; i-- > 0;) {
        if (history->times[i] == firing->time) {
            memmove(history->times + i, history->times + i + 1, (--history->count - i) * sizeof *history->times);
            return;
        }
    }
}

/* Negative when it is unknown. */
static int64_t uptime(void)
{
    double seconds;
    return uv_uptime(&seconds) == 0 ? (int64_t)(seconds * (double)SECOND) : -1;
}

/* Times are saved as ages, since event time is set anew from the wall clock at each start. */
static json_t *history_to_json(const struct rule_history *history, int64_t now)
{
    json_t *ages = json_array();
    for (size_t i = 0; i < history->count; i++) {
        int64_t age = history->times[i] < now ? now - GREATER(history->times[i], 0) : 0;
        if (age < history->horizon && json_array_append_new(ages, json_integer(age)) != 0) {
            json_decref(ages);
            return NULL;
        }
    }
    return json_pack("{so sI so}", "name", json_repaired_string(history->name), "horizon", (json_int_t)history->horizon,
                     "ages", ages);
}

void rule_limits_encode(const struct rule_limits *limits, struct buffer *out)
{
    int64_t now = clock_now();
    json_t *rules = json_array();
    size_t position = 0;
    for (const struct rule_history *history; (history = id_map_next(&limits->rules, &position, NULL));)
        if (count_near(history, now, history->horizon) > 0)
            out->failed |= json_array_append_new(rules, history_to_json(history, now)) != 0;
    json_t *document = json_pack("{si ss sI sI so}", "format", LIMITS_FORMAT, "boot", boot_id().text, "uptime",
                                 (json_int_t)uptime(), "wall", (json_int_t)clock_wall(), "rules", rules);
    json_append_compact(out, document);
    buffer_append_u8(out, '\n');
    json_decref(document);
}

/* Within one boot the uptime tells exactly. Across boots only the wall clock does, and it cannot have been less than
 * this boot's uptime. */
static int64_t time_since_saved(const json_t *document)
{
    struct boot_id boot = boot_id();
    int64_t up = uptime(), saved_up = json_count_of(document, "uptime");
    const char *saved_boot = json_text_of(document, "boot");
    bool is_same_boot = strcmp(saved_boot, boot.text) == 0;
    if (boot.text[0] && is_same_boot && saved_up >= 0 && up >= saved_up)
        return up - saved_up;
    int64_t by_wall = time_add(clock_wall(), -GREATER(json_count_of(document, "wall"), 0));
    return GREATER(by_wall, is_same_boot ? 0 : GREATER(up, 0));
}

static bool load_rule(struct id_map *rules, const json_t *rule, int64_t saved_at, struct error *err)
{
    const json_t *ages = json_object_get(rule, "ages"), *age;
    if (!json_is_string(json_object_get(rule, "name")) || !json_is_array(ages) || json_count_of(rule, "horizon") <= 0)
        return error_set(err, CAUSE_DAMAGED, "a rule lacks its name, horizon or ages");
    struct rule_history *history = history_of(rules, json_text_of(rule, "name"), saved_at);
    if (!history)
        return error_set(err, CAUSE_DAMAGED, "it has too many rules");
    history->horizon = json_count_of(rule, "horizon");
    size_t index;
    json_array_foreach (ages, index, age) {
        if (!json_is_integer(age) || json_integer_value(age) < 0)
            return error_set(err, CAUSE_DAMAGED, "an age is not a whole number");
        if (!add_time(history, time_add(saved_at, -json_integer_value(age))))
            return error_no_memory(err);
    }
    return true;
}

static bool load_rules(struct id_map *rules, const json_t *document, struct error *err)
{
    long long format = json_count_of(document, "format");
    if (format > LIMITS_FORMAT)
        return error_set(err, CAUSE_TOO_NEW, "it is in format %lld and this release knows format %d", format,
                         LIMITS_FORMAT);
    const json_t *list = json_object_get(document, "rules"), *rule;
    if (format < 1 || !json_is_array(list))
        return error_set(err, CAUSE_DAMAGED, "it is not a file of limits");
    int64_t saved_at = time_add(clock_now(), -time_since_saved(document));
    size_t index;
    json_array_foreach (list, index, rule)
        if (!load_rule(rules, rule, saved_at, err))
            return false;
    return true;
}

static json_t *read_document(const char *path, struct error *err)
{
    struct buffer text = {0};
    json_t *document = NULL;
    json_error_t fault;
    if (file_read_whole(path, MAX_FILE_SIZE, &text, err) &&
        !(document = json_loadb(buffer_text(&text), text.size, 0, &fault)))
        error_set(err, CAUSE_DAMAGED, "%s: offset %d: %s", path, fault.position, fault.text);
    buffer_free(&text);
    return document;
}

bool rule_limits_load(struct rule_limits *limits, const char *path, struct error *err)
{
    if (!path_exists(path))
        return true;
    json_t *document = read_document(path, err);
    if (!document)
        return false;
    struct id_map rules = {0};
    bool loaded = load_rules(&rules, document, err) || error_wrap(err, "%s", path);
    json_decref(document);
    id_map_free(loaded ? &limits->rules : &rules, history_free);
    if (loaded)
        limits->rules = rules;
    return loaded;
}
