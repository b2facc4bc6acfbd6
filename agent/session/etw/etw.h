/* etw.h: recording with ETW. One session type covers the kernel's and the user's recording and the tap.
 *
 *   session.c      the loop's side: it hands every blocking call to the controller's thread
 *   controller.h   keeps the sessions running: recording.h, history.h, enabling.h, inbox.h
 *   saver.h        takes a snapshot through the steps of saving.h, each on its thread
 *   live.h         from the tap to the rules
 *   leftovers.c    what a dead agent left
 *   api.h          the calls into Windows; bounded_call.h gives them a time limit */
#pragma once
#include "session/etw/controller.h"
#include "session/inspector.h"
#include "session/session.h"

extern const struct session_type etw_session;
extern const struct inspector etw_inspector;

/* controller_init for the plan. Blocks. *directory gets the registered providers, unless it is NULL. */
bool etw_prepare_controller(const struct session_plan *plan, struct provider_directory *directory,
                            struct controller *out, struct error *err);

bool etw_has_leftovers(const struct session_type *type, const struct session_plan *plan, bool *out, struct error *err);
bool etw_recover(const struct session_type *type, const struct session_plan *plan, struct capture *capture,
                 struct error *err);
bool etw_discard(const struct session_type *type, const struct session_plan *plan, struct error *err);
bool etw_set_aside(const struct session_type *type, const struct session_plan *plan, unsigned aside, struct error *err);
uint64_t etw_leftovers_size(const struct session_type *type, const struct session_plan *plan);
bool etw_clean_up(const struct session_plan *plan, struct string_list *removed, struct error *err);
