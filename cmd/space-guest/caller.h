/* One connection from the host, and what passes between it and the command that it watches. */
#pragma once

#include "agent.h"

struct caller {
	struct caller *next;
	int socket; /* -1 once it has gone */
	struct buf in, out;
	bool asked, answered;

	struct command *command;
	bool started;	   /* it asked for the command, and did not just attach */
	bool feeds;	   /* it supplies the command's input */
	bool shares;	   /* it may add to that, whoever feeds */
	bool deaf;	   /* it wants none of the output */
	bool joined;	   /* by FRAME_JOIN */
	bool turned_away;  /* its input was, and it waits for FRAME_ROOM */
	bool told;	   /* how the command ended */
	uint64_t skipped;  /* the frames of output before its first */
	uint64_t position; /* in the command's log */
	int64_t credit[STREAMS];
	size_t fed, owed; /* its input that the process has yet to take, and has taken */
};

void callers_accept(struct agent *agent);
/* Frees those that have gone. Their commands go on. */
void callers_prune(struct agent *agent);

void caller_receive(struct agent *agent, struct caller *caller);
/* Accepts its request. */
void caller_answer(struct caller *caller, uint64_t flags);
/* It feeds its command from now on, and no other does. */
void caller_take_over_input(const struct agent *agent, struct caller *caller);
/* Sends what its command has for it, as far as its credit goes. */
void caller_flush(struct caller *caller);

/* Whether to read more of a command's output. The quickest reader sets the pace. */
bool callers_want_output(const struct agent *agent, const struct command *command,
			 enum stream stream);
/* Passes buffered input to the process, and returns the credit for it. */
void callers_feed(const struct agent *agent, struct command *command);
