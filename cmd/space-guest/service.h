/* The services of lib/guest/service.h. Each runs in a process of its own, as the user it is for. */
#pragma once

#include <signal.h>
#include <sys/stat.h>

#include "agent.h"
#include "guest/call.h"
#include "guest/service.h"

/* Tells services that a restore has lost their connections. The tracker has none. */
#define SERVICE_CUT_OFF SIGHUP

struct errand {
	struct call call;
	const struct frame *request;
	uint64_t flags;
	struct list operands; /* as many as it takes */
};

/* It ends its stream itself if it succeeds. */
typedef int service_function(struct errand *errand, struct error *err);

service_function send_tree, receive_tree, read_file, stat_path, list_path, make_path, move_path,
	remove_path;					    /* files.c */
service_function install_tree;				    /* install.c */
service_function write_file;				    /* write.c */
service_function track_paths, untrack_paths, list_changes;  /* track.c */
service_function watch_path;				    /* watch.c */
service_function start_watcher, read_watcher, stop_watcher; /* watcher.c */
service_function connect_port, await_port;		    /* ports.c */

/* A field of its request. */
uint64_t errand_number(const struct errand *errand, enum field_tag tag, uint64_t fallback);
int errand_accept(struct errand *errand, struct error *err);
int errand_finish(struct errand *errand, uint64_t left_out, struct error *err);
/* The same for a service that has changed files, and has synced them. */
int errand_finish_synced(struct errand *errand, uint64_t left_out, struct error *err);

/* describe.c */

/* Makes the operands absolute, as for SERVICE_AT_HOME. */
int errand_start_at_home(struct errand *errand, const char *home, struct error *err);
/* Adds a frame of that TYPE for FILE in DIR, which is known as NAME and is at PATH. */
void describe_entry(struct buf *out, uint8_t type, int dir, const char *file, const char *name,
		    const char *path, const struct stat *about);
/* Adds the entry of PATH, if the request is for that. */
int errand_describe(struct errand *errand, const char *path, struct error *err);
/* Adds the names of the extended attributes of PATH. */
void xattr_names(const char *path, struct list *names);

/* Starts one, which has SOCKET from then on. */
int service_start(struct agent *agent, int socket, const struct frame *request, struct error *err);
