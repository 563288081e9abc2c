/*
 * Services are operations on files and ports that the guest agent performs for the host, so that
 * the guest's image needs no program for them. The agent starts a process for each FRAME_SERVICE
 * and hands it the connection. That process accepts or refuses the request, and may continue with a
 * stream of frames that ends in FRAME_DONE or FRAME_REFUSED. The host closes the connection first.
 *
 * With FIELD_DRIVE and FIELD_ATTACHMENT, a service has that volume as its root directory.
 *
 * In the comments below, PATH and PORT are operands, which are sent as FIELD_ARG.
 */
#pragma once

#define MAX_LIST_DEPTH 128
#define MAX_WATCHERS 64
#define MAX_WATCHER_BUFFER (2 << 20) /* bytes of buffered events, for each watcher */
#define MAX_TRACKED_PATHS 10000
#define MAX_TRACKED_BYTES (1 << 20) /* the total length of the tracked paths */

enum service {
	SERVICE_SEND = 1, /* PATH; sends a file tree */
	/* PATH and the source's name; receives a file tree, then sends FRAME_DONE */
	SERVICE_RECEIVE = 2,
	SERVICE_STAT = 3, /* PATH; sends its FRAME_ENTRY */
	SERVICE_LIST = 4, /* PATH, and the fields DEPTH and COUNT (the maximum); sends entries */
	SERVICE_MAKE_DIR = 5,
	SERVICE_MOVE = 6, /* PATH, PATH */
	SERVICE_REMOVE = 7,
	/* PATH; sends events, whose SIZE is the length of PATH within their NAME */
	SERVICE_WATCH = 8,
	SERVICE_CONNECT = 9, /* PORT; once accepted, the connection is relayed to that port */
	SERVICE_WAIT_FOR_PORT = 10, /* PORT; sends FRAME_DONE once something listens on it */
	/* 11 is taken: it was a SERVICE_INSTALL that knew only octal modes. */
	SERVICE_READ = 12, /* PATH, and the fields OFFSET and SIZE; sends one file of any kind */
	/*
	 * PATH, and the fields SIZE (if known), XATTR..., and EXCLUDE (a prefix of the extended
	 * attributes to remove). A new file gets no permission that is not in the field MODE.
	 */
	SERVICE_WRITE = 13,
	/*
	 * Starts the tracker. PATH, and the fields NAME... (the root directories), INCLUDE... and
	 * EXCLUDE...; replies like SERVICE_CHANGES.
	 */
	SERVICE_TRACK = 14,
	/*
	 * Lists the changes since the field TIME, or since the cursor ID and COUNT of an earlier
	 * reply. If a tracker is running, the reply starts with a FRAME_TRACKER:
	 *   ID     when the tracker started
	 *   COUNT  the number of changes so far
	 *   TIME   the time since which no change is missing
	 *   FLAGS  not 0 if some of the requested changes are missing
	 * A FRAME_EVENT follows for each path: NAME, SIZE (the length of the root within NAME),
	 * TIME, and FLAGS (a bit for each enum change).
	 */
	SERVICE_CHANGES = 15,
	SERVICE_UNTRACK = 16,
	/*
	 * Like SERVICE_WATCH, but sends only CHANGE_READY, with the ID of a new watcher. The
	 * watcher buffers the events in the guest.
	 */
	SERVICE_START_WATCHER = 17,
	SERVICE_READ_WATCHER = 18, /* the field ID; sends the events since the previous read */
	SERVICE_STOP_WATCHER = 19, /* the field ID */

	SERVICE_SET_ATTRIBUTES = 24, /* PATH, and any of the fields UID, GID and MODE */
	SERVICE_WRITE_NEW = 25,	     /* like SERVICE_WRITE, but the file must not exist */

	/* The remaining services are for template builds. */

	/*
	 * Like SERVICE_RECEIVE, but creates missing parent directories. Two more operands give the
	 * values of --chown and --chmod, and may be empty.
	 */
	SERVICE_INSTALL = 20,
	/*
	 * Like SERVICE_SEND, with extended attributes and hard links. The fields INCLUDE and
	 * EXCLUDE... select from the tree; see lib/filestream/selection.h.
	 */
	SERVICE_SEND_SELECTED = 21,
	/*
	 * PATH, "ro" or "rw", a type and its argument; mounts something on PATH:
	 *   "bind"    the argument is a path on the root file system, which a mount may be hiding
	 *   "tmpfs"   the argument is its size in bytes, or empty
	 *   "secret"  receives one file, which is kept only in memory
	 * The COUNT of FRAME_DONE is the number of components of PATH that had to be created.
	 */
	SERVICE_MOUNT = 22,
	/*
	 * PATH, and the COUNT from SERVICE_MOUNT as a field. Terminates every program, and then
	 * removes the mount and the mount point.
	 */
	SERVICE_UNMOUNT = 23,
	/* Like SERVICE_SEND, without what the fields EXCLUDE... match; see base/glob.h. */
	SERVICE_SEND_EXCEPT = 26,
	SERVICES = 27,
};

enum service_flag {
	SERVICE_RECURSIVE = 1, /* mkdir, move, write: create parents; remove, watch: recurse */
	SERVICE_FOLLOW = 2,    /* follow a path that is a symbolic link */
	SERVICE_DISK_ONLY = 8, /* see the root file system alone, without the mounts on top of it */
	SERVICE_APPEND = 16,
	SERVICE_HOME_RELATIVE = 32,	/* resolve relative paths and ~ against the user's home */
	SERVICE_KEEP_CAPABILITIES = 64, /* run as the user, but with root's capabilities */
	/*
	 * Entries also have PATH, OWNER, GROUP, ACCESS_TIME, CHANGE_TIME and XATTR..., and a
	 * symbolic link whose target exists has REAL_PATH and REAL_MODE. An entry is also sent for
	 * a path that is read, written, created or moved.
	 */
	SERVICE_DESCRIBE = 128,
	SERVICE_ENTRIES = 256,	      /* events include the file's ENTRY, if the file exists */
	SERVICE_EXCLUSIVE = 512,      /* the directory must not exist, though its parents may */
	SERVICE_LOCAL_FS_ONLY = 1024, /* refuse to watch a network file system */
};

/* The FLAGS of a service's FRAME_DONE. */
enum done_flag {
	/* The service's changes are synced to disk. The agent of release 0.1.0 never sets this. */
	DONE_SYNCED = 1,
};

enum change {
	CHANGE_READY, /* the watch is in place */
	CHANGE_CREATE,
	CHANGE_WRITE,
	CHANGE_REMOVE,
	CHANGE_ATTRIBUTES,
	CHANGE_OVERFLOW,
	CHANGE_RENAME, /* the file has been moved away from this path */
	CHANGES,
};
