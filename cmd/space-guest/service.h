/* The services of lib/guest/service.h. Each runs in a process of its own, as the user it is for. */
#pragma once

#include "agent.h"
#include "guest/call.h"
#include "guest/service.h"

struct errand {
	struct call call;
	uint64_t flags;
	struct list operands; /* as many as it takes */
};

/* It ends its stream itself if it succeeds. */
typedef int service_function(struct errand *errand, struct error *err);

service_function send_tree, receive_tree, stat_path, list_path, make_path, move_path,
	remove_path;			   /* files.c */
service_function install_tree;		   /* install.c */
service_function watch_path;		   /* watch.c */
service_function connect_port, await_port; /* ports.c */

int errand_accept(struct errand *errand, struct error *err);
int errand_finish(struct errand *errand, uint64_t left_out, struct error *err);

/* Starts one, which has SOCKET from then on. */
int service_start(struct agent *agent, int socket, const struct frame *request, struct error *err);
