/*
 * The protocol between the host and the guest agent. The host opens one TCP connection for each
 * call, and its first frame is the request. The agent replies with FRAME_ACCEPTED or FRAME_REFUSED.
 * A comment on a frame type lists its fields without the prefix FIELD_, and "..." marks a field
 * that can repeat.
 *
 * Saved guests keep running old agents, so no number in this file may change or be reused. A
 * request specifies the oldest protocol version that can honour it, and an older agent refuses the
 * request.
 */
#pragma once

#include "base/error.h"
#include "base/frame.h"

#define PROTOCOL_VERSION 1

#define AGENT_PORT 7001	      /* TCP, on the guest */
#define BOOT_REPORT_PORT 7002 /* UDP, on the host, for each enum boot_report */
/*
 * If this environment variable is set on the kernel's command line, the agent checks the root file
 * system even if its superblock records no error.
 */
#define CHECK_DISK_VARIABLE "SPACE_CHECK_DISK"
#define RESCUE_MARKER "rescue" /* a file at the top of the rescue system's initramfs */

/* The guest's spare drives for volumes. The writable drives come first. */
#define VOLUME_DRIVES 8
#define WRITABLE_VOLUME_DRIVES 4

#define MAX_REQUEST (2 << 20)
#define MAX_FRAME_DATA (64 << 10)   /* the largest contents of any frame but a request */
#define MAX_OUTPUT_CHUNK (32 << 10) /* the largest frame of a command's output */
/*
 * Flow control: each stream starts with this many bytes of credit. A sender with any credit left
 * may send one frame, and the receiver returns credit as it passes the bytes on. Both ends can
 * therefore always read the connection, and a stalled stream delays neither the other streams nor a
 * signal.
 */
#define CREDIT_WINDOW (256 << 10)

#define MAX_COMMAND_TAG 256
#define COMMAND_ID_PREFIX "proc_"
#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum stream {
	STREAM_IN,
	STREAM_OUT,
	STREAM_ERR,
	STREAMS,
};

enum frame_type {
	FRAME_STDIN = STREAM_IN, /* raw data, like the next two */
	FRAME_STDOUT = STREAM_OUT,
	FRAME_STDERR = STREAM_ERR,
	FRAME_CREDIT = 3, /* STREAM, COUNT */
	FRAME_CLOSE = 4,  /* STREAM: the sender has closed its end of that stream */
	FRAME_SIGNAL = 5, /* SIGNAL */
	FRAME_RESIZE = 6, /* ROWS, COLUMNS */

	/* TIME, ENTROPY, ID, HOSTNAME, FLAGS; after a boot also CA_CERTIFICATE */
	FRAME_HANDSHAKE = 16,
	FRAME_EXEC = 17, /* ID, ARG..., ENV..., USER, DIRECTORY..., TIMEOUT, FLAGS, ROWS, COLUMNS */
	FRAME_ATTACH = 18, /* ID, FLAGS, ROWS, COLUMNS */
	FRAME_SYNC = 19,   /* accepted once all written data is synced to disk */
	/*
	 * TIME. If the agent accepts with FLAGS other than 0, it needs a second request, with those
	 * FLAGS as PREVIOUS_REPLY and a TIME that the host read after it received them.
	 */
	FRAME_CLOCK = 20,
	FRAME_IDLE = 21, /* accepted with FLAGS set to the milliseconds since a command last ran */
	FRAME_SHUT_DOWN = 22, /* accepted once all processes have exited and the disk is clean */
	FRAME_LIST = 23,      /* accepted, then a FRAME_COMMAND for each command, then FRAME_DONE */
	FRAME_KILL = 24,      /* ID, SIGNAL */
	FRAME_SERVICE = 25,   /* SERVICE, FLAGS, USER, DIRECTORY, ARG...: see lib/guest/service.h */
	/*
	 * Connects to a command, and starts it first if the request has an ARG and a new ID. The
	 * fields are those of FRAME_EXEC, and COUNT: the number of output frames that the client
	 * already has. A command that is started this way keeps its TAG and OWN_ENV. Without an ID,
	 * a PID or a TAG selects a running command.
	 *
	 * FRAME_JOINED is the first frame after the acceptance. Input needs no credit: instead, the
	 * agent answers each frame from the host, except FRAME_CREDIT, with a FRAME_INPUT_ACK.
	 */
	FRAME_JOIN = 26,
	/*
	 * OFFSET, SIZE, BITMAP, FLAGS: the parts of the root disk that the host asks about; see
	 * lib/guest/blockmap.h. The acceptance is followed by a FRAME_DATA with a bitmap of the
	 * parts that are free. With DRIVE, the request is about that volume.
	 */
	FRAME_FIND_FREE = 30,
	/* SIZE: accepted once the root file system fills a disk of that size */
	FRAME_GROW_DISK = 31,

