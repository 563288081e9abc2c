/*
 * Private to lib/cli: the option parser tells report.c which tool is running, and whether to print
 * JSON.
 */
#pragma once

#include "cli/cli.h"

void report_init(const struct cli_tool *tool, bool json);
const struct cli_tool *report_current_tool(void);
