#include "session/etw/late_arguments.h"

#include <stdio.h>

#define PUBLISHERS "Software\\Microsoft\\Windows\\CurrentVersion\\Winevt\\Publishers"
/* EventSource reads the 32-bit view, whatever its own size. */
#define VIEW KEY_WOW64_32KEY
#define GUID_KEY_CAPACITY 40

struct registry_name {
    char text[sizeof PUBLISHERS + GUID_KEY_CAPACITY];
};

static struct registry_name value_name(TRACEHANDLE session)
{
    struct registry_name name;
    snprintf(name.text, sizeof name.text, "ControllerData_Session_%u", session_number(session));
    return name;
}

static struct registry_name key_name(const struct guid *provider)
{
    struct registry_name name;
    snprintf(name.text, sizeof name.text, PUBLISHERS "\\{%s}", guid_text(provider).text);
    return name;
}

LSTATUS late_arguments_publish(TRACEHANDLE session, const struct guid *provider, const struct buffer *arguments)
{
    HKEY parent, key;
    /* Only the provider's own key may be volatile, to end with the sessions when Windows does. */
    LSTATUS code = RegCreateKeyExA(HKEY_LOCAL_MACHINE, PUBLISHERS, 0, NULL, 0, KEY_READ | VIEW, NULL, &parent, NULL);
    if (code != ERROR_SUCCESS)
        return code;
    RegCloseKey(parent);
    code = RegCreateKeyExA(HKEY_LOCAL_MACHINE, key_name(provider).text, 0, NULL, REG_OPTION_VOLATILE,
                           KEY_SET_VALUE | VIEW, NULL, &key, NULL);
    if (code != ERROR_SUCCESS)
        return code;
    code = RegSetValueExA(key, value_name(session).text, 0, REG_BINARY, arguments->data, (DWORD)arguments->size);
    RegCloseKey(key);
    return code;
}

bool late_arguments_are_allowed(void)
{
    HKEY key;
    LSTATUS code = RegOpenKeyExA(HKEY_LOCAL_MACHINE, PUBLISHERS, 0, KEY_CREATE_SUB_KEY | VIEW, &key);
    if (code == ERROR_SUCCESS)
        RegCloseKey(key);
    return code != ERROR_ACCESS_DENIED;
}

void late_arguments_withdraw(TRACEHANDLE session, const struct guid *provider)
{
    HKEY key;
    if (RegOpenKeyExA(HKEY_LOCAL_MACHINE, key_name(provider).text, 0, KEY_QUERY_VALUE | KEY_SET_VALUE | VIEW, &key))
        return;
    DWORD keys = 1, values = 1;
    if (RegDeleteValueA(key, value_name(session).text) == ERROR_SUCCESS)
        RegQueryInfoKeyA(key, NULL, NULL, NULL, &keys, NULL, NULL, &values, NULL, NULL, NULL, NULL);
    RegCloseKey(key);
    if (keys == 0 && values == 0)
        RegDeleteKeyExA(HKEY_LOCAL_MACHINE, key_name(provider).text, VIEW, 0);
}

void late_arguments_withdraw_all(TRACEHANDLE session)
{
    HKEY publishers;
    if (RegOpenKeyExA(HKEY_LOCAL_MACHINE, PUBLISHERS, 0, KEY_READ | VIEW, &publishers))
        return;
    DWORD count = 0;
    RegQueryInfoKeyA(publishers, NULL, NULL, NULL, &count, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
    /* From the last, since removing a key renumbers those after it. */
    while (count-- > 0) {
        char name[GUID_KEY_CAPACITY];
        struct guid provider;
        if (RegEnumKeyA(publishers, count, name, sizeof name) == ERROR_SUCCESS && guid_parse(name, &provider))
            late_arguments_withdraw(session, &provider);
    }
    RegCloseKey(publishers);
}
