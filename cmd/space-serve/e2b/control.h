/* E2B's control API: the routes that manage sandboxes. */
#pragma once

#include "api/scoped_template.h"
#include "e2b.h"

#define E2B_DEFAULT_TTL_SECONDS 300

/* sandboxes.c */
route_handler e2b_create, e2b_fork, e2b_kill;
/* Returns the `timeout` of the request's body, or its default, in milliseconds. */
uint64_t e2b_ttl_ms(const struct request *request);

/* pause.c */
route_handler e2b_pause, e2b_resume, e2b_set_timeout, e2b_refresh;
/* Whether the sandbox of a ROW has lost processes that its client expects to find again. */
bool e2b_lost_processes(const struct json *row);
/* Refuses if the sandbox has lost such processes. Also fails for a null ROW. */
int e2b_require_processes(struct request *request, const struct json *row);

/* metadata.c */

#define INTERCEPTION_KEY "network.tls_interception"

/* Adds to SPEC the metadata of a create request, and the vCPUs and memory that it asks for. */
int e2b_add_metadata(struct request *request, struct json *spec);
/*
 * Sets VALUE to the JSON that is encoded in the metadata KEY, which must fit SCHEMA, or to null if
 * the key is absent. The caller owns VALUE.
 */
int e2b_metadata_json(struct request *request, const char *key, const char *schema,
		      struct json **value);
/* Returns the metadata of a ROW, plus the facts for which the SDKs have no other field. */
struct json *e2b_metadata_view(const struct json *row);

/* views.c */
route_handler e2b_get, e2b_list;
const struct json *e2b_annotation(const struct json *row);
/* Without a domain in a reply, an SDK would fall back to E2B's own domain. */
struct json *e2b_domain(const struct request *request);
bool e2b_is_running(const struct json *row);
/* Returns what an SDK needs to use the sandbox of ROW, including its access token, or NULL. */
struct json *e2b_connection_view(struct request *request, const struct json *row);
/* Pagination for E2B's lists, which are plain arrays with the next cursor in a header. */
int e2b_page_open(struct request *request, struct page *page, const char *kind, bool descending);
int e2b_page_reply(struct request *request, struct page *page);

/* volumes.c */
route_handler e2b_create_volume, e2b_list_volumes, e2b_get_volume, e2b_remove_volume;
/* Adds to SPEC the `volumeMounts` of a create request. */
int e2b_add_volume_mounts(struct request *request, struct json *spec);
struct json *e2b_volume_mounts_view(const struct json *row);

/* logs.c */
route_handler e2b_logs, e2b_log_lines;
/*
 * Reads the rest of the running tool's rows as log entries, and ends the tool. Returns an array of
 * those that the query asks for, except for the first SKIPPED, or NULL.
 */
struct json *e2b_select_log_entries(struct request *request, uint64_t skipped);

/* metrics.c */
route_handler e2b_metrics;

/* network.c */
route_handler e2b_set_network;
/* Adds to SPEC the network policy that a create request asks for. */
int e2b_add_policy(struct request *request, struct json *spec);

/* secrets.c */
route_handler e2b_create_secret, e2b_update_secret, e2b_get_secret, e2b_list_secrets;
route_handler e2b_remove_secret;
/* Adds to POLICY the header rules for the `rules` of NETWORK, which may be null. */
int e2b_add_header_rules(struct request *request, const struct json *network, struct json *policy);

/* snapshots.c */
route_handler e2b_snapshot, e2b_list_snapshots;

/* templates.c */
route_handler e2b_list_templates, e2b_get_template, e2b_get_alias, e2b_remove_template;
route_handler e2b_list_builds, e2b_list_tags, e2b_add_tags, e2b_remove_tags;
/* Returns a call of space-builder with the one OPERAND, and takes ownership of any INPUT. */
struct json *builder_call(const struct request *request, const char *form, const char *operand,
			  struct json *input);
/* Adds to SPEC the template that a create request names. */
int e2b_add_template(struct request *request, struct json *spec);

/* builds.c */
route_handler e2b_create_build, e2b_start_build, e2b_build_status, e2b_build_logs, e2b_upload_url;
