/*
 * Warnings: things that a tool's caller must be told even though the operation succeeds, such as a
 * reboot in place of a resume. Library code reports warnings here, so that no tool can forget to
 * pass them on.
 */
#pragma once

#include "base/error.h"

typedef void warning_handler(enum reason reason, const char *text);

/*
 * cli_parse() sets a handler that prints warnings. A process without a handler has no caller to
 * report to, and discards them. Returns the previous handler.
 */
warning_handler *warning_set_handler(warning_handler *handler);
void warning_report(enum reason reason, const char *format, ...) PRINTF(2, 3);
