/* The verbs of space-secret. Each reports its own errors, and returns the exit status. */
#pragma once

#include "cli/listing.h"
#include "vault/vault.h"

struct job {
	struct store store;
	char *const *names;
	struct secret secret; /* the fields that the options set */
	const char *header, *format, *user, *query, *aws_scope;
	uint64_t ttl_ms;
	bool force, must_be_new;
	struct listing listing;
};

int secret_set(struct job *job);
int secret_ls(struct job *job);
int secret_rm(struct job *job);
int secret_rekey(struct job *job);
/* For a client. NAME_TO_SET is null unless the verb is set, whose value may have to be typed. */
int secret_run_on_server(const char *name_to_set);

/* Whether any option specifies where the secret may be sent, or how often. */
bool job_has_binding_options(const struct job *job);
