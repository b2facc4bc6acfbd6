#include "cli/arguments.h"
#include "cli/output.h"
#include "os/platform.h"
#include <errno.h>
#include <stdio.h>

/* A reader that has seen enough, as with `dump | head`, is no failure; a full disk is. */
static int finish_output(int status)
{
    if ((fflush(stdout) == 0 && !ferror(stdout)) || errno == EPIPE)
        return status;
    struct error err;
    error_from_errno(&err, errno, "writing to standard output");
    return output_failure(&err);
}

int main(int argc, char **argv)
{
    struct error err = {0};
    if (!platform_start(&argc, &argv, &err))
        return output_failure(&err);

    struct invocation invocation = {0};
    int status = EXIT_DONE;
    if (!invocation_parse(argc, argv, &invocation, &err))
        status = output_failure(&err);
    else if (invocation.subcommand)
        status = invocation.subcommand->run(&invocation);
    invocation_free(&invocation);
    return finish_output(status);
}
