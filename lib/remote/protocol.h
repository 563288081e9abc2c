/*
 * The protocol by which a client has space-serve run a tool.
 *
 * The client is the tool's own program, started by a user who is not root or who has set
 * SPACE_HOST. The server runs the same program as root, confined to the user's scope; that process
 * is called the served tool. Neither side trusts the other with its files: the server opens no path
 * that a client names, and a client opens only what its own command line names.
 *
 * Messages are frames (base/frame.h). A connection starts with REMOTE_HELLO. All later frames form
 * one stream in each direction, which can continue on a new connection (resumable.h), and which
 * carries several byte streams (channels.h).
 */
#pragma once

#include "base/frame.h"
#include "base/units.h"

#define REMOTE_VERSION 1
#define UNIX_PREFIX "unix:"
#define DEFAULT_SOCKET "/run/space.sock"
#define USERS_GROUP "space"
#define NOT_A_MEMBER_MESSAGE \
	"you are not in the group " USERS_GROUP "; run `sudo usermod -aG " USERS_GROUP \
	" %s`, and log in again"
/* Over HTTP, the protocol follows a request to this path that upgrades the connection. */
#define REMOTE_PATH "/commands"
#define REMOTE_UPGRADE "space-commands"

#define MAX_REMOTE_START (16 * MIB)
#define MAX_REMOTE_FRAME (128 * KIB) /* for any other frame */
#define SESSION_ID_BYTES 16
/* After this many milliseconds without an answer, a network connection counts as lost. */
#define SILENCE_TIMEOUT SECONDS(20)
/* For how many milliseconds a served tool outlives a network connection that was lost. */
#define RESUME_TIMEOUT SECONDS(120)

enum remote_channel {
	CHANNEL_STDIN,
	CHANNEL_STDOUT,
	CHANNEL_STDERR,
	CHANNEL_TRANSFER, /* both directions: files (filestream/client_files.h), or a TCP port */
	CHANNEL_COUNT,
};

/* Each comment lists the frame's fields. */
enum remote_frame_type {
	/* The types below CHANNEL_COUNT hold raw data for that channel. */

	/* Both directions. */
	REMOTE_ACK = 8,	 /* COUNT: the bytes of the stream that have arrived so far */
	REMOTE_CREDIT,	 /* CHANNEL, COUNT: so many more bytes may be sent */
	REMOTE_END,	 /* CHANNEL: no more data follows */
	REMOTE_FINISHED, /* CHANNEL, CAUSE: all data has been written, or else why not */

	/* From the client. */
	REMOTE_HELLO = 16, /* VERSION, SESSION, TOKEN, and to resume a session RESUME and COUNT */
	REMOTE_START,	   /* a struct remote_request */
	REMOTE_SIGNAL,	   /* SIGNAL */
	REMOTE_RESIZE,	   /* ROWS, COLUMNS */
	REMOTE_GOODBYE,	   /* the client will not resume the session */

	/* From the server. */
	REMOTE_RESUMED = 32, /* COUNT: the answer to a hello that resumes; not part of the stream */
	REMOTE_FAILED,	     /* STATUS, MESSAGE, CAUSE: the session has ended without an exit */
	REMOTE_EXIT,	     /* STATUS or SIGNAL; output may still follow */

	/* From the served tool, through the server. */
	REMOTE_WANT_INPUT = 48, /* the server grants the first credit for CHANNEL_STDIN */
	REMOTE_END_OUTPUT, /* the server ends CHANNEL_STDOUT, and passes its REMOTE_FINISHED back */
	REMOTE_RAW_MODE,
	REMOTE_NORMAL_MODE,
	REMOTE_STATUS_REPORT, /* raw data for --status-file */
};

enum remote_field {
	REMOTE_FIELD_VERSION = 1,
	REMOTE_FIELD_SESSION,
	REMOTE_FIELD_TOKEN,
	REMOTE_FIELD_RESUME,
	REMOTE_FIELD_COUNT,
	REMOTE_FIELD_CHANNEL,
	REMOTE_FIELD_STATUS,
	REMOTE_FIELD_MESSAGE,
	REMOTE_FIELD_CAUSE,
	REMOTE_FIELD_SIGNAL,
	REMOTE_FIELD_ROWS,
	REMOTE_FIELD_COLUMNS,
	REMOTE_FIELD_TOOL,
	REMOTE_FIELD_ARGUMENT,
	REMOTE_FIELD_TERMINALS,
	REMOTE_FIELD_ONE_OUTPUT,
	REMOTE_FIELD_SCOPE,
	REMOTE_FIELD_WAKE,
	REMOTE_FIELD_INPUT,
	REMOTE_FIELD_NAME,
	REMOTE_FIELD_DATA,
};

/* A served tool has this environment variable, and these descriptors after the standard ones. */
#define SERVED_VARIABLE "SPACE_SERVED"
enum served_descriptor {
	SERVED_TRANSFER_FD = CHANNEL_TRANSFER,
	SERVED_CONTROL_FD, /* a SOCK_SEQPACKET socket to the server, with a frame in each message */
	SERVED_REQUEST_FD, /* a file with the contents of REMOTE_START */
	SERVED_FD_COUNT,
};

/* The signals that a client passes on to the served tool, ending with 0. */
extern const int remote_signals[];

/* Whether the server runs the tool called NAME. The other tools are for administration. */
bool remote_tool_is_served(const char *name);
/* Whether the tool only reads the host's records, whatever its arguments are. */
bool remote_tool_only_reads(const char *name);

/* Appends a frame with one numeric field. */
void remote_add_number(struct buf *out, enum remote_frame_type type, enum remote_field field,
		       uint64_t number);
/* These write and read the fields STATUS, MESSAGE and CAUSE. The second always returns -1. */
void remote_add_error_fields(struct buf *out, const struct error *err);
int remote_read_error(const struct frame *frame, struct error *err);
/* Sends REMOTE_FAILED on a connection whose stream has not begun. */
void remote_send_failure(int socket, const struct error *err);
/* Fails with the message that the peer does not follow the protocol. */
int remote_violation(struct error *err);
