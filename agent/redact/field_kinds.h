/* field_kinds.h: what a field's text is, by the field's name and where it is found. */
#pragma once
#include "redact/secret_names.h"

/* In place of a provider, for the members of a JSON file outside any event's fields. */
#define SCOPE_DOCUMENT "(document)"
/* And for the pairs that describe a trace, a thread or an event in version 6 of nettrace. */
#define SCOPE_NETTRACE "(nettrace)"

enum field_kind {
    KIND_UNKNOWN,
    KIND_CODE,     /* A type, a method or a module. It stays, and so may its words elsewhere. */
    KIND_LABEL,    /* A word or an id that the platform or the agent chose. It stays. */
    KIND_NUMBER,   /* It stays if it is a number or a time. */
    KIND_TEMPLATE, /* A log message before its arguments are put in. */
    KIND_PROSE,    /* A message or a path. */
    KIND_COMMAND,
    KIND_QUERY, /* A URL's pairs, perhaps without the question mark. */
    KIND_SQL,
    KIND_JSON,
    KIND_PERSON,  /* A user's name or this machine's. */
    KIND_ADDRESS, /* Another machine's. */
    KIND_WRITTEN, /* What a program wrote to a file or a socket. */
    KIND_RAW,     /* An undecoded payload, in hexadecimal. */
};

/* `scope` is a provider, or the name of the field whose JSON holds this member. */
enum field_kind field_kind_of(const char *scope, const char *name);
/* Whether the provider is the operating system's, .NET's or the agent's, whose ids and keys name no person. */
bool provider_is_platforms(const char *provider);
