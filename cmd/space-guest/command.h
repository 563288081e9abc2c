/*
 * A command that the agent runs, from its start until its record is dropped. client.h handles the
 * connections that use it.
 */
#pragma once

#include "base/clock.h"
#include "base/id.h"
#include "command_cgroup.h"
#include "output_buffer.h"
#include "spawn.h"

enum command_phase {
	PHASE_STARTING,
	PHASE_EXEC_FAILED, /* final_frame is the FRAME_REFUSED */
	PHASE_RUNNING,
	PHASE_LINGERING, /* the process has exited, and its streams get a moment to close */
	PHASE_DRAINING,	 /* the streams stayed open, and what they held is still being read */
	PHASE_ENDED,	 /* the output is complete; whatever its children write is discarded */
};

struct command {
	struct command *next;
	char id[ID_SIZE];
	char *tag; /* or null */
	uint64_t flags;
	enum command_phase phase;
	struct child child;
	pid_t pid; /* like child.pid, but still set after the process has exited */
	struct command_cgroup cgroup;
	unsigned client_count;

	struct buf input;
	bool input_ended, mid_line;

	struct output_buffer output;
	/* the position in `output` of the fastest client, which must lose nothing */
	uint64_t keep_from;

	struct buf summary; /* fields of FRAME_COMMAND */
	uint64_t started_us;
	deadline_t deadline; /* the command's timeout, and later the end of PHASE_LINGERING */
	bool timed_out;
	size_t unread[STREAMS]; /* bytes left to read in PHASE_DRAINING */
	struct buf final_frame; /* sent after the output: FRAME_ENDED or FRAME_REFUSED */
	deadline_t ended_at;
};

struct command *command_start(const struct frame *request, int pts, struct error *err);
void command_free(struct command *command);

/* Call when child.status_pipe is readable. */
void command_check_start(struct command *command);
/* Call with the status from waitpid(). */
void command_exited(struct command *command, int status);
void command_deadline_passed(struct command *command);

void command_add_input(struct command *command, const char *bytes, size_t size);
void command_end_input(struct command *command);
/* Writes buffered input to the process, and returns how many bytes were written. */
size_t command_write_input(struct command *command);

/* Reads up to MAX_OUTPUT_CHUNK bytes from an output stream into the output buffer. */
void command_read_output(struct command *command, enum stream stream);
/* The process gets SIGPIPE at its next write, or SIGHUP if it has a terminal. */
void command_close_output(struct command *command, enum stream stream);

/*
 * command_signal() signals the command's process group, as a terminal would. command_signal_all()
 * signals every process that the command has started.
 */
void command_signal(const struct command *command, int number);
void command_signal_all(const struct command *command, int number);
void command_describe(const struct command *command, struct buf *out);
/* Returns true if the command is running, and keeps the sandbox from being idle. */
bool command_is_activity(const struct command *command);
