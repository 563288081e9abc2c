#include "store/tenant.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "store/audit_files.h"

/*
 * "/" and top-level scopes are always tenants. Any other scope is a tenant if audit_grant_budget()
 * has given its audit log a budget.
 */
static bool is_tenant(const struct store *store, const struct scope *scope)
{
	if (!*scope->path || !strchr(scope->path + 1, '/'))
		return true;

	autofree char *log = audit_log_path(&(struct audit_log){ *scope, *scope }, "");

	return file_exists(store->dir, log);
}

struct scope tenant_find(const struct store *store, const struct scope *scope)
{
	struct scope tenant = *scope;

	while (!is_tenant(store, &tenant))
		scope_to_parent(&tenant);
	return tenant;
}

bool tenant_owns(const struct store *store, const struct scope *tenant, const struct scope *scope)
{
	return scope_contains(tenant, scope->path) &&
	       same(tenant_find(store, scope).path, tenant->path);
}

int tenant_check_count(const struct scope *tenant, size_t count, const char *objects,
		       struct error *err)
{
	if (count < MAX_TENANT_OBJECTS)
		return 0;
	return fail_with_cause(err, EDQUOT, STATUS_NO_CAPACITY,
			       "tenant %s has reached the limit of %d %s; remove some",
			       scope_text(tenant), MAX_TENANT_OBJECTS, objects);
}
