/* Relays this process's stdio and signals to a command in a guest, until that command ends. */
#pragma once

#include "guest/agent_call.h"

struct relay_options {
	bool input;    /* forward stdin to the command */
	bool terminal; /* the command has a terminal */
	/* If our terminal closes or our reader exits, stop relaying and leave the command alone. */
	bool detach_when_closed;
	uint64_t timeout_ms; /* the agent enforces it; 0 for none */
	/* Called every few seconds for as long as the guest sends nothing. It may be null. */
	void (*while_silent)(void *context);
	void *context;
};

extern const char *const exit_kind_names[EXIT_KINDS];

struct command_result {
	enum exit_kind exit_kind;
	int status; /* as a shell would report it */
	int signal; /* or 0 */
	uint64_t wall_us, cpu_us, peak_bytes;
	bool output_dropped; /* the agent had already discarded the earlier part of the output */
};

/* Fills in RESULT from the fields of a FRAME_ENDED. Returns false if they are out of range. */
bool command_result_read(const struct frame *frame, struct command_result *result);

/* The agent must already have accepted CALL. If the VM was lost, err->cause is ECANCELED. */
int relay_run(struct agent_call *call, const struct relay_options *options,
	      struct command_result *result, struct error *err);

/* Appends the size of the user's terminal as FIELD_ROWS and FIELD_COLUMNS. */
void terminal_add_size(struct buf *out);
