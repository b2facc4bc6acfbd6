#include "os/boot.h"
#include "base/text.h"
#include "os/file.h"

struct boot_id boot_id(void)
{
    struct boot_id id = {0};
    struct buffer text = {0};
    if (file_read_whole("/proc/sys/kernel/random/boot_id", sizeof id.text, &text, NULL))
        text_put(id.text, sizeof id.text, buffer_text(&text));
    id.text[strcspn(id.text, "\n")] = '\0';
    buffer_free(&text);
    return id;
}
