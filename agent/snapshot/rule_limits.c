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
#define USUAL_ADMISSIONS 256
#define NEW_TOPICS_IN_COOLDOWN 4
#define ANY_PROCESS 0 /* Where a saved admission does not say. */

struct admission {
    int64_t time;
    uint32_t process, topic;
    bool is_repeat; /* Its topic had fired before. */
    bool is_joined; /* It went into another topic's snapshot, so it does not count against max. */
};

struct rule_history {
    char *name;
    int64_t horizon;              /* The longest cooldown or window that it has used. */
    struct admission *admissions; /* In their order. */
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
        free(history->admissions);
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

/* Other hosts' requests have limits of their own, even beside a local rule with their name. */
static const char *name_of(const struct firing *firing)
{
    return firing->is_remote ? "(other hosts)" : firing->rule;
}

/* Firings may come a little out of order, so nearness counts in both directions. */
static bool is_near(const struct admission *admission, int64_t time, int64_t distance)
{
    return admission->time > time_add(time, -distance) && admission->time < time_add(time, distance);
}

static bool is_expired(const struct rule_history *history, int64_t now)
{
    for (size_t i = 0; i < history->count; i++)
        if (is_near(&history->admissions[i], now, history->horizon))
            return false;
    return true;
}

static bool drop_if_expired(void *value, void *now)
{
    struct rule_history *history = value;
    if (!is_expired(history, *(int64_t *)now))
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

static bool add_admission(struct rule_history *history, struct admission admission)
{
    if (!ARRAY_RESERVE(history->admissions, history->capacity, history->count + 1))
        return false;
    history->admissions[history->count++] = admission;
    return true;
}

static void forget_old_admissions(struct rule_history *history, int64_t now, size_t most)
{
    size_t kept = 0;
    for (size_t i = history->count > most ? history->count - most : 0; i < history->count; i++)
        if (history->admissions[i].time > time_add(now, -history->horizon))
            history->admissions[kept++] = history->admissions[i];
    history->count = kept;
}

static struct admission admission_of(const struct rule_history *history, const struct firing *firing)
{
    struct admission own = {firing->time, (uint32_t)name_hash(firing->subject.name) | 1, firing->topic, false, false};
    for (size_t i = 0; own.topic && i < history->count; i++) {
        const struct admission *each = &history->admissions[i];
        own.is_repeat |= each->topic == own.topic && is_near(each, own.time, history->horizon);
        own.is_joined |= !each->is_joined && each->process == own.process && each->topic != own.topic &&
                         each->time <= own.time && is_near(each, own.time, firing->options.after);
    }
    return own;
}

static bool is_cooling_down(const struct rule_history *history, const struct admission *own, int64_t cooldown)
{
    size_t new_topics = 0;
    for (size_t i = 0; i < history->count; i++) {
        const struct admission *each = &history->admissions[i];
        if (!is_near(each, own->time, cooldown) || (each->process != own->process && each->process != ANY_PROCESS))
            continue;
        if (!own->topic || !each->topic || each->topic == own->topic)
            return true;
        new_topics += !each->is_repeat;
    }
    return new_topics >= NEW_TOPICS_IN_COOLDOWN;
}

static bool is_spent(const struct rule_history *history, const struct admission *own, struct rate max)
{
    size_t count = 0, repeats = 0;
    for (size_t i = 0; i < history->count; i++) {
        const struct admission *each = &history->admissions[i];
        if (!is_near(each, own->time, max.window) || each->is_joined)
            continue;
        count += !each->is_repeat || !own->topic || each->topic == own->topic;
        repeats += each->is_repeat;
    }
    return max.count && (count >= max.count || (own->is_repeat && repeats >= 2 * (size_t)max.count));
}

enum limit_verdict rule_limits_admit(struct rule_limits *limits, const struct firing *firing)
{
    const struct rule_options *options = &firing->options;
    if (options->worst || (!options->cooldown && !options->max.count))
        return LIMIT_ALLOWED;
    /* A firing that cannot be counted is refused: the limits are there to protect the host. */
    struct rule_history *history = history_of(&limits->rules, name_of(firing), firing->time);
    if (!history)
        return LIMIT_MAX;
    struct admission own = admission_of(history, firing);
    /* Only the cooldown bounds how many may join. */
    own.is_joined &= options->cooldown >= options->after;
    if (is_cooling_down(history, &own, options->cooldown))
        return LIMIT_COOLDOWN;
    if (is_spent(history, &own, options->max))
        return LIMIT_MAX;
    int64_t horizon = GREATER(options->cooldown, options->max.count ? options->max.window : 0);
    history->horizon = GREATER(history->horizon, horizon);
    size_t most = (size_t)options->max.count * 3 * (own.topic ? NEW_TOPICS_IN_COOLDOWN : 1);
    forget_old_admissions(history, firing->time, USUAL_ADMISSIONS + most);
    return add_admission(history, own) ? LIMIT_ALLOWED : LIMIT_MAX;
}

void rule_limits_refund(struct rule_limits *limits, const struct firing *firing)
{
    struct rule_history *history = id_map_get(&limits->rules, name_hash(name_of(firing)));
    for (size_t i = history ? history->count : 0; i-- > 0;) {
        struct admission *each = &history->admissions[i];
        if (each->time == firing->time) {
            memmove(each, each + 1, (--history->count - i) * sizeof *each);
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
    json_t *ages = json_array(), *keys = json_array();
    bool ok = true;
    for (size_t i = 0; i < history->count; i++) {
        const struct admission *each = &history->admissions[i];
        int64_t age = each->time < now ? now - GREATER(each->time, 0) : 0;
        if (age >= history->horizon)
            continue;
        json_t *key = json_pack("{sI sI sb sb}", "process", (json_int_t)each->process, "topic", (json_int_t)each->topic,
                                "repeat", each->is_repeat, "joined", each->is_joined);
        ok = json_array_append_new(keys, key) == 0 && json_array_append_new(ages, json_integer(age)) == 0 && ok;
    }
    return json_pack("{so sI so so}", "name", ok ? json_repaired_string(history->name) : NULL, "horizon",
                     (json_int_t)history->horizon, "ages", ages, "keys", keys);
}

void rule_limits_encode(const struct rule_limits *limits, struct buffer *out)
{
    int64_t now = clock_now();
    json_t *rules = json_array();
    size_t position = 0;
    for (const struct rule_history *history; (history = id_map_next(&limits->rules, &position, NULL));)
        if (!is_expired(history, now))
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
        const json_t *key = json_array_get(json_object_get(rule, "keys"), index);
        struct admission admission = {time_add(saved_at, -json_integer_value(age)),
                                      (uint32_t)json_count_of(key, "process"), (uint32_t)json_count_of(key, "topic"),
                                      json_is_true(json_object_get(key, "repeat")),
                                      json_is_true(json_object_get(key, "joined"))};
        if (!add_admission(history, admission))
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
    if (file_read_whole(path, MAX_FILE_SIZE, &text, err) &&
        !(document = json_parse(buffer_text(&text), text.size, 4 * MAX_FILE_SIZE, err)))
        error_wrap(err, "%s", path);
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