	FRAME_ACCEPTED = 32, /* VERSION, FLAGS */
	FRAME_REFUSED = 33,  /* STATUS, MESSAGE, CAUSE, REASON */
	/* COUNT, as in FRAME_JOINED: output was dropped here, and more output follows */
	FRAME_GAP = 34,
	FRAME_ENDED = 35, /* EXIT_KIND, STATUS, SIGNAL, WALL_TIME, CPU_TIME, PEAK_MEMORY */
	/*
	 * ID, PID, TIME, USER, FLAGS, DIRECTORY, TAG, ARG..., ENV... A command that has ended also
	 * has END_TIME and the fields of FRAME_ENDED.
	 */
	FRAME_COMMAND = 36,
	FRAME_JOINED = 37,    /* ID, PID, COUNT: the number of output frames before the next one */
	FRAME_INPUT_ACK = 38, /* STATUS: an enum input_status */
	FRAME_INPUT_READY = 39, /* input that got INPUT_BUFFER_FULL can be sent again */

	/*
	 * NAME, MODE, TIME, SIZE, UID, GID, COUNT (of hard links). A symbolic link also has TARGET,
	 * and a hard link has LINK.
	 */
	FRAME_ENTRY = 48,
	FRAME_DATA = 49,      /* raw data that belongs to the latest entry */
	FRAME_ENTRY_END = 50, /* the current file or directory is complete */
	FRAME_DONE = 51,      /* COUNT: the number of entries that were skipped */
	FRAME_EVENT = 52,     /* NAME, FLAGS */
	FRAME_TRACKER = 53,   /* see SERVICE_CHANGES */

	/* PATH: accepted once that program is process 1. It must precede the first command. */
	FRAME_START_INIT = 64,
	FRAME_UNMOUNT_RUN = 65, /* makes /run a directory of the disk until the next boot */
	/*
	 * DRIVE, ATTACHMENT, PATH, SIZE, USER: mounts the volume unless it is mounted, and grows a
	 * writable volume to SIZE. An empty volume is given to USER.
	 */
	FRAME_MOUNT_VOLUME = 66,
	FRAME_UNMOUNT_VOLUME = 67, /* DRIVE: accepted once nothing uses the drive */
	FRAME_FREEZE_VOLUMES =
		68, /* accepted once the volumes are clean, and can no longer change */
};

enum field_tag {
	FIELD_VERSION = 1,
	FIELD_ID = 2,
	FIELD_TIME = 3, /* nanoseconds since 1970 */
	FIELD_ENTROPY = 4,
	FIELD_HOSTNAME = 5,
	FIELD_ARG = 6,
	FIELD_ENV = 7,
	FIELD_USER = 8,
	/* each is relative to the previous one, and the first to the user's home */
	FIELD_DIRECTORY = 9,
	FIELD_TIMEOUT = 10, /* milliseconds */
	FIELD_FLAGS = 11,
	FIELD_ROWS = 12,
	FIELD_COLUMNS = 13,
	FIELD_STREAM = 14,
	FIELD_COUNT = 15,
	FIELD_SIGNAL = 16,
	FIELD_STATUS = 17,
	FIELD_MESSAGE = 18,
	FIELD_EXIT_KIND = 19,
	FIELD_WALL_TIME = 20,	   /* microseconds */
	FIELD_CPU_TIME = 21,	   /* microseconds */
	FIELD_PEAK_MEMORY = 22,	   /* bytes */
	FIELD_CA_CERTIFICATE = 23, /* a certificate, as PEM */
	FIELD_SERVICE = 24,
	FIELD_PID = 25,
	FIELD_NAME = 26,
	FIELD_MODE = 27,
	FIELD_SIZE = 28,
	FIELD_UID = 29,
	FIELD_GID = 30,
	FIELD_TARGET = 31,
	FIELD_LINK = 32,
	FIELD_CAUSE = 33,    /* an errno value */
	FIELD_END_TIME = 34, /* as FIELD_TIME */
	FIELD_OFFSET = 35,
	FIELD_DEPTH = 36,
	FIELD_INCLUDE = 37,
	FIELD_EXCLUDE = 38,
	FIELD_PATH = 41,
	FIELD_OWNER = 42,
	FIELD_GROUP = 43,
	FIELD_REAL_PATH = 44,
	FIELD_REAL_MODE = 45,
	FIELD_XATTR = 46, /* NAME=VALUE */
	FIELD_ENTRY = 47, /* the fields of a FRAME_ENTRY */
	FIELD_TAG = 48,
	/* how many of the last ENV fields belong to the command, not to the sandbox */
	FIELD_OWN_ENV = 49,
	FIELD_REASON = 50, /* the name of a reason code, which may be empty */
	/* enum default_flag: which of USER and the first DIRECTORY are only defaults */
	FIELD_DEFAULTS = 51,
	FIELD_BITMAP = 52,
	FIELD_PREVIOUS_REPLY = 53,
	FIELD_DRIVE = 54,	/* below VOLUME_DRIVES */
	FIELD_ACCESS_TIME = 55, /* as FIELD_TIME */
	FIELD_CHANGE_TIME = 56, /* as FIELD_TIME */
	FIELD_ATTACHMENT = 57,	/* an ID that changes whenever a drive gets another volume */
};

