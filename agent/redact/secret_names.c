#include "redact/secret_names.h"
#include "base/array.h"

#define SHORTEST_GENERATED 8

/* Takes the name's last part off it: `Key` from `apiKey2`. */
static struct span take_last_part(struct span *name)
{
    while (name->end > name->at && !is_letter(name->end[-1]))
        name->end--;
    struct span part = {name->end, name->end};
    while (part.at > name->at && is_lower(part.at[-1]))
        part.at--;
    for (bool is_all_upper = part.at == part.end; part.at > name->at && is_upper(part.at[-1]);) {
        part.at--;
        if (!is_all_upper)
            break;
    }
    name->end = part.at;
    return part;
}

/* For names that are run together, such as PGPASSWORD. */
static enum secrecy secrecy_of_ending(struct span part)
{
    static const struct {
        const char *ending;
        enum secrecy secrecy;
    } endings[] = {
        {"password", SECRECY_PASSWORD}, {"passwd", SECRECY_PASSWORD},    {"passphrase", SECRECY_PASSWORD},
        {"pwd", SECRECY_PASSWORD},      {"storepass", SECRECY_PASSWORD}, {"requirepass", SECRECY_PASSWORD},
        {"sshpass", SECRECY_PASSWORD},  {"keypass", SECRECY_PASSWORD},   {"secret", SECRECY_PASSWORD},
        {"token", SECRECY_TOKEN},       {"apikey", SECRECY_TOKEN},       {"accesskey", SECRECY_TOKEN},
        {"accountkey", SECRECY_TOKEN},  {"secretkey", SECRECY_TOKEN},    {"privatekey", SECRECY_TOKEN},
        {"authkey", SECRECY_TOKEN},     {"sessid", SECRECY_TOKEN},       {"jsessionid", SECRECY_TOKEN},
    };
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (span_ends_with(part, endings[i].ending))
            return endings[i].secrecy;
    return SECRECY_NONE;
}

static enum secrecy secrecy_of_key(struct span qualifier)
{
    if (span_is_in(qualifier, "api access account secret private signing encryption master client app application "
                              "auth license licence subscription shared functions admin consumer decryption validation "
                              "hmac jwt ssh tls instrumentation "))
        return SECRECY_TOKEN;
    return span_is_in(qualifier, "public cache partition row sort foreign routing idempotency registry file stack ")
               ? SECRECY_NONE
               : SECRECY_POSSIBLE;
}

enum secrecy secrecy_of_name(struct span name)
{
    struct span last = take_last_part(&name);
    /* Nearly every word of a log comes here, and most end otherwise than those below. */
    if (span_size(last) < 2 || !is_one_of(lowered(last.end[-1]), "dehnstywglpr"))
        return SECRECY_NONE;
    if (span_is_in(last, "value hash string text base data plain header "))
        last = take_last_part(&name);
    struct span before = take_last_part(&name);
    if (span_is_in(last, "authorization cookie cookies "))
        return SECRECY_HEADER;
    if (span_is_in(last, "key keys "))
        return secrecy_of_key(before);
    if (span_is_in(last, "token ") && span_is_in(before, "key cancellation method metadata unexpected type "))
        return SECRECY_NONE;
    if (span_is_in(last, "pw pin otp totp cvv passcode passwords secrets "))
        return SECRECY_PASSWORD;
    if (span_is_in(last, "pass credential credentials creds jwt psk bearer webhook ") ||
        (span_is_in(last, "signature ") && span_is_in(before, "access amz hub ")) ||
        (span_is_in(last, "url uri ") && span_is_in(before, "webhook hook ")))
        return SECRECY_TOKEN;
    if (span_is_in(last, "auth sig tokens pat sas dsn salt session "))
        return SECRECY_POSSIBLE;
    return secrecy_of_ending(last);
}

bool looks_generated(struct span value)
{
    size_t digits = 0, letters = 0, changes = 0;
    for (char *at = value.at; at < value.end; at++) {
        if (is_space(*at) || is_one_of(*at, "\\<>{}") || (at == value.at && *at == '/'))
            return false;
        digits += is_digit(*at);
        letters += is_letter(*at);
        changes += at > value.at && is_upper(*at) && is_lower(at[-1]);
    }
    return span_size(value) >= SHORTEST_GENERATED && letters > 0 && (digits > 0 || changes * 5 > letters);
}
