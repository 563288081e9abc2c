/*
 * The guest's side of the services in lib/guest/service.h. Each service runs in its own process, as
 * the user that the request specifies.
 */
#pragma once

#include <signal.h>
#include <sys/stat.h>

#include "agent.h"
#include "guest/agent_call.h"
#include "guest/service.h"

/*
 * Sent to the services when a restore has broken their connections. Daemons such as the tracker
 * have no connection, and ignore it.
 */
#define SERVICE_DISCONNECT_SIGNAL SIGHUP

struct service_call {
	struct agent_call call;
	const struct frame *request;
	uint64_t flags;
	struct list operands; /* the service's exact number of operands */
};

/* On success a service has ended its own stream. On failure the caller sends the refusal. */
typedef int service_function(struct service_call *service, struct error *err);

service_function service_send_tree, service_receive_tree, service_read_file, service_stat,
	service_list, service_mkdir, service_move, service_remove,
	service_set_attributes;					       /* service_files.c */
service_function service_install_tree, service_send_selected;	       /* service_install.c */
service_function service_mount, service_unmount;		       /* service_mount.c */
service_function service_write_file;				       /* service_write.c */
service_function service_track, service_untrack, service_list_changes; /* service_track.c */
service_function service_watch;					       /* service_watch.c */
/* service_watch_buffered.c */
service_function service_start_watcher, service_read_watcher, service_stop_watcher;
service_function service_connect_port, service_wait_for_port; /* service_ports.c */

/* Returns a numeric field of the request, or FALLBACK if the field is missing. */
uint64_t service_request_number(const struct service_call *service, enum field_tag tag,
				uint64_t fallback);
int service_accept(struct service_call *service, struct error *err);
int service_finish(struct service_call *service, uint64_t skipped, struct error *err);
/* Like service_finish(), for a service that has changed files and synced them to disk. */
int service_finish_synced(struct service_call *service, uint64_t skipped, struct error *err);

/* file_info.c */

/* Makes the operands absolute, as for SERVICE_HOME_RELATIVE. */
int service_resolve_home_paths(struct service_call *service, const char *home, struct error *err);
/*
 * Appends a detailed entry, as a frame of that TYPE, for FILE in DIR. NAME is the name that the
 * entry reports, and PATH is a path to the same file.
 */
void file_info_add(struct buf *out, uint8_t type, int dir, const char *file, const char *name,
		   const char *path, const struct stat *st);
/* Appends the detailed entry of PATH to the reply, if the request has SERVICE_DESCRIBE. */
int service_add_file_info(struct service_call *service, const char *path, struct error *err);
/* Adds the names of the extended attributes of PATH. */
void xattr_names(const char *path, struct list *names);

/* Starts a process for the requested service, which takes over the connection SOCKET. */
int service_start(struct agent *agent, int socket, const struct frame *request, struct error *err);