enum default_flag {
	DEFAULT_USER = 1,
	DEFAULT_DIRECTORY = 2,
};

enum boot_report {
	BOOT_READY,
	BOOT_REPAIRING, /* the agent is repairing the root file system, which may take long */
};

enum command_flag {
	/* run on a terminal; for an attach: the client has a terminal for input */
	COMMAND_TERMINAL = 1,
	COMMAND_NO_INPUT = 2,
	COMMAND_MERGE_STDERR = 4, /* stderr is the same pipe as stdout */
	COMMAND_NO_OUTPUT = 8,	  /* for an attach or a join: send only the final FRAME_ENDED */
	/* keep more of the output, and keep stdin open when a client disconnects */
	COMMAND_RESUMABLE = 16,
	/* for a join: this client takes over the input and the terminal size */
	COMMAND_OWN_INPUT = 32,
	/* for a join: accept this client's input and resizes whoever owns the input */
	COMMAND_SHARE_INPUT = 64,
	COMMAND_NEW_OUTPUT = 128, /* for a join: ignore COUNT, and skip all output so far */
	COMMAND_WARM_UP = 256,	  /* the command leaves no record, and uses up no cgroup number */
	COMMAND_START_UP = 512,	  /* a template's start command, which does not count as activity */
};

/* The STATUS of a FRAME_INPUT_ACK. */
enum input_status {
	INPUT_ACCEPTED,
	INPUT_BUFFER_FULL,
	INPUT_CLOSED,
	INPUT_NOT_OWNER,
	INPUT_NO_TERMINAL,
	INPUT_COMMAND_ENDED,
	INPUT_STATUSES,
};

enum handshake_flag {
	/* the guest may have connections to a gateway that no longer exists */
	HANDSHAKE_RESET_TCP = 1,
};

/* The FLAGS of the reply to a handshake. */
enum handshake_reply_flag {
	HANDSHAKE_REPLY_DISK_ERRORS = 1, /* the root file system has recorded an error */
};

enum find_free_flag {
	FIND_FREE_COMMIT = 1, /* commit the journal first, so that the latest deletions count */
};

enum exit_kind {
	EXIT_KIND_NORMAL,
	EXIT_KIND_SIGNAL,
	EXIT_KIND_TIMEOUT,
	EXIT_KIND_OUT_OF_MEMORY,
	EXIT_KINDS,
};

/* Begins a request frame; finish it with frame_end(). */
size_t protocol_begin_request(struct buf *out, enum frame_type type);
void protocol_add_close(struct buf *out, enum stream stream);
/*
 * Adds SIZE bytes of STREAM, which the receiver has passed on, to *OWED. Appends a FRAME_CREDIT
 * once *OWED is large enough to be worth a frame.
 */
void protocol_return_credit(struct buf *out, enum stream stream, size_t *owed, size_t size);

void protocol_add_acceptance(struct buf *out, uint64_t flags);
void protocol_add_refusal(struct buf *out, const struct error *err);
/*
 * Whether the host accepts this errno value in a refusal. The values by which the host reports the
 * state of a VM or a call, such as ECANCELED, are excluded so that a guest cannot forge them.
 */
bool protocol_allows_cause(uint64_t cause);
/* Reports a frame that a correct agent never sends. Sets ERR and returns -1. */
#define protocol_violation(err) fail(err, STATUS_FAILED, "the guest agent sent an invalid message")
/* Sets ERR from a refusal and returns -1. */
int protocol_read_refusal(const struct frame *frame, struct error *err);
