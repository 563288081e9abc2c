/*
 * Services: what a process of the agent's does for the host, so that the image needs no program for
 * it. That process gets the call's connection. It answers as the agent would, and may go on with a
 * stream, which ends in FRAME_DONE or FRAME_REFUSED. The host is the first to close.
 */
#pragma once

enum service {
	SERVICE_SEND = 1, /* PATH; sends a tree */
	SERVICE_RECEIVE =
		2, /* PATH, the name of the source; takes a tree, and then sends FRAME_DONE */
	SERVICE_STAT = 3, /* PATH; sends its entry */
	SERVICE_LIST = 4, /* PATH; sends the entries in it */
	SERVICE_MAKE_DIR = 5,
	SERVICE_MOVE = 6, /* PATH, PATH */
	SERVICE_REMOVE = 7,
	SERVICE_WATCH = 8,	 /* PATH; sends events */
	SERVICE_CONNECT = 9,	 /* PORT; once accepted, the connection is that port's */
	SERVICE_AWAIT_PORT = 10, /* PORT; sends FRAME_DONE once it listens */
	/* As SERVICE_RECEIVE, with its parents made; then an owner and a mode, which may be empty.
	 */
	SERVICE_INSTALL = 11,
	SERVICES,
};

enum service_flag {
	SERVICE_RECURSIVE = 1, /* for SERVICE_MAKE_DIR, with its parents */
	SERVICE_FOLLOW = 2,    /* a path that is a symbolic link stands for its target */
	SERVICE_FILE_ONLY = 4, /* the contents of one file, of any kind, and no tree */
	SERVICE_DISK_ONLY = 8, /* with nothing mounted on the root filesystem */
};

enum change {
	CHANGE_READY, /* the watch is in place */
	CHANGE_CREATE,
	CHANGE_WRITE,
	CHANGE_REMOVE,
	CHANGE_ATTRIBUTES,
	CHANGE_OVERFLOW,
	CHANGES,
};
