/* What the calls of the service Process share: a space-stream, as the request's tool. */
#pragma once

#include "e2b.h"

/* commands.c */

/* Takes LINE, and queues it for the tool. */
void command_tell(struct request *request, struct json *line);
/* Returns the tool's next line, or NULL with a refusal. */
struct json *command_hear(struct request *request, deadline_t deadline);
/* Takes the request for space-stream, and returns its line `started`; or NULL. */
struct json *command_begin(struct request *request, struct json *line, deadline_t deadline);
/* The same for the running command that the `process` of a MESSAGE selects. */
struct json *command_join(struct request *request, const struct json *message, const char *output,
			  deadline_t deadline);

/* input.c */
handler e2b_send_input, e2b_stream_input, e2b_close_input, e2b_resize, e2b_signal;
