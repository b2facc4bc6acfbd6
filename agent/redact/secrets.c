#include "redact/secrets.h"
#include "base/array.h"
#include "base/cursor.h"
#include <stdlib.h>

#define SHORTEST_KNOWN 6
#define LONGEST_KNOWN 4096
#define MAX_KNOWN_STARTS 65536
#define MAX_KNOWN_ALIKE 16
#define LONGEST_NAME 96
#define LOOKAHEAD 2048 /* For an end that may never come. */
#define NAME_MARKS "_-."
#define QUOTES "\"'`"
#define BLANKS " \t"

struct known_secret {
    struct known_secret *next;
    size_t size;
    char text[];
};

struct scan {
    struct secrets *secrets;
    char *start, *end;
    const char *password_options; /* The letters, of the program last named on this line. */
    bool has_secret_column;       /* This line named a secret and gave it no value. */
};

static uint64_t start_of(const char *text)
{
    return (uint64_t)load_u32(text) << 16 | load_u16(text + 4);
}

static void learn(struct secrets *secrets, struct span secret)
{
    while (secret.at < secret.end && !is_in_word(*secret.at))
        secret.at++;
    while (secret.end > secret.at && !is_in_word(secret.end[-1]))
        secret.end--;
    size_t size = span_size(secret), alike = 0;
    if (size < SHORTEST_KNOWN || size > LONGEST_KNOWN || secrets->known.count >= MAX_KNOWN_STARTS)
        return;
    struct known_secret *first = id_map_get(&secrets->known, start_of(secret.at));
    for (const struct known_secret *known = first; known; known = known->next)
        if (++alike == MAX_KNOWN_ALIKE || (known->size == size && memcmp(known->text, secret.at, size) == 0))
            return;
    struct known_secret *known = malloc(sizeof *known + size);
    if (!known || !id_map_put(&secrets->known, start_of(secret.at), known)) {
        free(known);
        secrets->failed = true;
        return;
    }
    *known = (struct known_secret){first, size};
    memcpy(known->text, secret.at, size);
    secrets->known_starts[load_u16(secret.at) / 8] |= (uint8_t)(1u << load_u16(secret.at) % 8);
}

/* A plain word that was taken for a secret by mistake must not vanish from every other text. */
static bool is_worth_learning(struct span secret, enum secret_kind kind)
{
    if (kind == SECRET_QUERY_VALUE || kind == SECRET_WRITTEN || kind == SECRET_REPEATED)
        return false;
    if (kind != SECRET_NAMED && kind != SECRET_IN_URL)
        return looks_generated(secret);
    return !span_is_in(secret, "password secret string hidden redacted default system required ");
}

void secrets_mask(struct secrets *secrets, struct span secret, enum secret_kind kind)
{
    if (skip_any(secret.at, secret.end, "*") >= secret.end)
        return;
    if (secrets->is_learning && is_worth_learning(secret, kind))
        learn(secrets, secret);
    /* A hook's address, or a header, holds a token that may be quoted alone. */
    for (char *at = secret.at, *stop; secrets->is_learning && kind != SECRET_WRITTEN && at < secret.end;
         at = stop + 1) {
        stop = skip_until(at, secret.end, " /=:;&?\"'");
        if ((kind == SECRET_OF_HOOK || kind == SECRET_HEADER || (kind == SECRET_NAMED && at == secret.at)) &&
            looks_generated((struct span){at, stop}))
            learn(secrets, (struct span){at, stop});
    }
    secrets->removed[kind]++;
    for (char *at = secret.at; at < secret.end; at++)
        if (*at && *at != '\n' && *at != '\r')
            *at = SECRET_MASK;
}

static struct span without_scheme(struct span header)
{
    char *stop = skip_word_with(header.at, header.end, "-");
    if (stop < header.end && *stop == ' ' &&
        span_is_in((struct span){header.at, stop}, "bearer basic digest negotiate ntlm token aws4-hmac-sha256 "))
        header.at = stop + 1;
    return header;
}

static bool is_placeholder(struct span value)
{
    value.end -= span_ends_with(value, "}.");
    if (span_size(value) > 2 && *value.at == '{' && value.end[-1] == '}' &&
        skip_word_with(value.at + 1, value.end, "@") == value.end - 1)
        return value.at[1] == '@' || secrecy_of_name(value) ||
               skip_any(value.at + 1, value.end, "0123456789}") == value.end;
    return span_is_in(value, "null nil none true false yes no (null) <null> ");
}

