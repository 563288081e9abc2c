/*
 * Checks that the store's small control files can be read: the API tokens, the scope limits, the
 * pools, and the key with which space-serve signs links.
 */
#include <string.h>

#include "api/records.h"
#include "api/signer.h"
#include "base/text.h"
#include "doctor.h"
#include "layout/layout.h"
#include "pool/pool_config.h"
#include "store/token.h"
#include "tenant/scope_limits.h"

#define CHECK "records"

/* A token whose file is damaged appears in no listing, and is refused as if it were unknown. */
static void check_tokens(struct doctor *doctor, const struct store *store)
{
	autolist struct list files = { 0 };
	struct error err;

	dir_list(store->dir, TOKENS_DIR, &files, NULL);
	items_each(file, files.items, files.count) {
		autofree char *id = copy_bytes(*file, strcspn(*file, "."));
		autofree char *path = format_string(TOKENS_DIR "/%s", *file);
		struct token token = { 0 };

		/* Loading also fails for an expired token, but then the struct is filled in. */
		token_load(store, id, &token, &err);
		if (is_hex(id, DIGEST_SIZE - 1) && !*token.id && file_exists(store->dir, path))
			report(doctor, SEVERITY_FAILURE, CHECK,
			       "delete the file, and create the token again",
			       "%s is damaged, so its token is refused", path);
	}
}

static void check_limits(struct doctor *doctor, const struct store *store)
{
	autolist struct list paths = { 0 };
	struct error err;

	scope_limits_list(store, &paths, &err);
	items_each(path, paths.items, paths.count) {
		autoscopelimits struct scope_limits limits = { 0 };
		struct scope scope;

		if (scope_parse(*path, &scope, &err) == 0 &&
		    scope_limits_load(store, &scope, &limits, &err) < 0)
			report(doctor, SEVERITY_FAILURE, CHECK,
			       "remove the scope limits with space-scope rm, and set them again",
			       "%s", err.text);
	}
}

static void check_pools(struct doctor *doctor, const struct store *store)
{
	autopools struct pools pools = { 0 };
	struct error err;

	if (pools_load(store, &pools, &err) < 0)
		report(doctor, SEVERITY_FAILURE, CHECK,
		       "delete " POOLS_FILE ", and run space-pool again", "%s", err.text);
}

static void check_link_key(struct doctor *doctor, const struct store *store)
{
	struct signer signer;

	if (file_exists(store->dir, API_RECORDS_DIR "/" SIGNING_KEY_FILE) &&
	    !signer_load(store, &signer))
		report(doctor, SEVERITY_FAILURE, CHECK,
		       "restore the file from a backup; otherwise space-serve creates a new key",
		       API_RECORDS_DIR
		       "/link.key is damaged, so signed links and sandbox access tokens are refused");
	explicit_bzero(&signer, sizeof signer);
}

void check_records(struct doctor *doctor, const struct store *store)
{
	const size_t before = doctor->failures;

	check_tokens(doctor, store);
	check_limits(doctor, store);
	check_pools(doctor, store);
	check_link_key(doctor, store);
	if (doctor->failures == before)
		report(doctor, SEVERITY_OK, CHECK, NULL,
		       "the API tokens, scope limits and pools are readable");
}
