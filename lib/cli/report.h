/* Private to lib/cli: how the option parser tells the reporter whom it speaks for. */
#pragma once

#include "cli/tool.h"

void report_as(const struct tool *tool, bool json);
