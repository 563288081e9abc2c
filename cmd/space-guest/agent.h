/* All that the agent holds. */
#pragma once

#include "boot.h"
#include "command.h"

struct caller;

struct agent {
	struct anchors anchors;
	int listener;
	struct caller *callers;
	struct command *commands; /* newest first */
};
