/* Turns an untrusted tar archive into a stream of files, in a child process with no privileges. */
#pragma once

#include "filestream/tree.h"

struct tar_reader {
	struct agent_call call; /* the stream, as a guest would send it */
	pid_t process;
};

#define TAR_READER_INIT \
	{ \
		.call = {.socket = -1, .cancel_fd = -1 } \
	}

/* Returns 1 if the regular file at PATH is not a tar archive. */
int tar_reader_open(struct tar_reader *reader, const char *path, const struct tree_filter *filter,
		    struct error *err);
void tar_reader_close(struct tar_reader *reader);
