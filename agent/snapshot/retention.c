#include "snapshot/retention.h"
#include "base/id_map.h"
#include <stdlib.h>

/* What one rule has among the snapshots that stay. Tests and other hosts' requests are not counted. */
struct holding {
    size_t count;
    uint64_t bytes;
    uint32_t worst; /* As its newest snapshot says. */
};

struct plan {
    struct catalog *catalog;
    struct id_map holdings;
    const struct catalog_entry *first_recovered, *latest_recovered;
    size_t count;
    uint64_t bytes;
};

static size_t counted_claims(const struct catalog_entry *entry)
{
    return entry->kind == SNAPSHOT_TEST || entry->kind == SNAPSHOT_FLEET ? 0 : entry->claim_count;
}

static struct holding *holding_of(const struct plan *plan, const struct claim *claim)
{
    return id_map_get(&plan->holdings, claim->rule);
}

static bool count_entry(struct plan *plan, const struct catalog_entry *entry)
{
    plan->count++;
    plan->bytes += entry->bytes;
    if (entry->kind == SNAPSHOT_RECOVERED) {
        plan->first_recovered = plan->first_recovered ? plan->first_recovered : entry;
        plan->latest_recovered = entry;
    }
    for (size_t i = 0; i < counted_claims(entry); i++) {
        struct holding *holding = holding_of(plan, &entry->claims[i]);
        if (!holding &&
            (!(holding = calloc(1, sizeof *holding)) || !id_map_put(&plan->holdings, entry->claims[i].rule, holding))) {
            free(holding);
            return false;
        }
        holding->count++;
        holding->bytes += entry->bytes;
        holding->worst = entry->claims[i].worst;
    }
    return true;
}

static void give_way(struct plan *plan, struct catalog_entry *entry)
{
    entry->gives_way = true;
    plan->count--;
    plan->bytes -= entry->bytes;
    for (size_t i = 0; i < counted_claims(entry); i++) {
        struct holding *holding = holding_of(plan, &entry->claims[i]);
        holding->count--;
        holding->bytes -= entry->bytes;
    }
}

/* How many snapshots of the claim's rule are worse than this one. Of two equals the older is. */
static size_t count_worse(const struct catalog *catalog, const struct catalog_entry *entry, const struct claim *claim)
{
    size_t count = 0;
    for (const struct catalog_entry *other = catalog->entries; other < catalog->entries + catalog->count; other++) {
        for (size_t i = 0; i < counted_claims(other); i++) {
            const struct claim *rival = &other->claims[i];
            if (rival->rule == claim->rule && rival->worst)
                count += rival->score > claim->score || (rival->score == claim->score && other < entry);
        }
    }
    return count;
}

static bool is_outranked(const struct plan *plan, const struct catalog_entry *entry)
{
    for (size_t i = 0; i < counted_claims(entry); i++) {
        const struct claim *claim = &entry->claims[i];
        const struct holding *holding = holding_of(plan, claim);
        if (!claim->worst || !holding->worst || holding->count <= holding->worst ||
            count_worse(plan->catalog, entry, claim) < holding->worst)
            return false;
    }
    return counted_claims(entry) > 0;
}

/* The claim of the rule that would miss this snapshot most, or NULL when it may not give way. */
static const struct claim *rarest_claim(const struct plan *plan, const struct catalog_entry *entry)
{
    if (entry == plan->first_recovered || entry == plan->latest_recovered)
        return NULL;
    const struct claim *rarest = NULL;
    for (size_t i = 0; i < entry->claim_count; i++)
        if (!rarest || holding_of(plan, &entry->claims[i])->count < holding_of(plan, rarest)->count)
            rarest = &entry->claims[i];
    return rarest && holding_of(plan, rarest)->count > 1 ? rarest : NULL;
}

/* Whether a later snapshot's claim should go before an earlier one's. */
static bool goes_before(const struct plan *plan, const struct claim *later, const struct claim *earlier)
{
    if (later->rule == earlier->rule)
        return later->worst && earlier->worst && later->score < earlier->score;
    const struct holding *ours = holding_of(plan, later), *theirs = holding_of(plan, earlier);
    return ours->count != theirs->count ? ours->count > theirs->count : ours->bytes > theirs->bytes;
}

/* Snapshots give way class by class. */
enum class { CLASS_TEST, CLASS_REMOTE, CLASS_REMOTE_OWED, CLASS_LOCAL, CLASS_OWED };

static enum class class_of(const struct catalog_entry *entry) {
    if (entry->kind == SNAPSHOT_FLEET) return entry->is_owed ? CLASS_REMOTE_OWED : CLASS_REMOTE;
    if (entry->is_owed) return CLASS_OWED;
    return entry->kind == SNAPSHOT_TEST ? CLASS_TEST : CLASS_LOCAL;
}

static struct catalog_entry *next_in_class(const struct plan *plan, enum class class)
{
    struct catalog_entry *chosen = NULL;
    const struct claim *chosen_claim = NULL;
    for (size_t i = 0; i + 1 < plan->catalog->count; i++) {
        struct catalog_entry *entry = &plan->catalog->entries[i];
        if (entry->gives_way || entry->is_unreadable || class_of(entry) != class)
            continue;
        if (entry->kind == SNAPSHOT_TEST || entry->kind == SNAPSHOT_FLEET)
            return entry;
        const struct claim *claim = rarest_claim(plan, entry);
        if (claim && (!chosen || goes_before(plan, claim, chosen_claim))) {
            chosen = entry;
            chosen_claim = claim;
        }
    }
    return chosen;
}

/* None of this host's own gives way to another host's request. */
static struct catalog_entry *next_to_go(const struct plan *plan)
{
    bool is_for_remote = plan->catalog->entries[plan->catalog->count - 1].kind == SNAPSHOT_FLEET;
    struct catalog_entry *chosen = NULL;
    for (enum class class = 0; !chosen && class <= (is_for_remote ? CLASS_REMOTE_OWED : CLASS_OWED); class ++)
        chosen = next_in_class(plan, class);
    return chosen;
}

static enum retention_outcome decide(struct plan *plan, uint64_t max_total)
{
    struct catalog *catalog = plan->catalog;
    for (size_t i = 0; i < catalog->count; i++) {
        catalog->entries[i].gives_way = false;
        if (!count_entry(plan, &catalog->entries[i]))
            return RETENTION_NO_MEMORY;
    }
    if (catalog->count && is_outranked(plan, &catalog->entries[catalog->count - 1]))
        return RETENTION_OUTRANKED;
    for (size_t i = 0; i + 1 < catalog->count; i++)
        if (is_outranked(plan, &catalog->entries[i]))
            give_way(plan, &catalog->entries[i]);
    while (plan->bytes > max_total || plan->count > RETENTION_MAX_SNAPSHOTS) {
        struct catalog_entry *entry = next_to_go(plan);
        if (!entry)
            return RETENTION_NO_ROOM;
        give_way(plan, entry);
    }
    return RETENTION_FITS;
}

enum retention_outcome retention_plan(struct catalog *catalog, uint64_t max_total)
{
    struct plan plan = {.catalog = catalog};
    enum retention_outcome outcome = decide(&plan, max_total);
    id_map_free(&plan.holdings, free);
    return outcome;
}
