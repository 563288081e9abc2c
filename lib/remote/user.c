#include "remote/user.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"

#define VARIABLE_PREFIX "variable "
#define FILE_PREFIX "file "

static bool is_served;
static struct remote_request request;
/* What the client has reported about its standard output. */
static bool output_is_finished;
static int output_error;

static int load_request(int *argc, char ***argv, struct error *err)
{
	static struct list command_line;
	CLEANUP(buf_wipe) struct buf bytes = { 0 };
	struct stat info;

	is_served = true;
	/* The programs that this tool runs are not served. */
	unsetenv(SERVED_VARIABLE);
	if (fstat(SERVED_REQUEST_FD, &info) < 0 ||
	    fcntl(SERVED_TRANSFER_FD, F_SETFD, FD_CLOEXEC) < 0 ||
	    fcntl(SERVED_CONTROL_FD, F_SETFD, FD_CLOEXEC) < 0)
		return fail_errno(err, SERVED_VARIABLE " is set, but no server started this tool");
	/* A buffer that grows would leave copies of secrets in freed memory. */
	buf_reserve(&bytes, 2 * (size_t)info.st_size + 8 * KIB);
	if (fd_read(SERVED_REQUEST_FD, MAX_REMOTE_START, &bytes, err) < 0 ||
	    remote_request_read(&(struct frame){ REMOTE_START, bytes.data, bytes.size }, &request,
				err) < 0)
		return -1;
	close(SERVED_REQUEST_FD);
	list_add(&command_line, request.tool);
	list_append(&command_line, &request.arguments);
	*argc = (int)command_line.count;
	*argv = command_line.items;
	return 0;
}

int user_init(int *argc, char ***argv, struct error *err)
{
	if (getenv(SERVED_VARIABLE))
		return load_request(argc, argv, err);
	/* The copy is made now, because tools change their arguments while they parse them. */
	for (int i = 1; i < *argc && user_needs_server(); i++)
		list_add(&request.arguments, (*argv)[i]);
	return 0;
}

bool user_needs_server(void)
{
	const char *host = getenv("SPACE_HOST");

	return (host && *host) || geteuid() != 0;
}

bool user_is_served(void)
{
	return is_served;
}

struct remote_request *user_request(void)
{
	return &request;
}

static struct remote_input *find_input(const char *name)
{
	items_each(input, request.inputs, request.input_count)
		if (same(input->name, name))
			return input;
	return NULL;
}

void user_record(const char *name, const struct buf *value)
{
	if (user_needs_server() && !find_input(name))
		buf_add(&remote_request_add_input(&request, name)->value, value->data, value->size);
}

const struct buf *user_recorded(const char *name)
{
	const struct remote_input *input = find_input(name);

	return input && !input->failure ? &input->value : NULL;
}

void user_forget(const char *name)
{
	struct remote_input *input = find_input(name);

	if (input)
		buf_wipe(&input->value);
}

const char *user_getenv(const char *name)
{
	const char *own = is_served ? NULL : getenv(name);

	if (!is_served && (!own || !user_needs_server()))
		return own;

	autofree char *key = format_string(VARIABLE_PREFIX "%s", name);

	if (own && !find_input(key))
		buf_add_string(&remote_request_add_input(&request, key)->value, own);
	return find_input(key) ? buf_string(&find_input(key)->value) : NULL;
}

/* A failure is recorded too, so that the served tool reports it where a direct run would. */
static void record_file(const char *key, const char *path, size_t limit)
{
	struct remote_input *input = remote_request_add_input(&request, key);
	struct error failure;

	if (file_read(AT_FDCWD, path, limit, &input->value, &failure) == 0)
		return;
	input->failure = allocate(sizeof failure);
	*input->failure = failure;
}

int user_read_file(const char *path, size_t limit, struct buf *contents, struct error *err)
{
	if (!is_served && !user_needs_server())
		return file_read(AT_FDCWD, path, limit, contents, err);

	autofree char *key = format_string(FILE_PREFIX "%s", path);

	if (!is_served && !find_input(key))
		record_file(key, path, limit);

	const struct remote_input *input = find_input(key);

	if (!input || input->value.size > (input->failure ? SIZE_MAX : limit))
		return fail(err, STATUS_INVALID, "%s: the client has not sent this file", path);
	if (input->failure)
		return fail_with_cause(err, input->failure->cause, input->failure->status, "%s",
				       input->failure->text);
	buf_add(contents, input->value.data, input->value.size);
	return 0;
}

int user_read_file_or_input(const char *path, size_t limit, struct buf *contents, struct error *err)
{
	return same(path, "-") ? fd_read(user_input(), limit, contents, err)
			       : user_read_file(path, limit, contents, err);
}

void user_notify(enum remote_frame_type type, const void *data, size_t size)
{
	autobuf struct buf message = { 0 };

	frame_add(&message, type, data, size);
	send(SERVED_CONTROL_FD, message.data, message.size, MSG_NOSIGNAL);
}

int user_input(void)
{
	if (is_served)
		user_notify(REMOTE_WANT_INPUT, NULL, 0);
	return STDIN_FILENO;
}

/* Handles one message from the server. Returns false if there is none. */
static bool receive_message(int flags)
{
	char bytes[256];
	const ssize_t got = recv(SERVED_CONTROL_FD, bytes, sizeof bytes, flags);
	struct frame frame;

	if (got <= 0 || frame_peek(bytes, (size_t)got, sizeof bytes, &frame) <= 0)
		return false;
	if (frame.type == REMOTE_RESIZE)
		request.size = remote_read_size(&frame);
	if (frame.type == REMOTE_FINISHED) {
		output_is_finished = true;
		output_error = (int)field_number(&frame, REMOTE_FIELD_CAUSE);
	}
	return true;
}

int user_confirm_output(void)
{
	user_notify(REMOTE_END_OUTPUT, NULL, 0);
	while (!output_is_finished && receive_message(0))
		;
	errno = output_is_finished ? output_error : EPIPE;
	return errno ? -1 : 0;
}

bool user_has_terminal(int fd)
{
	return is_served ? (request.terminals >> fd & 1) != 0 : isatty(fd) != 0;
}

struct winsize user_terminal_size(void)
{
	struct winsize size = { 0 };

	while (is_served && receive_message(MSG_DONTWAIT))
		;
	if (is_served)
		size = request.size;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && !size.ws_row; fd++)
		ioctl(fd, TIOCGWINSZ, &size);
	return (struct winsize){ .ws_row = size.ws_row ? size.ws_row : 24,
				 .ws_col = size.ws_col ? size.ws_col : 80 };
}

void user_set_raw_mode(bool raw)
{
	static struct termios saved;
	static bool is_raw;

	if (raw == is_raw)
		return;
	if (is_served) {
		user_notify(raw ? REMOTE_RAW_MODE : REMOTE_NORMAL_MODE, NULL, 0);
		is_raw = raw;
	} else if (!raw) {
		tcsetattr(STDIN_FILENO, TCSADRAIN, &saved);
		is_raw = false;
	} else if (tcgetattr(STDIN_FILENO, &saved) == 0) {
		struct termios settings = saved;

		cfmakeraw(&settings);
		is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &settings) == 0;
	}
}

int user_open_signals(void)
{
	int wanted[NSIG] = { SIGWINCH };
	size_t count = 1;

	for (const int *number = remote_signals; *number; number++) {
		struct sigaction action;

		if (sigaction(*number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			wanted[count++] = *number;
	}
	signal(SIGPIPE, SIG_IGN);
	signal(SIGTTIN, SIG_IGN);
	return signals_open(wanted);
}