bool secrets_mask_value(struct secrets *secrets, struct span value, enum secrecy secrecy)
{
    if (!secrecy || is_placeholder(value) || (secrecy == SECRECY_POSSIBLE && !looks_generated(value)))
        return false;
    bool was_learning = secrets->is_learning;
    secrets->is_learning &= secrecy >= SECRECY_PASSWORD || looks_generated(without_scheme(value));
    secrets_mask(secrets, without_scheme(value), secrecy == SECRECY_HEADER ? SECRET_HEADER : SECRET_NAMED);
    secrets->is_learning = was_learning;
    return true;
}

static char *within_reach(const struct scan *scan, char *at)
{
    return at + LESSER((size_t)(scan->end - at), LOOKAHEAD);
}

static bool comes(const struct scan *scan, char *at, const char *lower)
{
    return span_starts_with((struct span){at, scan->end}, lower);
}

static bool follows(const struct scan *scan, char *at, const char *lower)
{
    return span_ends_with((struct span){scan->start, at}, lower);
}

/* The length of a quote at `at`, however often the text around it was escaped; or 0. */
static size_t quote_size(const struct scan *scan, char *at)
{
    char *mark = skip_any(at, at + LESSER((size_t)(scan->end - at), 8), "\\");
    if (mark < scan->end && is_one_of(*mark, QUOTES))
        return (size_t)(mark - at) + 1;
    if (mark > at && (comes(scan, mark, "u0022") || comes(scan, mark, "u0027")))
        return (size_t)(mark - at) + 5;
    return comes(scan, at, "&quot;") ? 6 : 0;
}

/* What lies between the quote at `at` and its twin, or the line's end. */
static struct span quoted_at(const struct scan *scan, char *at)
{
    size_t size = quote_size(scan, at);
    struct span value = {at + size, at + size};
    for (; (size_t)(scan->end - value.end) >= size && *value.end && *value.end != '\n'; value.end++) {
        bool is_quote = memcmp(value.end, at, size) == 0;
        bool has_next = size == 1 && value.end + 1 < scan->end;
        if (has_next && ((is_quote && value.end[1] == *at) || (*value.end == '\\' && is_one_of(value.end[1], "\"'\\"))))
            value.end++;
        else if (is_quote)
            return value;
    }
    value.end = skip_until(value.end, scan->end, "");
    return value;
}

static bool begins_next_pair(const struct scan *scan, char *at)
{
    char *name = skip_any(at + 1, within_reach(scan, at), BLANKS);
    char *stop = skip_word_with(name, within_reach(scan, at), *at == ';' ? NAME_MARKS " " : NAME_MARKS);
    return stop > name && stop < scan->end && *stop == '=';
}

/* A password can hold any mark, so a mark ends it only where what follows looks like the text around it. */
static struct span bare_word_at(const struct scan *scan, char *at)
{
    char *stop = at;
    for (; stop < scan->end && !is_space(*stop); stop++) {
        size_t quote = quote_size(scan, stop);
        char *next = stop + GREATER(quote, 1);
        bool is_last = next == scan->end || is_space(*next);
        if ((quote && (is_last || !is_in_word(*next))) || comes(scan, stop, "</") || comes(scan, stop, "\\n") ||
            (is_one_of(*stop, ";&,") && (is_last || begins_next_pair(scan, stop))))
            break;
    }
    return (struct span){at, stop};
}

/* In a connection string a value may have spaces. */
static struct span connection_value_at(const struct scan *scan, char *at)
{
    char *stop = at;
    if (*at == '{')
        stop = skip_until(at, scan->end, "}");
    while (stop < scan->end && (stop = bare_word_at(scan, stop).end) < scan->end && *stop == ' ' &&
           !comes(scan, stop, " -") && !begins_next_pair(scan, stop - 1))
        stop++;
    return (struct span){at, stop};
}

static struct span header_value_at(const struct scan *scan, char *at, bool is_quoted)
{
    char *stop = at, *line_end = skip_until(at, scan->end, "");
    /* Digest and cookies have quotes of their own, which come after an equals sign. */
    while (stop < line_end && !comes(scan, stop, "\\r") && !comes(scan, stop, "\\n") && !comes(scan, stop, " -") &&
           !(is_quoted && (quote_size(scan, stop) || *stop == ']')))
        stop++;
    return (struct span){at, stop};
}

