/* The contents of REMOTE_START: a command line, and all that a tool needs to know of its user. */
#pragma once

#include <sys/ioctl.h>

#include "remote/protocol.h"

#define MAX_REMOTE_INPUTS 4096

/* A small file, an environment variable or another value that the client has read for the tool. */
struct remote_input {
	char *name;
	struct buf value;
	struct error *failure; /* why the client could not read it, or null */
};

struct remote_request {
	char *tool;
	struct list arguments; /* without the program's name */
	char *scope, *wake;    /* the client's SPACE_SCOPE and SPACE_WAKE, or null */
	unsigned terminals;    /* bit N is set if the client's descriptor N is a terminal */
	bool has_one_output;   /* the client's stdout and stderr are the same file */
	struct winsize size;
	struct remote_input *inputs;
	size_t input_count;
};

#define autoremoterequest CLEANUP(remote_request_free)

/* Returns a new, empty input, which is valid until another is added. */
struct remote_input *remote_request_add_input(struct remote_request *request, const char *name);
/* Appends the frame REMOTE_START. Fails if the request exceeds a limit. */
int remote_request_write(const struct remote_request *request, struct buf *out, struct error *err);
/* Free REQUEST also after a failure. */
int remote_request_read(const struct frame *frame, struct remote_request *request,
			struct error *err);
/* The values of the inputs are wiped, because they may be secrets. */
void remote_request_free(struct remote_request *request);

/* These write and read the fields ROWS and COLUMNS. */
void remote_add_size_fields(struct buf *out, struct winsize size);
struct winsize remote_read_size(const struct frame *frame);
