#include "vault/vault.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/text.h"
#include "layout/layout.h"

void vault_entry_free(struct vault_entry *entry)
{
	secret_free(&entry->secret);
	json_free(&entry->file);
}

char *vault_path(const char *name, const struct scope *scope, const char *suffix)
{
	autofree char *file = scoped_name(name, scope);

	return format_string(VAULT_DIR "/%s%s", file, suffix);
}

static int no_secret(const char *name, const struct scope *scope, struct error *err)
{
	return fail(err, STATUS_NOT_FOUND, "%s: no such secret in the scope %s", name,
		    scope_text(scope));
}

int vault_load(const struct store *store, const char *name, const struct scope *scope,
	       struct vault_entry *entry, struct error *err)
{
	autofree char *path = vault_path(name, scope, SECRET_SUFFIX);
	struct error cause = { 0 };

	*entry = (struct vault_entry){ .file = json_load(store->dir, path, &cause) };
	if (!entry->file && cause.cause == ENOENT)
		return no_secret(name, scope, err);
	if (!entry->file && cause.cause)
		return fail(err, STATUS_FAILED, "%s: cannot read the secret's file: %s", name,
			    strerror(cause.cause));
	if (!secret_from_json(&entry->secret, json_get(entry->file, "secret")) ||
	    !same(entry->secret.name, name) || !same(entry->secret.scope.path, scope->path))
		return fail(err, STATUS_FAILED,
			    "%s: the secret's file is damaged; set the secret again", name);
	return 0;
}

int vault_find(const struct store *store, const char *name, const struct scope *scope,
	       struct vault_entry *entry, struct error *err)
{
	struct scope at = *scope;

	do {
		const int loaded = vault_load(store, name, &at, entry, err);

		if (loaded < 0 ? err->status != STATUS_NOT_FOUND
			       : entry->secret.inherit || same(at.path, scope->path))
			return loaded;
		vault_entry_free(entry);
	} while (scope_to_parent(&at));
	no_secret(name, scope, err);
	return fail(err, STATUS_NOT_FOUND, "%s; store the secret first", err->text);
}

int vault_find_unbound(const struct store *store, const char *name, const struct scope *scope,
		       struct vault_entry *entry, struct error *err)
{
	if (vault_load(store, name, scope, entry, err) < 0)
		return -1;
	return entry->secret.unbound
		       ? 0
		       : fail(err, STATUS_NOT_FOUND,
			      "%s: a header rule cannot use a secret that has its own hosts", name);
}

int vault_list(const struct store *store, struct list *names, struct error *err)
{
	autolist struct list files = { 0 };

	if (dir_list(store->dir, VAULT_DIR, &files, err) < 0)
		return -1;
	for (size_t i = 0; i < files.count; i++)
		if (ends_with(files.items[i], SECRET_SUFFIX))
			list_adopt(names,
				   copy_bytes(files.items[i],
					      strlen(files.items[i]) - strlen(SECRET_SUFFIX)));
	list_sort(names);
	return 0;
}

int vault_lock(const struct store *store, struct error *err)
{
	return dir_lock(store->dir, VAULT_DIR, LOCK_EX, err);
}

int vault_remove(const struct store *store, const char *name, const struct scope *scope,
		 struct error *err)
{
	autofree char *path = vault_path(name, scope, SECRET_SUFFIX);
	autofree char *uses = vault_path(name, scope, SECRET_USES_SUFFIX);

	if (unlinkat(store->dir, path, 0) < 0)
		return errno == ENOENT ? no_secret(name, scope, err)
				       : fail_errno(err, "cannot remove %s", path);
	unlinkat(store->dir, uses, 0);
	return file_sync(store->dir, VAULT_DIR, err);
}
