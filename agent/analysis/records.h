/* records.h: the one shape in which analysers see all that happened, and bounded piles of it. */
#pragma once
#include "analysis/item_set.h"
#include "analysis/ranking.h"
#include "analysis/symbols.h"
#include "event/value.h"

struct record {
    const char *kind; /* Static, or the walker's. */
    int64_t start, end;
    uint32_t pid, tid;
    uint64_t request;
    double weight; /* 0 for none. */
    double chance; /* In a pile that is sampled: how much likelier it is to be kept than the least likely. */
    bool is_open;
    json_t *name, *fields; /* Each may be NULL. */
    uint32_t *stack;       /* Its depth, then indexes of frames, innermost first. May be NULL. */
};

/* The frames and stacks of all records. Zeroed, it is empty. */
struct stack_table {
    json_t *frames; /* [{"name", "own", "kind"}] */
    struct id_map by_key;
};

/* Keeps the records with the highest scores. */
struct pile {
    struct ranking ranking;
    bool has_overflowed;
};

struct pile pile_of(size_t most);
bool pile_would_keep(struct pile *pile, int64_t score);
/* Takes over what the record owns. */
void pile_offer(struct pile *pile, int64_t score, struct record *record);
/* A score that makes the pile a fair sample, in which records with a higher `chance` are likelier. */
int64_t record_lot(const struct record *record);
/* For such a pile: has the weights of those that were kept stand for those that were not. */
void pile_make_up_weights(struct pile *pile);
void pile_free(struct pile *pile);

/* Adds the event's numbers, truths and texts to the record's fields. Long texts are cut. */
void record_add_fields(struct record *record, const struct event *event, struct buffer *scratch);
void record_set_stack(struct record *record, struct stack_table *table, struct symbol_stack stack);
/* A stack of one .NET method, as an exception's text spells it. */
void record_set_method(struct record *record, struct stack_table *table, const char *method);
void record_free(struct record *record);
void stack_table_free(struct stack_table *table);
