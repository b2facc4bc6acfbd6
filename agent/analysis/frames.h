/* frames.h: what a frame's name says: how people wrote it, and whose code it is. */
#pragma once
#include "base/buffer.h"

/* Appends a .NET method's name without what the compiler added:
 *     Acme.Orders+<Load>d__3.MoveNext              Acme.Orders.Load
 *     Acme.Orders+<>c.<Load>b__3_0                 Acme.Orders.Load (lambda)
 *     Acme.Orders.<Load>g__Parse|3_1               Acme.Orders.Load.Parse
 *     Acme.Cache`1[System.__Canon].Get             Acme.Cache.Get */
void frame_append_as_written(struct buffer *out, const char *method);
/* Whether a namespace's, a method's or an assembly's name is that of .NET or of a widely used package. */
bool frame_is_dotnet_library(const char *name);
/* Whether a native module belongs to the system or to .NET's runtime. `path` may be a bare name. */
bool frame_is_system_module(const char *path);
