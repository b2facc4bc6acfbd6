/* protect-keys SDDL KEY...: gives keys of HKLM's 32-bit view an access list, and makes those that are missing. */
#include <windows.h>

#include <sddl.h>

int main(int argc, char **argv)
{
    PSECURITY_DESCRIPTOR descriptor;
    if (argc < 2 || !ConvertStringSecurityDescriptorToSecurityDescriptorA(argv[1], SDDL_REVISION_1, &descriptor, NULL))
        return 2;
    for (int i = 2; i < argc; i++) {
        HKEY key;
        if (RegCreateKeyExA(HKEY_LOCAL_MACHINE, argv[i], 0, NULL, 0, WRITE_DAC | KEY_WOW64_32KEY, NULL, &key, NULL) ||
            RegSetKeySecurity(key, DACL_SECURITY_INFORMATION, descriptor))
            return 1;
    }
    return 0;
}
