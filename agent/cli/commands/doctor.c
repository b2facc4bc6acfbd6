#include "base/text.h"
#include "cli/output.h"
#include "cli/planning.h"
#include "config/cautions.h"
#include "control/client.h"
#include "os/platform.h"
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define MAY_WRITE 2 /* W_OK, which libuv takes on both platforms. */

struct findings {
    struct diagnosis diagnosis;
    json_t *checks;
    size_t failed;
    bool is_running;
};

static void collect(struct diagnosis *diagnosis, const char *check, const char *finding, const char *fix)
{
    struct findings *findings = (struct findings *)diagnosis;
    json_t *entry = json_pack("{ss sb so so}", "check", check, "ok", !fix, "finding", json_repaired_string(finding),
                              "fix", fix ? json_repaired_string(fix) : json_null());
    bool is_listed = json_array_append_new(findings->checks, entry) == 0;
    findings->failed += fix || !is_listed;
}

static void report(struct findings *findings, const char *check, const char *fix, const char *format, ...)
    PRINTF_LIKE(4, 5);

static void report(struct findings *findings, const char *check, const char *fix, const char *format, ...)
{
    char finding[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding, sizeof finding, format, arguments);
    va_end(arguments);
    collect(&findings->diagnosis, check, finding, fix);
}

/* The path itself or its closest ancestor that exists, as a new string. */
static char *nearest_existing(const char *path)
{
    char *nearest = text_copy(path);
    while (nearest && !path_exists(nearest)) {
        char *parent = path_folder(nearest);
        if (parent && strlen(parent) >= strlen(nearest)) {
            free(parent);
            break;
        }
        free(nearest);
        nearest = parent;
    }
    return nearest;
}

static bool may_write_in(const char *folder, struct error *err)
{
    struct file_info info;
    if (!path_describe(folder, &info, err))
        return false;
    if (!info.is_folder)
        return error_set(err, CAUSE_FAILED, "%s is not a folder", folder);
    uv_fs_t request;
    int status = uv_fs_access(NULL, &request, path_for_system(folder), MAY_WRITE, NULL);
    uv_fs_req_cleanup(&request);
    return status == 0 || error_from_uv(err, status, "writing in %s", folder);
}

static void check_folder(struct findings *findings, const char *check, const char *path, const char *fix)
{
    struct error err;
    char *nearest = nearest_existing(path);
    bool exists = path_exists(path);
    bool is_usable =
        nearest ? may_write_in(nearest, &err) && (!exists || folder_make_private(path, &err)) : error_no_memory(&err);
    if (is_usable)
        report(findings, check, NULL, "%s %s", path, exists ? "is writable, and by its owner alone" : "can be made");
    else
        report(findings, check, fix, "%s", err.message);
    free(nearest);
}

static void check_space(struct findings *findings, const char *check, const char *path, uint64_t needed,
                        const char *fix)
{
    struct error err;
    uint64_t available = 0;
    char *nearest = nearest_existing(path);
    if (nearest ? folder_free_space(nearest, &available, &err) : error_no_memory(&err))
        report(findings, check, available >= needed ? NULL : fix, "%s is free at %s, and %s is needed",
               size_text(available).text, nearest, size_text(needed).text);
    else
        report(findings, check, "Check that the disk is mounted and readable.", "%s", err.message);
    free(nearest);
}

static void check_storage(struct findings *findings, const struct settings *settings)
{
    uint64_t rings = settings_ring_bytes(settings);
    uint64_t to_allocate = findings->is_running || settings->agent.mode == RING_MODE_MEMORY ? 0 : rings;
    check_folder(findings, "folder", settings->agent.dir,
                 "Make it yours and writable by you alone, or choose another with --dir.");
    if (strcmp(settings->agent.ring_dir, settings->agent.dir) != 0) {
        check_folder(findings, "ring folder", settings->agent.ring_dir,
                     "Make it yours and writable by you alone, or change agent.ring_dir.");
        check_space(findings, "ring space", settings->agent.ring_dir, to_allocate,
                    "Free some space, or lower kernel.size and user.size.");
        to_allocate = 0;
    }
    check_space(findings, "disk space", settings->agent.dir, to_allocate + rings + settings->snapshots.min_free,
                "Free some space, or lower snapshots.min_free, kernel.size or user.size.");
    report(findings, "retention",
           rings <= settings->snapshots.max_total ? NULL
                                                  : "Raise snapshots.max_total, or lower kernel.size and user.size.",
           "a snapshot of full rings takes %s, and snapshots.max_total is %s", size_text(rings).text,
           size_text(settings->snapshots.max_total).text);
}

static void check_agent(struct findings *findings, const char *agent_dir)
{
    struct error err;
    json_t *status = control_ask(agent_dir, json_pack("{ss}", "command", "status"), &err);
    const json_t *problems = json_object_get(status, "problems"), *problem;
    findings->is_running = status != NULL;
    if (!status && err.cause != CAUSE_NO_AGENT)
        report(findings, "agent", "Run as the user who started the agent; if it hangs, restart it.", "%s", err.message);
    else if (!json_array_size(problems))
        report(findings, "agent", NULL, "%s", status ? "it is running and healthy" : "none is running in this folder");
    size_t index;
    json_array_foreach (problems, index, problem)
        report(findings, "agent", "Do as it says, then look at `flightrec status` again.", "%s",
               json_is_string(problem) ? json_string_value(problem) : "");
    json_decref(status);
}

static void print_findings(const struct findings *findings)
{
    size_t index;
    const json_t *check;
    json_array_foreach (findings->checks, index, check) {
        bool is_ok = json_is_true(json_object_get(check, "ok"));
        output_line("%-4s  %-16s %s", is_ok ? "ok" : "FAIL", json_text_of(check, "check"),
                    json_text_of(check, "finding"));
        if (!is_ok)
            output_line("%-4s  %-16s fix: %s", "", "", json_text_of(check, "fix"));
    }
}

static int diagnose(struct invocation *invocation, const struct session_plan *plan)
{
    struct findings findings = {.diagnosis.report = collect, .checks = json_array()};
    check_agent(&findings, plan->settings->agent.dir);
    check_storage(&findings, plan->settings);
    for (const struct inspector *const *inspector = platform_inspectors; *inspector; inspector++)
        if ((*inspector)->diagnose)
            (*inspector)->diagnose(plan, &findings.diagnosis);
    if (invocation->json) {
        json_t *document = json_pack("{sb sO}", "ok", findings.failed == 0, "checks", findings.checks);
        output_json(document);
        json_decref(document);
    } else {
        print_findings(&findings);
    }
    json_decref(findings.checks);
    return findings.failed ? EXIT_FAILED : EXIT_DONE;
}

static int run(struct invocation *invocation)
{
    return planning_run(invocation, diagnose);
}

const struct subcommand doctor_command = {
    .name = "doctor",
    .section = HELP_OPERATE,
    .summary = "Find what stops flightrec from working here, and how to fix it",
    .details = "Give it the settings that you give `run`. It starts no session. The status is 1 when a check fails.",
    .example = "flightrec doctor -c flightrec.ini",
    .takes = TAKES_AGENT | TAKES_RECORDING | TAKES_JSON,
    .run = run,
};