/* Masks the value at `at`, and gives where to go on. */
static char *take_value(struct scan *scan, struct span name, char *at, enum secrecy secrecy, char separator)
{
    at += comes(scan, at, "n'") || comes(scan, at, "@\"") || comes(scan, at, "[\"") || comes(scan, at, "[\\\"");
    struct span value;
    char *before = name.at > scan->start ? name.at - 1 : name.at;
    if (at >= scan->end)
        return name.end;
    if (quote_size(scan, at) && !is_space(*at))
        value = quoted_at(scan, at);
    else if (scan->secrets->is_in_script)
        return name.end;
    else if (secrecy == SECRECY_HEADER)
        value = header_value_at(scan, at, is_one_of(*before, QUOTES "[") || follows(scan, name.at, "u0022"));
    else if (separator == '=' && secrecy > SECRECY_POSSIBLE && (*before == ';' || follows(scan, name.at, "; ")))
        value = connection_value_at(scan, at);
    else if (separator == ':' && quote_size(scan, name.end) && *name.end != '\'')
        value = (struct span){at, skip_until(at, scan->end, " ,}]")};
    else
        value = bare_word_at(scan, at);
    /* The first of a connection string's pairs has nothing before it to tell by. */
    if (separator == '=' && value.at == at && value.end < scan->end && *value.end == ' ') {
        char *stop = skip_until(value.end, within_reach(scan, at), ";=");
        value.end = stop < scan->end && *stop == ';' && begins_next_pair(scan, stop) ? stop : value.end;
    }
    bool is_bare = value.at == at;
    if (is_bare && value.at < value.end &&
        ((is_one_of(*at, "@$:?") && follows(scan, at, " = ")) ||
         (is_one_of(*at, "{[") && (at + 1 == scan->end || is_one_of(at[1], "\"\\ \r\n]}"))) ||
         (*at == '/' && span_is_in(name, "pwd oldpwd "))))
        return name.end;
    struct span word = {value.at, skip_word(value.at, value.end)};
    if (is_bare && separator == ':' && span_size(value) <= span_size(word) + 1 &&
        span_is_in(word,
                   "the a an is was not no expired invalid missing required failed unable cannot null true false "))
        return name.end;
    return secrets_mask_value(scan->secrets, value, secrecy) ? GREATER(value.end, name.end) : name.end;
}

/* `key="Password" value="x"`, and the same in JSON. */
static char *after_word_value(const struct scan *scan, char *at)
{
    at = skip_any(at, scan->end, " \t,");
    at += quote_size(scan, at);
    if (!comes(scan, at, "value"))
        return NULL;
    at += strlen("value");
    at = skip_any(at + quote_size(scan, at), scan->end, BLANKS);
    return at < scan->end && is_one_of(*at, "=:") ? skip_any(at + 1, scan->end, BLANKS) : NULL;
}

/* A setting's path, such as Jwt:Secret, may come between the dash and the name. */
static bool is_in_option(const struct scan *scan, char *name)
{
    char *at = name;
    while (at > scan->start && name - at < LONGEST_NAME && (is_in_word(at[-1]) || at[-1] == ':'))
        at--;
    return follows(scan, at, "-") || follows(scan, at, " /");
}

/* Whether the colon at `at` only leads to the next name of a setting's path. */
static bool continues_path(const struct scan *scan, char *at)
{
    struct span next = {at + 1, at + 1};
    while (next.end < within_reach(scan, at) && is_letter(*next.end))
        next.end++;
    return *at == ':' && span_size(next) > 0 && is_upper(*next.at) && next.end + 1 < scan->end &&
           ((*next.end == '=' && next.end[1] != '=' && !is_space(next.end[1])) ||
            (*next.end == ' ' && secrecy_of_name(next)));
}

