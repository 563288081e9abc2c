/*
 * The environment, the small files and the terminal of the user who typed the command.
 *
 * A tool that root runs directly has all of these itself. A served tool (protocol.h) must not use
 * its own, which are root's. So a client records what it reads through these functions, and the
 * served tool gets the recorded values from the same calls.
 */
#pragma once

#include "remote/request.h"

/*
 * Finds out how this process runs. cli_parse() calls it first. For a served tool, it replaces the
 * command line with the client's.
 */
int user_init(int *argc, char ***argv, struct error *err);
/* Whether this process must have a server do the work: it is not root, or SPACE_HOST is set. */
bool user_needs_server(void);
/* Whether a server has started this process for a client. */
bool user_is_served(void);
/* For a client: the command line, and the inputs that have been recorded so far. */
struct remote_request *user_request(void);

/* Like getenv(3). */
const char *user_getenv(const char *name);
/* Like file_read(), for a file that the user has named. */
int user_read_file(const char *path, size_t limit, struct buf *contents, struct error *err);
/* Like user_read_file(), but a PATH of "-" means standard input. */
int user_read_file_or_input(const char *path, size_t limit, struct buf *contents,
			    struct error *err);
/*
 * For any other value that only a client can obtain. user_record() does nothing unless this process
 * is a client. user_recorded() returns NULL unless the client has recorded a value called NAME.
 */
void user_record(const char *name, const struct buf *value);
const struct buf *user_recorded(const char *name);
/* Wipes a recorded value that is a secret. */
void user_forget(const char *name);

/*
 * Returns STDIN_FILENO. Call this before reading standard input, because a client does not read its
 * own until then.
 */
int user_input(void);
/*
 * For a served tool: ends standard output, and waits until the client has written all of it.
 * Returns -1 with errno set if the client could not.
 */
int user_confirm_output(void);
/* For a served tool: sends a frame to the server. */
void user_notify(enum remote_frame_type type, const void *data, size_t size);

/* Like isatty(3), for one of the three standard descriptors. */
bool user_has_terminal(int fd);
/* Without a terminal, the size is 80 by 24. */
struct winsize user_terminal_size(void);
/* Switches raw mode on or off. This does nothing unless standard input is a terminal. */
void user_set_raw_mode(bool raw);
/*
 * Returns a signalfd for SIGWINCH and for the signals to pass on to a command, and ignores SIGPIPE
 * and SIGTTIN. A signal that nohup(1) or a shell has made this process ignore is left out.
 */
int user_open_signals(void);
