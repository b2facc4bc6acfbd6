/* stand_ins.h: replaces each word that is not known to be harmless with another of the same length and kind.
 *
 * Equal words get equal stand-ins, and different ones different stand-ins while their length allows. A stand-in is made
 * from a random key and from how many other words came before, so nothing but its length follows from the word. */
#pragma once
#include "base/error.h"
#include "base/id_map.h"
#include "redact/words.h"

#define STAND_IN_LENGTHS 16

struct stand_ins {
    bool failed; /* Out of memory. */
    uint64_t replaced;
    uint64_t key;
    struct id_map numbers;    /* From a word's hash to its number, from 1. */
    struct id_map vocabulary; /* From a word's folded hash to what is known of it. */
    uint32_t counts[3][STAND_IN_LENGTHS];
};

/* On failure too, the caller frees them. */
bool stand_ins_start(struct stand_ins *stand_ins, struct error *err);
void stand_ins_free(struct stand_ins *stand_ins);

/* The words of a name in the program's code are disclosed anyway, so they may stay in messages and paths too. */
void stand_ins_learn_code(struct stand_ins *stand_ins, struct span name);
/* Those of a user's or a machine's name stay nowhere. */
void stand_ins_learn_private(struct stand_ins *stand_ins, struct span name);

void stand_ins_replace_all(struct stand_ins *stand_ins, struct span text);
/* Keeps common words only. */
void stand_ins_replace_unknown(struct stand_ins *stand_ins, struct span text);
/* Also keeps the code's words, types, stack frames, modules, times, amounts and small numbers. */
void stand_ins_replace_in_prose(struct stand_ins *stand_ins, struct span text);
/* Keeps all but literals and comments. Text that is no statement counts as prose. */
void stand_ins_replace_in_sql(struct stand_ins *stand_ins, struct span text);
/* For an address or an id that is not text. */
void stand_ins_replace_bytes(struct stand_ins *stand_ins, uint8_t *bytes, size_t size);