static char *take_named(struct scan *scan, struct span name, enum secrecy secrecy)
{
    size_t quote = quote_size(scan, name.end);
    char *after = name.end + quote + (quote && comes(scan, name.end + quote, "]"));
    char *mark = skip_any(after, scan->end, BLANKS), *value;
    bool is_option = is_in_option(scan, name.at);
    if (mark == scan->end || comes(scan, mark, "::") || comes(scan, mark, "://") ||
        (mark == name.end && continues_path(scan, mark)) || follows(scan, name.at, "unexpected "))
        return name.end;
    if (comes(scan, name.end, "%3d"))
        return take_value(scan, name, name.end + 3, secrecy, '=');
    if (is_one_of(*mark, "=:")) {
        value = skip_any(mark + 1 + (comes(scan, mark + 1, "> ") || comes(scan, mark + 1, "= ")), scan->end, BLANKS);
        bool is_empty = *mark == '=' && mark == after && value > mark + 1 && begins_next_pair(scan, mark);
        return is_empty ? name.end : take_value(scan, name, value, secrecy, *mark);
    }
    if (*mark == '>' && follows(scan, name.at, "<") && !scan->secrets->is_in_script) {
        struct span content = {mark + 1, skip_until(mark + 1, within_reach(scan, mark), "<")};
        return comes(scan, content.end, "</") && secrets_mask_value(scan->secrets, content, secrecy) ? content.end
                                                                                                     : name.end;
    }
    if (quote && (value = after_word_value(scan, after)))
        return take_value(scan, name, value, secrecy, ' ');
    if (*mark == ',' && (quote ? is_option || scan->secrets->is_in_script : follows(scan, name.at, "[")))
        return take_value(scan, name, skip_any(mark + 1, scan->end, BLANKS), secrecy, ' ');
    scan->has_secret_column |= secrecy > SECRECY_POSSIBLE;
    if (mark == name.end || quote || *mark == '-')
        return name.end;
    /* In a sentence, what follows the word is seldom its value. */
    mark += comes(scan, mark, "is ") ? 3 : comes(scan, mark, "was ") ? 4 : 0;
    if (is_option || (secrecy == SECRECY_PASSWORD && quote_size(scan, mark)))
        return take_value(scan, name, mark, secrecy, ' ');
    return secrecy == SECRECY_POSSIBLE || secrecy == SECRECY_HEADER || span_is_in(name, "pass ")
               ? name.end
               : take_value(scan, name, mark, SECRECY_POSSIBLE, ' ');
}

/* `at` is just after "://". */
static void take_user_information(struct scan *scan, char *at)
{
    char *stop = skip_until(at, within_reach(scan, at), " \t\"<>"), *sign = NULL;
    char *colon = skip_until(at, stop, ":/?#@");
    /* A password may hold a slash, though it should not. A port is digits. */
    bool has_password = colon < stop && *colon == ':';
    char *port_end = has_password ? skip_any(colon + 1, stop, "0123456789") : colon;
    bool is_port = !has_password || port_end == stop || is_one_of(*port_end, "/?#,;");
    for (char *next = is_port ? port_end : colon + 1; next < stop; next++) {
        if (is_port ? is_one_of(*next, "/?#,;") : *next == '/' && sign)
            break;
        sign = *next == '@' ? next : sign;
    }
    if (sign && *at != '[')
        secrets_mask(scan->secrets, (struct span){has_password ? colon + 1 : at, sign}, SECRET_IN_URL);
}

/* Data sources with no "://": Go's USER:PASSWORD@tcp(HOST), and Oracle's thin:USER/PASSWORD@HOST. */
static void take_data_source(struct scan *scan, struct span user)
{
    struct span password = {user.end + 1, skip_until(user.end + 1, within_reach(scan, user.end), " \t\"(")};
    bool is_go = *user.end == ':' && comes(scan, password.end, "(") &&
                 (span_ends_with(password, "@tcp") || span_ends_with(password, "@unix"));
    if (!is_go && !(*user.end == '/' && (follows(scan, user.at, ":thin:") || follows(scan, user.at, ":oci:"))))
        return;
    while (password.end > password.at && *--password.end != '@')
        continue;
    secrets_mask(scan->secrets, password, SECRET_IN_URL);
}

