/* translator.h: turns the blocks of a version 6 file into version 4's, so that one reader serves both and the live
 * stream pays nothing for it. A translated record's `thread` holds the process's id above the thread's. */
#pragma once
#include "format/nettrace/decoder.h"
#include "format/nettrace/v6/tables.h"

#define V6_SIGNATURE_SIZE 12
#define V6_BLOCK_HEADER_SIZE 4 /* Its last byte is the kind. */

enum v6_block_kind {
    V6_BLOCK_END,
    V6_BLOCK_TRACE,
    V6_BLOCK_EVENTS,
    V6_BLOCK_METADATA,
    V6_BLOCK_SEQUENCE_POINT,
    V6_BLOCK_STACKS,
    V6_BLOCK_THREADS,
    V6_BLOCK_ENDED_THREADS,
    V6_BLOCK_LABELS,
};

/* Zero it and set `decoder`, which gets the Trace block, the types and the last numbers of ended threads. */
struct v6_translator {
    struct nettrace_decoder *decoder;
    struct v6_table metadata, threads, labels;
    struct id_map types; /* By what describes them, since a file may give one number to several in turn. */
    struct nettrace_block events;
    struct buffer scratch;
    bool is_second_pass;
};

/* Whether a file that begins so is of version 6 or later. */
bool v6_recognise(const uint8_t *head, size_t size);
/* As nettrace_frame. Each block is a NETTRACE_UNTRANSLATED object, header included, or the end. */
enum nettrace_framing v6_frame(uint64_t offset, const uint8_t *data, size_t size, struct nettrace_object *out,
                               struct error *err);
/* Replaces the object with its translation, which lasts until the next call. It stays NETTRACE_UNTRANSLATED where
 * version 4 has no such block. After damage it holds what was whole. */
bool v6_translate(struct v6_translator *translator, struct nettrace_object *object, struct error *err);

/* The type of a record that is not translated, or NULL. *fields is as v6_layout_read gives it. */
struct nettrace_type *v6_type_of(struct v6_translator *translator, const struct nettrace_record *record,
                                 const struct v6_field **fields);

/* For reading the file again. Types keep their numbers. */
void v6_translator_rewind(struct v6_translator *translator);
void v6_translator_free(struct v6_translator *translator);
