/* The state of a client that is attached to a session, by server-sent events or by WebSocket. */
#pragma once

#include "http/websocket_server.h"
#include "routes.h"

struct attach {
	struct request *request;
	struct api_session session;
	int revocation_fd; /* hangs up when the session is revoked */
	bool websocket, finished;
	struct ws_reader reader;

	bool resumes;
	uint64_t last_id; /* the last event ID that the client has received */
	uint64_t seq;	  /* of the last output or file event that the client has received */
	bool sent_output, truncated;
	bool has_exited; /* the command has exited, which closes the session */
};

/* attach_frames.c */

/* Takes ownership of FRAME, which has a `type`. An ID of 0 sends no event ID. */
void frame_send(struct attach *attach, uint64_t id, struct json *frame);
void frame_send_error(struct attach *attach, const char *code, const char *message, bool retryable);
/* Sends the final frame, and marks the attach as finished. */
void frame_send_closed(struct attach *attach, const char *reason);

/* Reads the header Last-Event-ID. */
int frames_read_resume_id(struct attach *attach);
/* These send the frames that correspond to the tool's first line, and to each later line. */
void frames_begin(struct attach *attach, const struct json *line);
void frames_for_line(struct attach *attach, const struct json *line);
/* Handles a text message from the client. */
void frame_handle_client_message(struct attach *attach, const struct buf *message);
/* Fails unless a client's FRAME fits the schema and has only the fields of its type. */
int frame_check(const struct request *request, struct json *frame, struct error *err);
