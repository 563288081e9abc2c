#include "server.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "filestream/tree.h"
#include "guest_files.h"
#include "sandbox/guest_service.h"
#include "setup/runtime.h"

#define MAX_FILE_SIZE (64 * MIB)
#define INSTALL_TIMEOUT SECONDS(120)

static const char *const sftp_server_paths[] = {
	"/usr/lib/openssh/sftp-server", "/usr/libexec/openssh/sftp-server",
	"/usr/lib/ssh/sftp-server",	"/usr/libexec/ssh/sftp-server",
	"/usr/libexec/sftp-server",
};

void ssh_server_free(struct ssh_server *server)
{
	list_free(&server->sources);
	list_free(&server->names);
}

static char *find_sftp_server(void)
{
	char *path = NULL;

	for (size_t i = 0; i < COUNT(sftp_server_paths) && !path; i++)
		path = process_find(sftp_server_paths[i]);
	return path;
}

static int name_directory(struct ssh_server *server, struct error *err)
{
	autobuf struct buf versions = { 0 };
	struct stat info;

	items_each(source, server->sources.items, server->sources.count) {
		if (stat(*source, &info) < 0)
			return fail_errno(err, "%s", *source);
		buf_printf(&versions, "%jd %jd\n", (intmax_t)info.st_size, (intmax_t)info.st_mtime);
	}
	snprintf(server->dir_name, sizeof server->dir_name, "space-ssh-%016" PRIx64,
		 text_hash(buf_string(&versions)));
	return 0;
}

int ssh_server_find(struct ssh_server *server, struct error *err)
{
	autofree char *dropbear = process_find(SSH_SERVER_FILE);
	autofree char *sftp_server = find_sftp_server();
	autofree char *preload = installed_path("libexec/space/" PRELOAD_FILE);
	autofree char *launcher = installed_path("libexec/space/" LAUNCHER_FILE);

	if (!dropbear || !sftp_server)
		return fail(err, STATUS_FAILED,
			    "the sandbox's host has no %s; install the packages dropbear-bin and "
			    "openssh-sftp-server there",
			    dropbear ? SFTP_SERVER_FILE : SSH_SERVER_FILE);
	list_add_all(&server->sources, dropbear, sftp_server, preload, launcher);
	list_add_all(&server->names, SSH_SERVER_FILE, SFTP_SERVER_FILE, PRELOAD_FILE,
		     LAUNCHER_FILE);
	return name_directory(server, err);
}

/* Adds the libraries that the programs load, each with its file name. */
static int find_libraries(const struct ssh_server *server, struct list *sources, struct list *names,
			  struct error *err)
{
	autoruntime struct runtime runtime = { 0 };

	items_each(program, server->sources.items, server->sources.count)
		runtime_add_program(&runtime, *program, *program);
	items_each(source, runtime.sources.items, runtime.sources.count) {
		if (list_has(&server->sources, *source) || list_has(names, basename(*source)))
			continue;
		list_add(sources, *source);
		list_add(names, basename(*source));
	}
	return list_has(names, LOADER_FILE)
		       ? 0
		       : fail(err, STATUS_FAILED,
			      "ldd does not list " LOADER_FILE " for %s; install ldd, and a "
			      "Dropbear that is dynamically linked with glibc",
			      server->sources.items[0]);
}

static int send_file(struct agent_call *call, const char *source, char *name, struct error *err)
{
	autobuf struct buf contents = { 0 };

	if (file_read(AT_FDCWD, source, MAX_FILE_SIZE, &contents, err) < 0)
		return -1;
	tree_entry_add(&call->out, &(struct tree_entry){ .name = name,
							 .mode = S_IFREG | 0755,
							 .time_ns = realtime_ns(),
							 .size = contents.size });
	while (contents.size) {
		const size_t size = contents.size < MAX_FRAME_DATA ? contents.size : MAX_FRAME_DATA;

		frame_add(&call->out, FRAME_DATA, contents.data, size);
		buf_consume(&contents, size);
		if (tree_flush(call, err) < 0)
			return -1;
	}
	frame_add(&call->out, FRAME_ENTRY_END, NULL, 0);
	return 0;
}

static int send_directory(struct agent_call *call, const struct list *sources,
			  const struct list *names, struct error *err)
{
	/*
	 * A directory without attributes has mode 755 from the start. With attributes, the agent of
	 * release 0.1.0 would leave it private for good if the copy were interrupted.
	 */
	tree_entry_add(&call->out, &(struct tree_entry){ .mode = S_IFDIR });
	for (size_t i = 0; i < sources->count; i++)
		if (send_file(call, sources->items[i], names->items[i], err) < 0)
			return -1;
	frame_add(&call->out, FRAME_ENTRY_END, NULL, 0);
	stream_add_done(&call->out, 0);
	return stream_send(call, true, err);
}

int ssh_server_install(const struct ssh_server *server, const struct sandbox_ref *target,
		       struct error *err)
{
	const struct guest_service_request request = {
		.service = SERVICE_RECEIVE,
		.user = "0",
		.operands = { GUEST_PARENT_DIR, server->dir_name },
	};
	autoguestcall struct guest_call guest = GUEST_CALL_INIT;
	autolist struct list sources = { 0 };
	autolist struct list names = { 0 };

	if (find_libraries(server, &sources, &names, err) < 0)
		return -1;
	list_append(&sources, &server->sources);
	list_append(&names, &server->names);
	guest.call.timeout_ms = INSTALL_TIMEOUT;
	if (guest_service_begin(&guest, target, &request, err) == 0 &&
	    send_directory(&guest.call, &sources, &names, err) == 0 &&
	    guest_service_wait(&guest, NEVER, NULL, err) == 0)
		return 0;
	guest_call_explain_error(&guest, err);
	return fail_context(err, "cannot copy the SSH server into the sandbox");
}