/* `at` is the ? or # before the pairs. Gives their end. */
static char *take_query(struct scan *scan, char *at)
{
    char *next = at + 1;
    for (bool is_first = true; next < scan->end; is_first = false) {
        struct span name = {next, skip_word_with(next, scan->end, NAME_MARKS "%[]$;+")};
        bool has_value = name.end < scan->end && *name.end == '=';
        struct span value = has_value ? (struct span){name.end + 1, name.end + 1} : name;
        while (has_value && value.end < scan->end && !is_space(*value.end) && !is_one_of(*value.end, "&#\"<>\\") &&
               !(*value.end == '\'' && (value.end + 1 == scan->end || !is_in_word(value.end[1]))))
            value.end++;
        if (has_value &&
            !(span_size(name) < LONGEST_NAME && secrets_mask_value(scan->secrets, value, secrecy_of_name(name))))
            secrets_mask(scan->secrets, value, SECRET_QUERY_VALUE);
        else if (!has_value && *at == '?' && at > scan->start && at[-1] != '?' && looks_generated(value))
            secrets_mask(scan->secrets, value, SECRET_QUERY_VALUE);
        else if (!has_value && is_first && !comes(scan, value.end, "&"))
            return at + 1;
        if (!comes(scan, value.end, "&") && !comes(scan, value.end, "\\u0026"))
            return value.end;
        next = value.end + (*value.end == '&' ? 1 : 6);
    }
    return scan->end;
}

/* The start that an issuer gives its keys, and how much at least follows it. */
static char *take_issued_key(struct scan *scan, char *at)
{
    static const struct {
        const char *start;
        uint8_t least;
    } forms[] = {
        {"AKIA", 16},     {"ASIA", 16},     {"AIza", 30},        {"GOCSPX-", 20},  {"SG.", 40},    {"dckr_pat_", 16},
        {"dop_v1_", 32},  {"eyJ", 24},      {"ghp_", 20},        {"gho_", 20},     {"ghs_", 20},   {"ghu_", 20},
        {"ghr_", 20},     {"glpat-", 16},   {"github_pat_", 20}, {"glsa_", 20},    {"hf_", 30},    {"hvs.", 20},
        {"npm_", 30},     {"pypi-", 40},    {"rk_live_", 10},    {"rk_test_", 10}, {"shpat_", 20}, {"sk-", 20},
        {"sk_live_", 10}, {"sk_test_", 10}, {"whsec_", 16},      {"xapp-", 10},    {"xoxa-", 10},  {"xoxb-", 10},
        {"xoxp-", 10},    {"xoxr-", 10},    {"xoxs-", 10},       {"ya29.", 20},    {"CfDJ8", 30},
    };
    if (!is_one_of(*at, "AGSCdeghnprswxy"))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (*at != forms[i].start[0] || scan->end - at < forms[i].least || at[1] != forms[i].start[1] ||
            strncmp(at, forms[i].start, strlen(forms[i].start)) != 0)
            continue;
        struct span key = {at, skip_word_with(at, scan->end, NAME_MARKS)};
        key.end -= key.end[-1] == '.';
        if (span_size(key) < strlen(forms[i].start) + forms[i].least)
            return NULL;
        secrets_mask(scan->secrets, key, SECRET_BY_FORM);
        return key.end;
    }
    return NULL;
}

/* Whoever knows such a path can post to it. `at` follows a slash. */
static char *take_webhook_path(struct scan *scan, char *at)
{
    static const char *const starts[] = {"services/t",  "webhooks/",    "webhookb2/", "webhook/",
                                         "workflows/t", "hooks/catch/", "bot"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (!comes(scan, at, starts[i]))
            continue;
        struct span rest = {at + strlen(starts[i]), NULL};
        rest.end = skip_word_with(rest.at, within_reach(scan, at), "_-/@:");
        char *digit = skip_until(rest.at, rest.end, "0123456789");
        if (span_size(rest) < 20 || digit - rest.at > (strcmp(starts[i], "bot") == 0 ? 0 : 12))
            return NULL;
        secrets_mask(scan->secrets, rest, SECRET_IN_URL);
        return rest.end;
    }
    return NULL;
}

/* `at` follows "PRIVATE KEY-----". The key may be cut short, or have its line ends escaped. */
static char *take_private_key(struct scan *scan, char *at)
{
    char *stop = at;
    while (stop < scan->end && !comes(scan, stop, "-----") &&
           (is_in_word(*stop) || is_one_of(*stop, "+/=\\:,- \t\r\n")))
        stop++;
    stop -= stop > at && stop[-1] == '\\';
    secrets_mask(scan->secrets, (struct span){at, stop}, SECRET_BY_FORM);
    return stop;
}

