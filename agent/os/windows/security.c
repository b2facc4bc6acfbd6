#include "os/windows/security.h"

#include "base/array.h"
#include "base/text.h"
#include "os/platform.h"
#include <aclapi.h>
#include <sddl.h>
#include <stdlib.h>

#define CHANGING_RIGHTS                                                                                                \
    (FILE_WRITE_DATA | FILE_APPEND_DATA | FILE_DELETE_CHILD | DELETE | WRITE_DAC | WRITE_OWNER | GENERIC_WRITE |       \
     GENERIC_ALL)
/* Windows' own servicing account, which owns the system's folders. */
#define TRUSTED_INSTALLER "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464"

union sid_room {
    SID sid;
    uint8_t bytes[SECURITY_MAX_SID_SIZE];
};

struct sid_text {
    char text[192];
};

static PSID well_known_sid(WELL_KNOWN_SID_TYPE type, union sid_room *room)
{
    DWORD size = sizeof *room;
    return CreateWellKnownSid(type, NULL, room, &size) ? room : NULL;
}

/* "" when it cannot be spelt. */
static struct sid_text sid_text(PSID sid)
{
    struct sid_text result = {{0}};
    char *text;
    if (ConvertSidToStringSidA(sid, &text)) {
        text_put(result.text, sizeof result.text, text);
        LocalFree(text);
    }
    return result;
}

static struct sid_text user_sid(void)
{
    struct {
        TOKEN_USER user;
        union sid_room room;
    } answer;
    DWORD size;
    HANDLE token = NULL;
    bool known = OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token) &&
                 GetTokenInformation(token, TokenUser, &answer, sizeof answer, &size);
    handle_close(token);
    return known ? sid_text(answer.user.User.Sid) : (struct sid_text){{0}};
}

bool platform_is_privileged(void)
{
    union sid_room room;
    BOOL is_member = FALSE;
    return CheckTokenMembership(NULL, well_known_sid(WinBuiltinAdministratorsSid, &room), &is_member) && is_member;
}

bool access_list_make(enum audience audience, struct access_list *out, struct error *err)
{
    *out = (struct access_list){0};
    struct buffer text = {0};
    buffer_append_text(&text, "D:P(A;OICI;GA;;;SY)(A;OICI;GA;;;BA)");
    if (audience != AUDIENCE_ADMINISTRATORS || !platform_is_privileged())
        buffer_printf(&text, "(A;OICI;GA;;;%s)", user_sid().text);
    if (audience == AUDIENCE_WORKER)
        buffer_append_text(&text, "(A;;GA;;;S-1-0-0)");
    BOOL is_present, is_default;
    bool made = ConvertStringSecurityDescriptorToSecurityDescriptorA(buffer_text(&text), SDDL_REVISION_1,
                                                                     &out->descriptor, NULL) &&
                GetSecurityDescriptorDacl(out->descriptor, &is_present, &out->entries, &is_default) && is_present;
    if (!made) {
        error_from_win32(err, GetLastError(), "making an access list");
        access_list_free(out);
    }
    buffer_free(&text);
    return made;
}

void access_list_free(struct access_list *list)
{
    LocalFree(list->descriptor);
    *list = (struct access_list){0};
}

static bool is_trusted(PSID sid)
{
    struct sid_text text = sid_text(sid);
    return IsWellKnownSid(sid, WinLocalSystemSid) || IsWellKnownSid(sid, WinBuiltinAdministratorsSid) ||
           IsWellKnownSid(sid, WinCreatorOwnerSid) || IsWellKnownSid(sid, WinCreatorOwnerRightsSid) ||
           strcmp(text.text, TRUSTED_INSTALLER) == 0 || (text.text[0] && strcmp(text.text, user_sid().text) == 0);
}

static PSID find_untrusted_holder(ACL *entries, ACCESS_MASK rights)
{
    for (DWORD i = 0; i < entries->AceCount; i++) {
        void *found;
        if (!GetAce(entries, i, &found))
            continue;
        ACCESS_ALLOWED_ACE *entry = found;
        /* One with a condition begins in the same way, and the condition may hold. */
        BYTE type = entry->Header.AceType;
        bool allows = type == ACCESS_ALLOWED_ACE_TYPE || type == ACCESS_ALLOWED_CALLBACK_ACE_TYPE;
        if (allows && (entry->Mask & rights) && !is_trusted(&entry->SidStart))
            return &entry->SidStart;
    }
    return NULL;
}

static bool refuse(const char *path, const char *relation, PSID account, struct error *err)
{
    wchar_t name[256], domain[256];
    DWORD name_size = COUNT_OF(name), domain_size = COUNT_OF(domain);
    SID_NAME_USE use;
    char *known =
        LookupAccountSidW(NULL, account, name, &name_size, domain, &domain_size, &use) ? text_from_wide(name) : NULL;
    error_set(err, CAUSE_DENIED, "%s %s %s", path, relation, known ? known : sid_text(account).text);
    free(known);
    return false;
}

static bool check_access(const char *path, PSID owner, ACL *entries, bool minds_readers, struct error *err)
{
    if (!owner || !entries)
        return error_set(err, CAUSE_DENIED, "%s has no access list, so anyone can write to it", path);
    if (!is_trusted(owner))
        return refuse(path, "belongs to", owner, err);
    PSID writer = find_untrusted_holder(entries, CHANGING_RIGHTS);
    if (writer)
        return refuse(path, "can be written by", writer, err);
    PSID reader = minds_readers ? find_untrusted_holder(entries, FILE_READ_DATA | GENERIC_READ) : NULL;
    return !reader || refuse(path, "is in use and can be read by", reader, err);
}

