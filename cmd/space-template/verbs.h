/* The verbs of space-template. Each returns 0, -1 with the error set, or a positive exit status. */
#pragma once

#include "cli/listing.h"
#include "startup_options.h"
#include "store/template.h"
#include "tool/create_options.h"

/* A disk with more fragments than this is slow to clone, which would slow down every create. */
#define MAX_FRAGMENTS 2000

/* The parsed command line, and the open store. */
struct job {
	struct store store;
	char **operands;
	struct listing listing;
	struct create_options vm_options; /* build: for the steps' VMs; set: the new defaults */
	struct startup_options startup;
	const char *scope;
	bool live, keep_policy, private, reset;

	const char *file, *target;
	struct list arguments, contexts, secrets;
	bool check, no_cache, pull;
};

typedef int verb_function(struct job *job, struct error *err);

verb_function template_ls;				      /* list.c */
verb_function template_commit, template_add_tag, template_rm; /* edit.c */
verb_function template_prune;				      /* edit.c */
verb_function template_import;				      /* import.c */
verb_function template_build;				      /* build.c */
verb_function template_show, template_set;		      /* defaults.c */

/* For a client: has the server do the build, and returns the exit status. In build.c. */
int template_build_on_server(struct job *job);

/* Prints the digest of the release that a verb has created, or with --json its row. In list.c. */
int print_new_release(struct job *job, const char *reference, const char *digest,
		      struct error *err);