static const char *password_options_of(struct span program)
{
    static const struct {
        const char *names, *letters;
    } programs[] = {
        {"mysql mysqldump mysqladmin mariadb sshpass mongo mongosh mongodump mongorestore login 7z 7za ", "p"},
        {"psexec certutil signtool tasklist taskkill systeminfo schtasks ", "p"},
        {"sqlcmd bcp osql isql zip unzip ", "P"},
        {"redis-cli valkey-cli ", "a"},
        {"ldapsearch ldapmodify ldapadd ", "w"},
        {"curl ", "uUb"},
    };
    program.end -= span_ends_with(program, ".exe") ? 4 : 0;
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        if (span_is_in(program, programs[i].names))
            return programs[i].letters;
    return NULL;
}

/* An option that is a password only to some programs. `word` follows its dash. */
static char *take_short_option(struct scan *scan, struct span word)
{
    bool is_user = span_is_in(word, "user proxy-user ") && follows(scan, word.at, "--");
    if (!is_user &&
        !(follows(scan, word.at, " -") && scan->password_options && is_one_of(*word.at, scan->password_options)))
        return NULL;
    char *at = skip_any(is_user ? word.end : word.at + 1, scan->end, " =");
    if (at == scan->end || *at == '-')
        return NULL;
    struct span value = quote_size(scan, at) ? quoted_at(scan, at) : bare_word_at(scan, at);
    if (lowered(*word.at) == 'u' || is_user) {
        char *colon = skip_until(value.at, value.end, ":");
        if (colon == value.end || skip_any(colon + 1, value.end, "0123456789") == value.end)
            return NULL;
        value.at = colon + 1;
    }
    secrets_mask(scan->secrets, value, SECRET_NAMED);
    return value.end;
}

static struct span argument_at(const struct scan *scan, char *at)
{
    at = skip_any(at, scan->end, BLANKS);
    return at == scan->end        ? (struct span){at, at}
           : quote_size(scan, at) ? quoted_at(scan, at)
                                  : bare_word_at(scan, at);
}

/* Masks the argument after `names` others. Options, drives and shares are not counted. */
static char *take_argument(struct scan *scan, char *at, unsigned names)
{
    for (struct span value; span_size(value = argument_at(scan, at)); at = value.end + quote_size(scan, value.end)) {
        bool is_bare = is_space(value.at[-1]);
        if (is_bare && is_one_of(*value.at, "&|<>"))
            break;
        if ((is_bare && (is_one_of(*value.at, "/-$") || span_is_in(value, "* "))) || comes(scan, value.at, "\\\\") ||
            (span_size(value) == 2 && value.at[1] == ':') || names-- > 0)
            continue;
        secrets_mask(scan->secrets, value, SECRET_NAMED);
        return value.end;
    }
    return NULL;
}

/* Commands whose password has no name, only a place. */
static char *take_placed_password(struct scan *scan, struct span word)
{
    char *next = skip_any(word.end, scan->end, BLANKS);
    bool is_net = span_is_in(word, "net net1 net.exe net1.exe ");
    if (is_net && comes(scan, next, "use ") && skip_until(next, scan->end, "\\") < skip_until(next, scan->end, ""))
        return take_argument(scan, next + strlen("use"), 0);
    if (is_net && comes(scan, next, "user "))
        return take_argument(scan, next + strlen("user"), 1);
    bool is_option = follows(scan, word.at, " /") && scan->password_options && span_is_in(word, "p rp ");
    return is_option || span_is_in(word, "convertto-securestring ") ? take_argument(scan, next, 0) : NULL;
}

/* Which of a row's values belongs to the secret column is not worked out. */
static char *take_sql_values(struct scan *scan, char *at)
{
    for (at = skip_until(at, scan->end, "';"); at < scan->end && *at == '\''; at = skip_until(at, scan->end, "';")) {
        struct span value = quoted_at(scan, at);
        secrets_mask(scan->secrets, value, SECRET_QUERY_VALUE);
        at = value.end + (value.end < scan->end);
    }
    return at;
}