static bool check_path(const char *path, bool minds_readers, struct error *err)
{
    wchar_t *wide = wide_from_path(path);
    if (!wide)
        return error_no_memory(err);
    PSID owner = NULL;
    ACL *entries = NULL;
    PSECURITY_DESCRIPTOR descriptor = NULL;
    DWORD code = GetNamedSecurityInfoW(wide, SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
                                       &owner, NULL, &entries, NULL, &descriptor);
    free(wide);
    if (code != ERROR_SUCCESS)
        return error_from_win32(err, code, "reading the access list of %s", path);
    bool is_protected = check_access(path, owner, entries, minds_readers, err);
    LocalFree(descriptor);
    return is_protected;
}

bool path_check_protected(const char *path, struct error *err)
{
    return check_path(path, false, err);
}

bool path_check_unshared(const char *path, struct error *err)
{
    return check_path(path, true, err);
}

/* What an elevated user makes is open to administrators alone, so a token that is no longer one could use neither
 * itself nor its own threads. */
static bool open_token_to_its_user(HANDLE token, struct error *err)
{
    struct access_list list;
    if (!access_list_make(AUDIENCE_WORKER, &list, err))
        return false;
    TOKEN_DEFAULT_DACL for_new_objects = {list.entries};
    bool done = (SetTokenInformation(token, TokenDefaultDacl, &for_new_objects, sizeof for_new_objects) &&
                 SetKernelObjectSecurity(token, DACL_SECURITY_INFORMATION, list.descriptor)) ||
                error_from_win32(err, GetLastError(), "setting a token's access list");
    access_list_free(&list);
    return done;
}

/* A restricted token passes a check only if one of its `limits` does too. */
static bool make_restricted(HANDLE own, SID_AND_ATTRIBUTES *limits, DWORD limit_count, HANDLE *out, struct error *err)
{
    union sid_room administrators, power_users, log_users;
    SID_AND_ATTRIBUTES dropped[] = {
        {.Sid = well_known_sid(WinBuiltinAdministratorsSid, &administrators)},
        {.Sid = well_known_sid(WinBuiltinPowerUsersSid, &power_users)},
        {.Sid = well_known_sid(WinBuiltinPerfLoggingUsersSid, &log_users)},
    };
    return (CreateRestrictedToken(own, DISABLE_MAX_PRIVILEGE, COUNT_OF(dropped), dropped, 0, NULL, limit_count, limits,
                                  out) ||
            error_from_win32(err, GetLastError(), "making a restricted token")) &&
           open_token_to_its_user(*out, err);
}

/* It has to be restricted too, or the process could not use it; but to all that it is, which changes nothing. */
static bool make_starting_token(HANDLE own, HANDLE *out, struct error *err)
{
    struct {
        TOKEN_USER user;
        union sid_room room;
    } self;
    DWORD size = 0;
    GetTokenInformation(own, TokenGroups, NULL, 0, &size);
    TOKEN_GROUPS *groups = malloc(size + sizeof(TOKEN_GROUPS));
    SID_AND_ATTRIBUTES *limits = calloc(size / sizeof *limits + 1, sizeof *limits);
    HANDLE primary = NULL;
    bool made = groups && limits ? (GetTokenInformation(own, TokenGroups, groups, size, &size) &&
                                    GetTokenInformation(own, TokenUser, &self, sizeof self, &size)) ||
                                       error_from_win32(err, GetLastError(), "reading the agent's token")
                                 : error_no_memory(err);
    DWORD count = 0;
    if (made) {
        const SID_AND_ATTRIBUTES *each = groups->Groups;
        limits[count++].Sid = self.user.User.Sid;
        for (DWORD i = 0; i < groups->GroupCount; i++)
            if (!(each[i].Attributes & SE_GROUP_INTEGRITY))
                limits[count++].Sid = each[i].Sid;
    }
    made = made && make_restricted(own, limits, count, &primary, err) &&
           (DuplicateToken(primary, SecurityImpersonation, out) ||
            error_from_win32(err, GetLastError(), "copying a token"));
    handle_close(primary);
    free(groups);
    free(limits);
    return made;
}

bool confinement_make(bool needs_network, struct confinement *out, struct error *err)
{
    union sid_room nobody;
    SID_AND_ATTRIBUTES limit = {.Sid = well_known_sid(WinNullSid, &nobody)};
    HANDLE own = NULL;
    *out = (struct confinement){0};
    bool made = (OpenProcessToken(GetCurrentProcess(), TOKEN_ALL_ACCESS, &own) ||
                 error_from_win32(err, GetLastError(), "opening the agent's token")) &&
                make_restricted(own, &limit, needs_network ? 0 : 1, &out->lasting, err) &&
                (needs_network || make_starting_token(own, &out->starting, err));
    handle_close(own);
    return made;
}

void confinement_free(struct confinement *confinement)
{
    handle_close(confinement->lasting);
    handle_close(confinement->starting);
}

bool confinement_enter(DWORD level, struct error *err)
{
    SID integrity = {SID_REVISION, 1, {SECURITY_MANDATORY_LABEL_AUTHORITY}, {level}};
    TOKEN_MANDATORY_LABEL label = {{&integrity, SE_GROUP_INTEGRITY}};
    HANDLE token = NULL;
    bool lowered = (OpenProcessToken(GetCurrentProcess(), TOKEN_ADJUST_DEFAULT | TOKEN_QUERY, &token) &&
                    SetTokenInformation(token, TokenIntegrityLevel, &label, sizeof label + sizeof integrity)) ||
                   error_from_win32(err, GetLastError(), "lowering the integrity level");
    handle_close(token);
    return lowered && (RevertToSelf() || error_from_win32(err, GetLastError(), "giving up the starting token"));
}
