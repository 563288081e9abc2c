/* What envd's Filesystem service, its /files routes and the volume content API share. */
#pragma once

#include "e2b.h"

/* The prefix of the extended attributes that hold a file's metadata. */
#define METADATA_PREFIX "user.e2b."

/* files.c */

/* Returns a call of space-fs that treats the user and PATH as envd does. */
struct json *e2b_file_call(const struct request *request, const char *form, const char *path);
/* The same for the body's `path`, which must be a directory. */
struct json *e2b_directory_call(const struct request *request, const char *form);
/* As refuse_with_error(), for the error of such a call. */
int e2b_refuse_file(struct request *request, const struct error *err);
/* Waits for the tool to end, and returns the single row that it has printed. */
struct json *e2b_file_result(struct request *request);
/* Appends to TEXT an array with the VIEW of each row of space-fs ls, and ends the tool. */
int e2b_collect_entries(struct request *request, uint64_t depth,
			struct json *(*view)(const struct json *row), struct buf *text);
/* Returns envd's EntryInfo for a ROW of space-fs --describe. */
struct json *e2b_entry_info(const struct json *row);

/* watches.c */
route_handler e2b_watch, e2b_create_watcher, e2b_read_watcher, e2b_remove_watcher;

/* upload.c */
route_handler e2b_upload;
/* Sends the body in chunks to the tool of CALL, of which it takes ownership. Returns its row. */
struct json *e2b_upload_body(struct request *request, struct json *call);

/* download.c: replies with the output of the running space-fs read --describe. */
int e2b_send_file(struct request *request, const char *path);