static char *take_after_keyword(struct scan *scan, struct span word)
{
    char *next = word.end + 1;
    if (span_is_in(word, "bearer basic ")) {
        struct span token = {next, skip_word_with(next, scan->end, NAME_MARKS "~+/=")};
        bool is_long = span_size(token) >= 16 && lowered(word.at[1]) == 'e';
        if (comes(scan, skip_word_with(next, token.end, "_"), "=\"") || !(is_long || looks_generated(token)))
            return NULL;
        secrets_mask(scan->secrets, token, SECRET_HEADER);
        return token.end;
    }
    if (span_is_in(word, "identified ") && comes(scan, next, "by ") && !comes(scan, next, "by password "))
        return take_value(scan, word, next + 3, quote_size(scan, next + 3) ? SECRECY_PASSWORD : SECRECY_POSSIBLE, ' ');
    if (span_is_in(word, "private ") && (comes(scan, next, "key-----") || comes(scan, next, "key block-----")) &&
        !follows(scan, word.at, "end ") && !follows(scan, word.at - LESSER(word.at - scan->start, 4), "end "))
        return take_private_key(scan, skip_any(skip_until(next, scan->end, "-"), scan->end, "-"));
    const char *options = password_options_of(word);
    scan->password_options = options ? options : scan->password_options;
    return NULL;
}

/* Gives where to go on. */
static char *take_word(struct scan *scan, char *at)
{
    struct span word = {at, skip_word_with(at, scan->end, NAME_MARKS)};
    char before = at > scan->start ? at[-1] : ' ', after = word.end < scan->end ? *word.end : '\0', *next = NULL;
    if ((next = take_issued_key(scan, at)) || (before == '/' && (next = take_webhook_path(scan, at))) ||
        (before == '-' && (next = take_short_option(scan, word))) ||
        (after == ' ' && span_size(word) <= 24 &&
         ((next = take_placed_password(scan, word)) || (next = take_after_keyword(scan, word)))))
        return next;
    if (after == ':' && comes(scan, word.end, "://"))
        take_user_information(scan, word.end + 3);
    else if (after == ':' || (after == '/' && before == ':'))
        take_data_source(scan, word);
    if (scan->has_secret_column && span_is_in(word, "values "))
        return take_sql_values(scan, word.end);
    struct span name = {word.end - LESSER(span_size(word), LONGEST_NAME), word.end};
    enum secrecy secrecy =
        is_one_of(after, "=:\"'\\& \t>,`)%") && word.end[-1] != '.' ? secrecy_of_name(name) : SECRECY_NONE;
    return secrecy ? take_named(scan, word, secrecy) : word.end;
}

static char *skip_escape(const struct scan *scan, char *at)
{
    if (comes(scan, at, "\\u00") && scan->end - at >= 6)
        return at + 6;
    return at + 1;
}

static void remove_known(struct secrets *secrets, struct span text)
{
    for (char *at = text.at; text.end - at >= SHORTEST_KNOWN; at++) {
        unsigned start = load_u16(at);
        if (!(secrets->known_starts[start / 8] >> start % 8 & 1))
            continue;
        size_t longest = 0;
        for (const struct known_secret *known = id_map_get(&secrets->known, start_of(at)); known; known = known->next)
            if (known->size > longest && known->size <= (size_t)(text.end - at) &&
                memcmp(known->text, at, known->size) == 0)
                longest = known->size;
        struct span found = {at, at + longest};
        bool is_inside_word = (at > text.at && is_in_word(at[-1])) || (found.end < text.end && is_in_word(*found.end));
        if (longest && (!is_inside_word || looks_generated(found)))
            secrets_mask(secrets, found, SECRET_REPEATED);
    }
}

void secrets_remove_marked(struct secrets *secrets, struct span text)
{
    struct scan scan = {secrets, text.at, text.end, NULL, false};
    for (char *at = text.at; at < text.end;) {
        if (is_in_word(*at)) {
            at = take_word(&scan, at);
        } else if (*at == '?' || (*at == '#' && at > text.at && !is_space(at[-1]))) {
            at = take_query(&scan, at);
        } else if (*at == '\n') {
            scan.password_options = NULL;
            scan.has_secret_column &= at + 1 < text.end && (is_space(at[1]) || comes(&scan, at + 1, "values"));
            at++;
        } else {
            at = *at == '\\' ? skip_escape(&scan, at) : at + 1;
        }
    }
}

void secrets_remove(struct secrets *secrets, struct span text)
{
    secrets_remove_marked(secrets, text);
    if (!secrets->is_learning && secrets->known.count)
        remove_known(secrets, text);
}

static void free_known(void *value)
{
    for (struct known_secret *known = value, *next; known; known = next) {
        next = known->next;
        free(known);
    }
}

void secrets_free(struct secrets *secrets)
{
    id_map_free(&secrets->known, free_known);
}
