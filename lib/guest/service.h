/*
 * Services: what a process of the agent's does for the host, so that the image needs no program for
 * it. That process gets the call's connection. It answers as the agent would, and may go on with a
 * stream, which ends in FRAME_DONE or FRAME_REFUSED. The host is the first to close.
 */
#pragma once

#define MAX_LIST_DEPTH 128
#define MAX_TRACKED_PATHS 10000
#define MAX_TRACKED_BYTES (1 << 20) /* of those paths */

enum service {
	SERVICE_SEND = 1, /* PATH; sends a tree */
	SERVICE_RECEIVE =
		2, /* PATH, the name of the source; takes a tree, and then sends FRAME_DONE */
	SERVICE_STAT = 3, /* PATH; sends its entry */
	SERVICE_LIST = 4, /* PATH, and the fields DEPTH and COUNT (the most); sends entries */
	SERVICE_MAKE_DIR = 5,
	SERVICE_MOVE = 6, /* PATH, PATH */
	SERVICE_REMOVE = 7,
	SERVICE_WATCH = 8,	 /* PATH; sends events */
	SERVICE_CONNECT = 9,	 /* PORT; once accepted, the connection is that port's */
	SERVICE_AWAIT_PORT = 10, /* PORT; sends FRAME_DONE once it listens */
	/* As SERVICE_RECEIVE, with its parents made; then an owner and a mode, which may be empty.
	 */
	SERVICE_INSTALL = 11,
	SERVICE_READ = 12,  /* PATH, and the fields OFFSET and SIZE; sends one file of any kind */
	SERVICE_WRITE = 13, /* PATH, and the field SIZE if that is known; takes one */
	/* PATH, and the fields NAME... (the roots), INCLUDE..., EXCLUDE...; answers as the next
	 * does */
	SERVICE_TRACK = 14,
	/*
	 * The field TIME, or ID and COUNT as they were once answered. If there is a tracker, sends
	 * FRAME_TRACKER: ID (when it began), COUNT (of changes), TIME (since when none is missing),
	 * FLAGS (some asked for are). Then for each path a FRAME_EVENT: NAME, SIZE (of the root in
	 * that), TIME, FLAGS (a bit for each kind of change).
	 */
	SERVICE_CHANGES = 15,
	SERVICE_UNTRACK = 16,
	SERVICES,
};

enum service_flag {
	SERVICE_RECURSIVE = 1, /* for SERVICE_MAKE_DIR and SERVICE_WRITE, with its parents */
	SERVICE_FOLLOW = 2,    /* a path that is a symbolic link stands for its target */
	SERVICE_DISK_ONLY = 8, /* with nothing mounted on the root filesystem */
	SERVICE_APPEND = 16,
};

enum change {
	CHANGE_READY, /* the watch is in place */
	CHANGE_CREATE,
	CHANGE_WRITE,
	CHANGE_REMOVE,
	CHANGE_ATTRIBUTES,
	CHANGE_OVERFLOW,
	CHANGE_RENAME, /* it has been moved away from this path */
	CHANGES,
};
