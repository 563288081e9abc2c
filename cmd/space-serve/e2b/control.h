/*
 * E2B's routes for sandboxes. What only they know of one is in its note `e2b`: the `template`, the
 * `network` and `allow_internet_access`, as they were asked for.
 */
#pragma once

#include "e2b.h"

/* sandboxes.c */
handler e2b_create, e2b_fork, e2b_kill, e2b_pause, e2b_resume, e2b_set_timeout;

/* views.c */
handler e2b_get, e2b_list;
const struct json *e2b_note(const struct json *row);
bool e2b_is_running(const struct json *row);
/* What an SDK needs to use the sandbox in ROW; or NULL. */
struct json *e2b_handle(struct request *request, const struct json *row);
/* For E2B's lists, which are arrays with the next cursor in a field. */
int e2b_page_open(struct request *request, struct page *page, const char *kind, bool descending);
int e2b_page_reply(struct request *request, struct page *page);

/* metrics.c */
handler e2b_metrics;

/* network.c */
handler e2b_set_network;
/* Adds to a spec the policy for a NETWORK, which may be null, with or without the INTERNET. */
int e2b_policy(struct request *request, const struct json *network, bool internet,
	       struct json *spec);

/* snapshots.c */
handler e2b_snapshot, e2b_list_snapshots, e2b_remove_snapshot;
/* The template that the caller's snapshot NAME[:TAG] is, or would be. */
char *snapshot_template(const struct request *request, const char *name);
