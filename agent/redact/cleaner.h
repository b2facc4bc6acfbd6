/* cleaner.h: cleans one value where it lies: a field's text, a JSON document, or bytes of unknown meaning.
 *
 * Everything is shown to it twice. The first time it learns secrets and the code's words, and the result is dropped. */
#pragma once
#include "redact/encodings.h"
#include "redact/field_kinds.h"
#include "redact/secrets.h"
#include "redact/stand_ins.h"

#define CLEANER_DEPTH 4 /* Of encodings within encodings. */
#define CLEANER_NAME_CAPACITY 128

struct field_class {
    enum field_kind kind;
    enum secrecy secrecy;
};

struct cleaner {
    bool redacts; /* Else it removes only secrets. */
    bool failed;  /* Out of memory. */
    struct secrets secrets;
    struct stand_ins stand_ins;
    uint64_t emptied;   /* Values of unknown meaning. */
    uint64_t of_others; /* Events of other processes than the targets. */

    /* Private. */
    struct id_map classes;
    struct buffer decoded[CLEANER_DEPTH], payload;
    size_t depth;
};

/* The fields of one event or document, in their order. A text can name the next: a dictionary's key, or an option. */
struct field_run {
    const char *scope;
    uint64_t scope_hash;
    char key[CLEANER_NAME_CAPACITY];
    enum secrecy of_next;
};

bool cleaner_start(struct cleaner *cleaner, bool redacts, struct error *err); /* Free it on failure too. */
void cleaner_end_learning(struct cleaner *cleaner);
bool cleaner_has_failed(const struct cleaner *cleaner);
void cleaner_free(struct cleaner *cleaner);

struct field_run field_run_begin(const char *scope);
/* `names` are those of the fields that hold the value, outermost first; some may be NULL. */
struct field_class cleaner_classify(struct cleaner *cleaner, const struct field_run *run, const char *const *names,
                                    size_t depth);

void clean_text(struct cleaner *cleaner, struct field_class class, struct span text);
/* The next text of a run. */
void clean_field(struct cleaner *cleaner, struct field_run *run, const char *const *names, size_t depth,
                 struct span text);
/* Text that is not JSON after all is still cleaned. */
void clean_json(struct cleaner *cleaner, const char *scope, struct span text);
/* Removes secrets from what looks like text in either encoding. */
void clean_embedded_texts(struct cleaner *cleaner, uint8_t *bytes, size_t size);
/* The same, but --redact empties them. */
void clean_unknown_bytes(struct cleaner *cleaner, uint8_t *bytes, size_t size);

/* Gives stored text as UTF-8, to be cleaned and then put back by cleaner_store. */
struct span cleaner_load(struct cleaner *cleaner, enum stored_form form, const uint8_t *stored, size_t size);
void cleaner_store(struct cleaner *cleaner, enum stored_form form, uint8_t *stored, size_t size);
