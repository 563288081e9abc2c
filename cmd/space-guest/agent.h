/* All that the agent holds. */
#pragma once

#include "boot.h"
#include "command.h"
#include "control.h"

struct caller;

struct agent {
	struct anchors anchors;
	struct control control;
	struct caller *callers;
	struct command *commands; /* newest first */
};
